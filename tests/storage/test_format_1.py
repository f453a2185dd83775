"""Files that release 0.1.0 wrote still open."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import spacy

from conll_ner.runtime.artifacts.model_artifact import FLOAT_GRAPH

PIPELINES = ["bert", "roberta", "modernbert", "luke", "bilstm-crf", "spans", "open_ner"]
# The predictions were recorded on one processor, and int8 and bfloat16 vary between processors.
SCORE_TOLERANCE = 0.02
# Release 0.1.0 ran these pipes in float32, and their random weights give near ties.
OVERRIDES = {"open_ner": {f"components.{pipe}.int8": False for pipe in ("open_ner", "answerer")}}


def assert_same_predictions(nlp, expected, name, score_tolerance=SCORE_TOLERANCE):
    recorded = expected["predictions"][name]
    assert any(prediction["spans"] for prediction in recorded)
    for doc, prediction in zip(nlp.pipe(expected["sentences"]), recorded, strict=True):
        spans = [*doc.ents, *doc.spans.get("chunks", [])]
        if "answerer" in nlp.pipe_names:
            spans.append(nlp.get_pipe("answerer").answer(doc, expected["question"], always=True))
        assert [[s.start_char, s.end_char, s.label_] for s in spans] == prediction["spans"]
        scores = [span._.score for span in spans]
        assert scores == pytest.approx(prediction["scores"], abs=score_tolerance)
        assert [token.tag_ for token in doc] == prediction["tags"]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_predicts_the_same(format_1_project, expected, name):
    nlp = spacy.load(format_1_project / "pipelines" / name, config=OVERRIDES.get(name, {}))
    assert_same_predictions(nlp, expected, name)


def test_open_ner_runs_in_int8(format_1_project, expected):
    nlp = spacy.load(format_1_project / "pipelines/open_ner")
    assert nlp.get_pipe("open_ner").shim.uses_int8
    spans = [[e.start_char, e.end_char, e.label_] for e in nlp(expected["sentences"][0]).ents]
    assert spans == expected["predictions"]["open_ner"][0]["spans"][:-1]  # without the answer


def test_int8_sums_do_not_overflow_on_any_cpu(format_1_project, expected):
    nlp = spacy.load(format_1_project / "pipelines/roberta")
    encoder, docs = nlp.get_pipe("encoder"), list(map(nlp.make_doc, expected["sentences"]))
    assert encoder.shim.uses_int8
    actual = np.concatenate(encoder.model.predict(docs))
    encoder.shim.load_artifact(encoder.shim.export, FLOAT_GRAPH)
    exact = np.concatenate(encoder.model.predict(docs))
    assert np.linalg.norm(actual - exact) / np.linalg.norm(exact) < 0.005  # overflow gives 0.015


@pytest.mark.parametrize("name", ["roberta", "open_ner"])
def test_a_pipeline_loads_from_bytes(format_1_project, expected, name):
    path = format_1_project / "pipelines" / name / "config.cfg"
    config = spacy.util.load_config(path, OVERRIDES.get(name, {}))
    nlp = spacy.util.load_model_from_config(config)
    nlp.from_bytes((format_1_project / f"pipelines/{name}.bin").read_bytes())
    assert_same_predictions(nlp, expected, name)


def test_a_checkpoint_resumes_with_the_current_config(project_cli, expected):
    shutil.rmtree("configs")
    (checkpoint,) = Path("training/checkpoints").glob("*/step-*")
    position = json.loads((checkpoint / "position.json").read_bytes())["position"]
    project_cli(*expected["commands"]["train"].split())
    training = spacy.load("training/model-best").meta["training"]
    assert training["run"] == checkpoint.parent.name
    losses = [loss for _, loss in training["history"]["loss"]]
    assert (position["step"], len(losses)) == (4, 8)
    assert losses[:4] == pytest.approx(position["losses"], abs=1e-6)


@pytest.mark.parametrize(("command", "output"), [("distill", "student"), ("base", "base")])
def test_cached_labels_are_reused_and_the_run_keeps_its_name(
    project_cli, expected, command, output
):
    shutil.rmtree("configs")
    directory = Path("training", output)
    cached = {path: path.stat().st_mtime_ns for path in directory.glob("labels/*.spacy")}
    project_cli(*expected["commands"][command].split())
    assert {path: path.stat().st_mtime_ns for path in directory.glob("labels/*.spacy")} == cached
    meta = json.loads((directory / "model-best/meta.json").read_bytes())
    assert meta["training"]["run"] == expected["run_names"][command]


def test_a_wheel_works_beside_the_current_package(format_1_project, expected, tmp_path):
    shutil.unpack_archive(*format_1_project.glob("packages/*/*.whl"), tmp_path, "zip")
    code = """
import json, sys, spacy, en_format_1, conll_ner
old, ready_made = spacy.load("en_format_1"), conll_ner.load()
spans = [[e.start_char, e.end_char, e.label_] for e in old(sys.argv[1]).ents]
print(json.dumps([spans, type(old.get_pipe("ner")).__module__, len(ready_made(sys.argv[1]).ents)]))
"""
    command = [sys.executable, "-c", code, expected["sentences"][0]]
    spans, module, entity_count = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert spans == expected["predictions"]["bert"][0]["spans"]
    assert module.startswith("conll_ner.")
    assert entity_count == 2
