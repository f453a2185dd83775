from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.vocab import Vocab

from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.decoding.decoder import Decoder
from conll_ner.runtime.decoding.tag_scheme import TagScheme

VOCAB = Vocab()
SCHEME_NAMES = ["BILOU", "IOB2", "none"]


def enumerate_segmentations(start, end, labels):
    """Yield each list of disjoint, labeled spans in `start:end`."""
    if start == end:
        yield []
        return
    yield from enumerate_segmentations(start + 1, end, labels)
    for span_end, label in product(range(start + 1, end + 1), labels):
        for rest in enumerate_segmentations(span_end, end, labels):
            yield [(start, span_end, label), *rest]


@pytest.mark.parametrize("name", SCHEME_NAMES)
@given(seed=st.integers(0, 2**32 - 1), length=st.integers(1, 4), sentence_start=st.integers(0, 3))
def test_spans_and_probabilities_match_brute_force(name, seed, length, sentence_start):
    scheme = TagScheme(["A", "B"], name)
    scores = (
        np.random.default_rng(seed).normal(scale=2, size=(length, len(scheme.tags))).astype("f")
    )

    def is_valid(spans):
        if any(start < sentence_start < end for start, end, _ in spans):
            return False
        # Without prefixes, only a boundary separates two spans with one label.
        pairs = product(spans, repeat=2)
        return name != "none" or not any(
            a[1] == b[0] != sentence_start and a[2] == b[2] for a, b in pairs
        )

    segmentations = list(filter(is_valid, enumerate_segmentations(0, length, scheme.labels)))
    weights = np.exp(
        [scores[range(length), scheme.encode(spans, length)].sum() for spans in segmentations]
    )
    expected = segmentations[weights.argmax()]
    doc = Doc(VOCAB, ["a"] * length, sent_starts=[i == sentence_start for i in range(length)])
    batch = DocBatch([Doc(VOCAB), doc])
    decoded = Decoder(scheme, scheme.transitions).decode(batch, scores)
    assert batch.split_spans(*decoded[:3], scheme.labels) == [[], expected]
    masses = [weights[[span in spans for spans in segmentations]].sum() for span in expected]
    assert decoded.compute_probabilities() == pytest.approx(masses / weights.sum(), rel=1e-4)


@pytest.mark.parametrize("name", SCHEME_NAMES)
@pytest.mark.parametrize(
    ("separator", "multiline_labels", "expected"),
    [
        (" ", [], [(0, 3)]),
        ("\t", [], [(0, 1), (2, 3)]),
        ("\t", ["A"], [(0, 3)]),
        ("\n\n", ["A"], [(0, 1), (2, 3)]),
    ],
)
def test_spans_end_at_boundaries_and_with_their_doc(name, separator, multiline_labels, expected):
    scheme = TagScheme(["A"], name)
    scores = np.ones((3, len(scheme.tags)), dtype="f")
    scores[:, 0] = -9
    scores[range(3), scheme.encode([(0, 3, "A")], 3)] = 2
    batch = DocBatch(Doc(VOCAB, ["a", separator, "b"], [False] * 3) for _ in range(2))
    decoded = Decoder(scheme, scheme.transitions, multiline_labels).decode(
        batch, np.tile(scores, (2, 1))
    )
    assert batch.split_spans(*decoded[:3], ["A"]) == [[(*span, "A") for span in expected]] * 2
