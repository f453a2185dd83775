"""The ready-made pipeline. The runtime's robustness tests also use it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

import conll_ner
from conll_ner.catalog import CATALOG
from conll_ner.files import list_files
from conll_ner.packaging.card import render_model_card

TEXT = "Ada Okafor left Siemens to open a bakery in New York."
EXPECTED_ENTITIES = [("Ada Okafor", "PER"), ("Siemens", "ORG"), ("New York", "LOC")]


def get_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def test_first_readme_example_prints_its_documented_output(root, capsys):
    code = re.search(r"```python\n(.*?)```", (root / "README.md").read_text("utf-8"), re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]


def test_predicts_entities_tags_and_chunks():
    doc = spacy.load("conll_ner")(TEXT)
    assert get_entities(doc) == EXPECTED_ENTITIES
    assert [token.pos_ for token in doc[1:4]] == ["PROPN", "VERB", "PROPN"]
    assert "a bakery" in [chunk.text for chunk in doc.noun_chunks]


def test_load_accepts_the_arguments_of_spacy_load():
    nlp = conll_ner.load(disable=["tagger"], exclude="chunker")
    assert (nlp.pipe_names, nlp.disabled) == (["encoder", "ner"], ["tagger"])
    assert get_entities(nlp(TEXT)) == EXPECTED_ENTITIES
    nlp = conll_ner.load(config={"components.encoder.model.mixed_precision": False})
    assert not nlp.get_pipe("encoder").shim.uses_int8
    assert get_entities(nlp(TEXT.lower())) == [
        (text.lower(), label) for text, label in EXPECTED_ENTITIES
    ]


def test_another_pipeline_can_source_its_pipes():
    nlp, ready = spacy.blank("en"), conll_ner.load()
    for name in ("encoder", "ner"):
        nlp.add_pipe(name, source=ready)
    assert get_entities(nlp(TEXT)) == EXPECTED_ENTITIES


def test_files_are_small_and_contain_no_training_strings_or_paths():
    directory = conll_ner.READY_MADE
    assert sum(file.stat().st_size for file in list_files(directory)) <= 25e6
    labels = json.loads((directory / "meta.json").read_bytes())["labels"].values()
    assert set(json.loads((directory / "vocab/strings.json").read_bytes())) <= set().union(*labels)
    assert "names" not in json.loads((directory / "ner/cfg").read_bytes())
    for name in ("config.cfg", "meta.json", "encoder/config.json"):
        assert not re.search(r'"(/|[A-Z]:)\S\S', (directory / name).read_text("utf-8"))


def test_model_card_is_current_and_states_the_license():
    meta = json.loads((conll_ner.READY_MADE / "meta.json").read_bytes())
    card = (conll_ner.READY_MADE / "README.md").read_text("utf-8")
    assert card == render_model_card("The ready-made pipeline", meta, load="conll_ner.load()")
    assert "These weights are for research use only" in card
    assert meta | CATALOG["conll"].terms.to_meta() == meta


def test_spacy_info_reports_its_meta():
    info = spacy.info("conll_ner")
    meta = json.loads((conll_ner.READY_MADE / "meta.json").read_bytes())
    assert json.loads(Path(info["source"], "meta.json").read_bytes()) == meta


def test_package_builds_a_loadable_wheel(cli):
    cli("package", "conll_ner")
    shutil.unpack_archive(*Path("packages/en_conll_ner").glob("*.whl"), "site", "zip")
    code = f"import spacy; print(spacy.load('en_conll_ner')({TEXT!r}).ents)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd="site", text=True)
    assert output == "(Ada Okafor, Siemens, New York)\n"


def test_spacy_evaluate_reproduces_the_f1_in_meta(cli, run, shared_data):
    cli("convert", shared_data / "conll2003/eng.testb", "test.spacy")
    run("spacy", "evaluate", "conll_ner", "test.spacy", "--output", "scores.json")
    f1 = json.loads(Path("scores.json").read_bytes())["ents_f"]
    # Rounding differs between processors, which changes a few near-tied predictions.
    assert f1 == pytest.approx(conll_ner.load().meta["performance"]["ents_f"], abs=0.002)
