import json
from pathlib import Path

import pytest
import spacy
import srsly
from spacy.tokens import Doc, DocBin

from conll_ner.serving import annotator, batches

AMBIGUOUS = ["Zorblax Quint bought Vexa Nordling.", "Morgan Chase met Kalu-Jordan at Brixa Paris."]
PLAIN = [f"it was a good day for {word} of us." for word in ("all", "some", "most", "both", "none")]


@pytest.fixture
def suggest(cli):
    """A function that returns the texts that are selected from a file with ambiguous names."""
    texts = [*PLAIN[:3], *AMBIGUOUS, AMBIGUOUS[0].upper(), " ", *PLAIN[3:]]
    srsly.write_jsonl("in.jsonl", [{"id": i, "text": text} for i, text in enumerate(texts)])

    def suggest(*options):
        return [json.loads(row) for row in cli("suggest", "in.jsonl", *options).splitlines()]

    return suggest


def get_texts(rows):
    return {row["text"] for row in rows}


def test_uncertain_texts_are_written_with_their_predictions(suggest, cli, monkeypatch):
    monkeypatch.setattr(annotator, "CACHE_WARMUP_CHARACTERS", 0)  # so that Docs are freed
    monkeypatch.setattr(batches, "BATCH_COST", 300)
    rows = suggest("--count", 2)
    assert get_texts(rows) == set(AMBIGUOUS)
    tagged = list(map(json.loads, cli("tag", "in.jsonl").splitlines()))
    assert all(row["ents"] and row == tagged[row["id"]] for row in rows)


def test_training_data_and_earlier_selections_are_excluded(suggest, cli):
    Path("corpus").mkdir()
    words = ["Zorblax", "Quint", "bought", "Vexa", "Nordling", ".", "\n"]
    DocBin(docs=[Doc(spacy.vocab.Vocab(), words)]).to_disk("corpus/test.spacy")
    cli("suggest", "in.jsonl", "--count", 1, "-o", "first.jsonl")
    assert get_texts(suggest("--exclude", "first.jsonl")) == set(PLAIN)
    arguments = "suggest", "in.jsonl", "--exclude", "first.jsonl"
    assert "is an input" in cli(*arguments, "-o", "first.jsonl", fails=True)


def test_a_pipeline_without_scores_can_only_select_at_random(suggest, cli):
    (nlp := spacy.blank("en")).add_pipe("entity_ruler").add_patterns(
        [{"label": "X", "pattern": "."}]
    )
    nlp.to_disk("rules")
    arguments = "suggest", "in.jsonl", "--model", "rules"
    assert "Add --random" in cli(*arguments, fails=True)
    options = "--model", "rules", "--random", "--count", 3, "--seed"
    first, repeated, other = (suggest(*options, seed) for seed in (0, 0, 1))
    assert first == repeated != other
    assert all(row["ents"] for row in first)
    cli(*arguments, "--random", "--format", "prodigy", "-o", "all.jsonl")
    error = cli(*arguments, "--random", "--exclude", "all.jsonl", "-o", "none.jsonl", fails=True)
    assert "no text to select" in error and not Path("none.jsonl").exists()


def test_open_types_are_selected_by_their_scores(suggest, full_model):
    rows = suggest("--model", full_model, "--labels", "drug", "--count", 3)
    assert len(get_texts(rows)) == 3
    assert {entity["label"] for row in rows for entity in row["ents"]} == {"drug"}


def test_bad_rows_are_skipped_with_their_exit_status(cli):
    Path("in.jsonl").write_text('{"text": "Oslo"}\n{"text": 3}\n{"text": "a\\ud800"}\n')
    assert cli("suggest", "in.jsonl", "-o", "out.jsonl", fails=True) == "3"
    assert get_texts(srsly.read_jsonl("out.jsonl")) == {"Oslo"}
