import json
from pathlib import Path

import pytest
from seqeval.metrics import classification_report
from spacy.training import Corpus


def get_iob_tags(doc):
    return [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type else "O" for t in doc]


def test_scores_match_seqeval(cli, model, nlp, corpus):
    output = cli("evaluate", model, corpus / "test.spacy", "--output", "metrics/test.json")
    scores = json.loads(Path("metrics/test.json").read_text())
    examples = list(Corpus(corpus / "test.spacy")(nlp))
    gold, predicted = (
        [get_iob_tags(eg.reference) for eg in examples],
        [get_iob_tags(nlp(eg.predicted)) for eg in examples],
    )
    report = classification_report(gold, predicted, output_dict=True, zero_division=0)
    assert 0.1 < scores["ents_f"] < 1
    assert scores["ents_f"] == pytest.approx(report["micro avg"]["f1-score"])
    for label in nlp.get_pipe("ner").labels:
        assert scores["ents_per_type"][label]["f"] == pytest.approx(report[label]["f1-score"])
    assert f"{100 * scores['ents_f']:.2f}" in output
    assert scores["measured"]["corpus"] == "sample"


def test_invalid_input_error_names_the_cause(cli, model, corpus):
    Path("truncated.spacy").write_bytes((corpus / "test.spacy").read_bytes()[:100])
    assert "truncated.spacy is not a DocBin" in cli(
        "evaluate", model, "truncated.spacy", fails=True
    )
    assert "missing.spacy" in cli("evaluate", model, "missing.spacy", fails=True)
    assert "no pipeline 'missing'" in cli("evaluate", "missing", corpus / "test.spacy", fails=True)
