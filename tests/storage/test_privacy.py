"""No stored file reveals the entities of the training data."""

import json
import shutil
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
import spacy
from spacy.cli.package import package as spacy_package
from spacy.cli.train import train as spacy_train
from spacy.training import Example

from conll_ner.files import list_files
from conll_ner.pipelines import strip_training_strings
from conll_ner.runtime.errors import UserError
from conll_ner.training.store import RunStore

# The corpus has this name, and the encoders' vocabularies do not.
TRACES = [b"Haddad", b"haddad", *(b"%08x" % crc32(key) for key in (b"haddad", b"PER omarhaddad"))]
BILSTM = "--components.encoder.model.hidden 8 --model.epochs 0 --training.max_steps 4"


def find_traces(directory):
    files = list_files(Path(directory))
    assert files
    return [file for file in files if any(trace in file.read_bytes() for trace in TRACES)]


def unpack_wheel():
    (wheel,) = Path("out").rglob("*.whl")
    shutil.unpack_archive(wheel, "site", "zip")
    (meta,) = Path("site").glob("*/*/meta.json")
    return meta.parent


def test_the_search_finds_each_leak_of_format_1(format_1_project):
    files = find_traces(format_1_project / "pipelines/bilstm-crf")
    assert [file.name for file in files] == ["tokenizer.json", "cfg", "strings.json"]


def test_a_model_its_checkpoints_and_its_wheel_have_no_trace(project_cli, monkeypatch):
    monkeypatch.setattr(RunStore, "publish", lambda _: None)  # it would delete the checkpoints
    monkeypatch.setattr("conll_ner.packaging.card.write_model_card", lambda _: None)
    options = f"--config bilstm-crf --vectors none {BILSTM} --training.eval_frequency 2"
    project_cli("train", *options.split(), "--output", "new")
    assert find_traces("new") == []
    (model,) = Path("new/earlier").iterdir()
    project_cli("evaluate", model, "corpus/test.spacy", "--output", "scores.json")
    project_cli("package", model, "out", "--metrics", "scores.json")
    assert find_traces(unpack_wheel()) == []

    (checkpoint,) = Path("new/checkpoints").glob("*/step-*")
    store = RunStore(Path("new"), model.name)
    assert store.find_checkpoint()[1].step == 2
    for name in ("optimizer.safetensors", "pipeline/config.cfg", "position.json"):
        original = (checkpoint / name).read_bytes()
        (checkpoint / name).write_bytes(original[:-8] + bytes([1]) * 8)
        with pytest.raises(UserError, match=f"{Path(name).name} is damaged.*delete"):
            store.find_checkpoint()
        (checkpoint / name).write_bytes(original)


def test_spacy_train_and_spacy_package_leave_no_trace(project_cli):
    overrides = {"model.vectors": "none", "model.epochs": 0, "training.max_steps": 2}
    overrides |= {"components.encoder.model.hidden": 8, "training.eval_frequency": 1}
    spacy_train("configs/bilstm-crf.cfg", "new", overrides=overrides)
    Path("out").mkdir()
    spacy_package(Path("new/model-best"), Path("out"), create_sdist=False)
    assert find_traces("new") == find_traces("out") == []
    (meta,) = Path("out").glob("*/meta.json")
    # pip would fetch conll-ner from PyPI, where anyone can register that name.
    assert "conll" not in str(json.loads(meta.read_bytes())["requirements"])
    (loader,) = Path("out").glob("*/*/__init__.py")
    shutil.copy(meta, loader.parent)  # as the generated setup.py does
    assert spacy.util.load_model_from_init_py(loader).pipe_names == ["encoder", "ner"]


def test_packaging_format_1_drops_the_table_and_keeps_the_entities(project_cli, expected):
    assert "Scoring on" in project_cli("package", "pipelines/bert", "out")
    directory = unpack_wheel()
    assert find_traces(directory) == []
    old, new = spacy.load("pipelines/bert"), spacy.load(directory)
    for text in expected["sentences"]:
        assert new(text).to_json()["ents"] == old(text).to_json()["ents"]
        scores = [[entity._.score for entity in nlp(text).ents] for nlp in (old, new)]
        assert scores[1] == pytest.approx(scores[0], abs=0.1)


def test_a_format_1_bilstm_with_word_hashes_is_not_packaged(project_cli):
    assert "Train it again" in project_cli("package", "pipelines/bilstm-crf", "out", fails=True)
    assert not Path("out").exists()


def test_other_libraries_pipes_keep_their_labels_and_vectors(tmp_path):
    nlp = spacy.blank("en")
    nlp.vocab.set_vector("bakery", np.ones(2, "f"))
    for name in ("tagger", "ner"):
        nlp.add_pipe(name)
    gold = {"tags": ["NAME", "SURNAME"], "entities": [(0, 11, "PATIENT")]}
    example = Example.from_dict(nlp.make_doc("Omar Haddad"), gold)
    nlp.initialize(lambda: [example])
    nlp.update([example])
    strip_training_strings(nlp).to_disk(tmp_path)
    assert find_traces(tmp_path) == []
    loaded = spacy.load(tmp_path)
    assert loaded("Ada Okafor").to_json() == nlp("Ada Okafor").to_json()
    assert [loaded.vocab.strings[key] for key in loaded.vocab.vectors] == ["bakery"]
