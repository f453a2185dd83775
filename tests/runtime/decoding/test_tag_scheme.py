import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from conll_ner.runtime.annotations import LabeledSpan
from conll_ner.runtime.decoding.tag_scheme import TagScheme, is_tag, parse_tags

LABELS = ["PER", "creative-work", "LOC"]
SCHEME = TagScheme(LABELS)


@st.composite
def draw_spans_and_length(draw):
    spans, end = [], 0
    steps = st.tuples(st.integers(0, 2), st.integers(1, 4), st.sampled_from(LABELS))
    for gap, length, label in draw(st.lists(steps, max_size=6)):
        spans.append(LabeledSpan(end + gap, end := end + gap + length, label))
    return spans, end + draw(st.integers(0, 2))


@pytest.mark.parametrize("name", ["BILOU", "IOB2", "IOB1"])
@given(case=draw_spans_and_length())
def test_spans_round_trip_through_tags(name, case):
    (spans, length), scheme = case, TagScheme(LABELS, name)
    tags = scheme.encode(spans, length)
    assert list(zip(*scheme.find_spans(tags), strict=True)) == [span[:2] for span in spans]
    assert parse_tags([scheme.tags[tag] for tag in tags]) == spans
    assert scheme.allowed[tags[:-1], tags[1:]].all()


def test_iob1_has_a_b_tag_only_between_spans_with_one_label():
    scheme = TagScheme(["A", "C"], "IOB1")
    tags = scheme.encode([(0, 2, "A"), (2, 3, "A"), (3, 4, "C"), (5, 6, "C")], 6)
    assert [scheme.tags[tag] for tag in tags] == ["I-A", "I-A", "B-A", "I-C", "O", "I-C"]


def test_without_prefixes_a_run_of_one_label_is_a_span():
    scheme = TagScheme(["A", "B"], "none")
    assert scheme.tags == ("O", "A", "B")
    assert np.array_equal(scheme.find_spans(np.array([1, 1, 2, 0, 2])), [[0, 2, 4], [2, 3, 5]])


def test_an_open_span_continues_or_ends_with_the_same_label():
    def get_successors(tag):
        row = SCHEME.allowed[SCHEME.tags.index(tag)]
        return {name for name, allowed in zip(SCHEME.tags, row, strict=True) if allowed}

    assert get_successors("B-PER") == get_successors("I-PER") == {"I-PER", "L-PER"}
    assert (
        get_successors("O")
        == get_successors("L-LOC")
        == {"O"} | {f"{r}-{x}" for r in "BU" for x in LABELS}
    )


@given(st.lists(st.sampled_from(["O", *(f"{r}-{x}" for r in "BIES" for x in LABELS[:2])])))
def test_parse_tags_matches_seqeval(tags):
    assert parse_tags(tags) == [(s, last + 1, label) for label, s, last in get_entities(tags)]


@pytest.mark.parametrize("text", ["0", "o", "PER", "B-", "X-PER", "B_PER", "b-PER"])
def test_malformed_tags_are_rejected(text):
    assert not is_tag(text)
