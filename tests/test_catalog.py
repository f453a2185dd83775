"""How names select the ready-made pipelines."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import spacy

import conll_ner
from conll_ner.catalog import CATALOG, find_ready_made
from conll_ner.pipelines import load_pipeline, load_qa_pipeline
from conll_ner.runtime.errors import UserError


def save_ruler(directory, label):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": label, "pattern": "Oslo"}])
    nlp.to_disk(directory)
    return directory


@pytest.fixture
def tag_oslo(cli, monkeypatch, tmp_path):
    """Return the label that `--model` gives. The catalog's `web` gives READY_MADE."""
    directory = save_ruler(tmp_path / "installed", "READY_MADE")
    monkeypatch.setitem(CATALOG, "web", replace(CATALOG["web"], directory=directory))
    Path("text.txt").write_text("She lives in Oslo.")
    return lambda model: json.loads(cli("tag", "text.txt", "--model", model))["ents"][0]["label"]


def test_a_local_pipeline_takes_precedence_in_commands_only(tag_oslo):
    assert tag_oslo("web") == "READY_MADE"
    save_ruler("web", "LOCAL")
    assert tag_oslo("web") == tag_oslo("./web") == "LOCAL"
    assert conll_ner.load("web")("Oslo").ents[0].label_ == "READY_MADE"


def test_a_directory_that_is_no_pipeline_does_not_hide_the_name(tag_oslo):
    Path("web").mkdir()
    Path("web/index.html").touch()
    assert tag_oslo("web") == "READY_MADE"
    assert load_qa_pipeline("web").pipe_names == ["entity_ruler"]
    assert find_ready_made("./web") is None


def test_the_output_cannot_replace_a_file_of_a_ready_made_pipeline(cli, tag_oslo):
    patterns = Path("installed/entity_ruler/patterns.jsonl")
    content = patterns.read_bytes()
    cli("tag", "text.txt", "--model", "web", "--output", patterns, fails=True)
    assert patterns.read_bytes() == content


def test_the_default_has_two_names():
    assert find_ready_made("conll") is find_ready_made("conll_ner")
    assert find_ready_made("conll").directory == conll_ner.READY_MADE


@pytest.mark.parametrize("load", [conll_ner.load, load_pipeline])
@pytest.mark.parametrize("name", ["web_fast", "Web", ""])
def test_an_unknown_name_lists_the_known_names(load, name):
    with pytest.raises(UserError, match="conll, web, web-fast"):
        load(name)
