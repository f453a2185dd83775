import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.metadata import Metadata
from spacy.tokens import DocBin
from spacy.training import Corpus

from conll_ner.files import compute_digest


@pytest.fixture
def evaluated_model(cli, model, corpus):
    shutil.copytree(model, "training/model-best")
    cli("evaluate", "training/model-best", corpus / "test.spacy", "--output", "metrics/test.json")


def list_wheels():
    return sorted(Path("packages").rglob("*.whl"))


def test_the_wheel_carries_the_scores_and_requires_only_public_libraries(cli, evaluated_model):
    cli("package")
    with ZipFile(*list_wheels()) as wheel:
        meta = json.loads(wheel.read("en_conll_ner/meta.json"))
        metadata = wheel.read(f"en_conll_ner-{meta['version']}.dist-info/METADATA").decode()
        assert wheel.read("en_conll_ner/runtime/LICENSE").startswith(b"MIT License")
    scores = json.loads(Path("metrics/test.json").read_text())
    assert meta["performance"]["ents_per_type"] == scores["ents_per_type"]
    assert "Requires-Dist: spacy<" in metadata
    assert "Requires-Dist: conll" not in metadata
    card = Path("packages/en_conll_ner/README.md").read_text("utf-8")
    assert metadata.endswith(card.partition("\n---\n")[2])  # without the Hub's header
    assert f"{100 * scores['ents_f']:.2f} |" in card
    assert (
        "The encoder is tiny roberta0, fine-tuned for" in card
    )  # its directory's name, without the path


def read_wheel():
    """Return the wheel's meta, its weight files, and its requirements by extra."""
    with ZipFile(*list_wheels()) as wheel:
        meta = json.loads(wheel.read("en_conll_ner/meta.json"))
        metadata = wheel.read(f"en_conll_ner-{meta['version']}.dist-info/METADATA")
        weights = [Path(name).name for name in wheel.namelist() if name.endswith(".safetensors")]
    declared = Metadata.from_email(metadata, validate=True).requires_dist
    requirements = {
        extra: {r.name for r in declared if not r.marker or r.marker.evaluate({"extra": extra})}
        for extra in ("", "gpu")
    }
    return meta, weights, requirements


def test_ents_f_is_spacys_score_even_if_the_test_split_lacks_a_kept_label(cli, nlp, corpus):
    nlp.meta["training"]["kept_labels"] = ["LOC"]
    nlp.to_disk("extended")
    docs = list(DocBin().from_disk(corpus / "test.spacy").get_docs(nlp.vocab))
    for doc in docs:
        doc.set_ents([entity for entity in doc.ents if entity.label_ != "LOC"])
    DocBin(docs=docs).to_disk("test.spacy")
    cli("evaluate", "extended", "test.spacy", "--output", "metrics/test.json")
    cli("package", "extended")
    metrics = json.loads(Path("metrics/test.json").read_text())
    performance = read_wheel()[0]["performance"]
    expected = nlp.evaluate(list(Corpus("test.spacy")(nlp)))
    for key in ("ents_p", "ents_r", "ents_f", "ents_ece"):
        assert performance[key] == metrics[key] == pytest.approx(expected[key])
    assert performance["ents_per_type"] == metrics["ents_per_type"]
    assert performance["annotated_ents_f"] == metrics["analysis"]["all"]["f"] > metrics["ents_f"]
    card = Path("packages/en_conll_ner/README.md").read_text("utf-8")
    assert f"{100 * metrics['ents_f']:.2f} |\n\n| Metric" in card
    assert f"| F1 on the annotated labels | {100 * performance['annotated_ents_f']:.2f} |" in card
    assert "weakest label is LOC" not in card


def test_the_wheel_has_its_weights_once_and_needs_torch_only_for_a_gpu(cli, evaluated_model):
    cli("package")
    _, weights, requirements = read_wheel()
    assert weights == ["int8.safetensors"]
    assert "onnxruntime" in requirements[""]
    assert {"torch", "transformers"} <= requirements["gpu"] - requirements[""]


@pytest.fixture
def unexported_model(cli, nlp, corpus):
    """As plain `spacy train` leaves a pipeline."""
    shim = nlp.get_pipe("encoder").shim
    shim.load_artifact(replace(shim.export, int8_weights=None, graphs={}))
    nlp.to_disk("plain")
    cli("evaluate", "plain", corpus / "test.spacy", "--output", "metrics/test.json")


def test_a_pipeline_without_an_export_gets_one_and_its_scores(cli, unexported_model):
    before = compute_digest(Path("plain"))
    assert "Give --dev FILE" in cli("package", "plain", "--dev", "lost.spacy", fails=True)
    assert "Exported to ONNX" in cli("package", "plain")
    meta, weights, requirements = read_wheel()
    assert (len(weights), "torch" in requirements[""], compute_digest(Path("plain"))) == (
        1,
        False,
        before,
    )
    assert "ONNX Runtime" in meta["measured"]["device"]


def test_the_wheel_of_an_encoder_that_cannot_be_exported_needs_torch(
    cli, unexported_model, monkeypatch
):
    monkeypatch.setattr("conll_ner.runtime.families.roberta.RobertaFamily.has_graph", False)
    assert "stays on torch" in cli("package", "plain")
    _, weights, requirements = read_wheel()
    assert weights == ["model.safetensors"]
    assert {"torch", "transformers"} <= requirements[""]


def test_another_model_needs_new_scores_and_gets_a_new_version(cli, evaluated_model, corpus):
    cli("package")
    (first,) = list_wheels()
    with Path("training/model-best/config.cfg").open("a") as config:
        config.write("\n")
    assert "does not hold the scores" in cli("package", fails=True)
    assert list_wheels() == [first]
    cli("evaluate", "training/model-best", corpus / "test.spacy", "--output", "metrics/test.json")
    cli("package")
    (second,) = Path("packages/en_conll_ner").glob("*.whl")
    assert second != first


def test_bad_input_gets_one_message(cli, evaluated_model):
    assert "is not a package name" in cli("package", "--name", "../up", fails=True)
    assert "not a version" in cli("package", "--version", "new", fails=True)
    assert "Train a model first" in cli("package", "lost", fails=True)
    assert list_wheels() == []


def test_two_wheels_and_conll_ner_coexist_and_the_newest_runtime_is_used(cli, evaluated_model):
    for name in ("one", "two"):
        cli("package", "--name", name)
    for wheel in list_wheels():
        shutil.unpack_archive(wheel, "site", "zip")
    with Path("site/en_two/runtime/version.py").open("a") as file:
        file.write('__version__ = "99.0"\n')
    code = """
import spacy
for name in ("en_one", "en_two", "en_one"):
    nlp = spacy.load(name)
    print(nlp("Maria Okafor visited Berlin on Monday.").ents, type(nlp.get_pipe("ner")).__module__)
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", code], cwd="site", text=True
    ).splitlines()
    assert lines == ["(Maria Okafor, Berlin) en_two.runtime.components.ner"] * 3
