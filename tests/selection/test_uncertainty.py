from types import SimpleNamespace

import numpy as np
import pytest
import spacy
from spacy.tokens import Span

from conll_ner.selection.uncertainty import estimate_from_scores, estimate_from_tags

PIPE = SimpleNamespace(
    tags=("O", "U-PER", "U-LOC"),
    predict_tag_probabilities=lambda docs: np.array(
        [[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [1, 0, 0], [0.8, 0.2, 0], [0.7, 0, 0.3]], np.float32
    ),
)


@pytest.fixture
def docs():
    return list(spacy.blank("en").pipe(["Jordan\nmet JORDAN", "", "Bath"]))


def test_a_word_has_the_uncertainty_of_its_least_certain_occurrence(docs):
    first, empty, last = estimate_from_tags(PIPE, docs)
    assert first == (pytest.approx({"jordan": 0.9}), 3)
    assert (empty, last) == (({}, 0), (pytest.approx({"bath": 0.6}), 1))


def test_other_labels_and_the_entities_of_a_ruler_are_not_uncertain(docs):
    assert estimate_from_tags(PIPE, docs, {"PER"})[2].by_word == {}
    assert estimate_from_tags(PIPE, docs, {"LOC"})[0].by_word == pytest.approx({"jordan": 0.8})
    docs[2].ents = [Span(docs[2], 0, 1, "LOC")]
    assert estimate_from_tags(PIPE, docs)[2].by_word == {}


def test_a_span_is_most_uncertain_at_a_score_of_one_half(docs):
    uncertainty = estimate_from_scores(docs[0], [(0, 10, 0.9), (7, 10, 0.4), (11, 17, 1.0)])
    assert uncertainty.by_word == pytest.approx({"jordan": 0.2, "met": 0.8})
