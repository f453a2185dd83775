from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.runtime.batching.packed_batch import group_by_length
from conll_ner.runtime.batching.windows import MAX_TOKEN_SUBWORDS, MIN_WINDOW_LENGTH, split_windows
from conll_ner.runtime.tokenization.layout import BreakLevel, compute_break_levels, get_token_kind


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 400),
    st.integers(MIN_WINDOW_LENGTH, 100),
    st.sampled_from([0, 0.02, 0.3]),
    st.sampled_from([2, MAX_TOKEN_SUBWORDS]),
    st.none() | st.integers(1, 100),
)
def test_each_token_is_in_exactly_one_window(seed, count, max_length, density, max_subwords, first):
    random = np.random.default_rng(seed)
    offsets = np.cumsum([0, 1, *random.integers(0, max_subwords + 1, count - 1)])
    breaks = random.integers(1, 3, count) * (random.random(count) < density)
    windows = split_windows(offsets, breaks, max_length, first)
    assert [t for window in windows for t in range(window.start, window.end)] == list(range(count))
    for start, end, subword_start, subword_end in windows:
        assert 0 <= subword_start <= offsets[start] < offsets[end] <= subword_end <= offsets[-1]
        assert subword_end - subword_start <= max_length
    for before, after in pairwise(windows):
        assert (before.subword_end == after.subword_start) == (
            breaks[after.start] == BreakLevel.SENTENCES
        )


def test_a_document_slightly_longer_than_a_window_is_split_in_the_middle():
    breaks = np.where(np.arange(110) % 5 == 0, BreakLevel.SENTENCES, BreakLevel.WORDS)
    assert [w[:2] for w in split_windows(np.arange(111), breaks, 100)] == [(0, 55), (55, 110)]


def test_breaks_follow_periods_closing_quotes_and_lines():
    words = ["Go", ".", "”", "In", "New", "\n", "York", "\n\n", "End"]
    breaks = compute_break_levels(np.array([get_token_kind(word) for word in words]))
    assert {words[i]: b for i, b in enumerate(breaks) if b and i} == {
        "In": BreakLevel.SENTENCES,
        "York": BreakLevel.LINES,
        "End": BreakLevel.SENTENCES,
    }


@given(st.lists(st.integers(1, 40)), st.integers(1, 100), st.booleans())
def test_groups_contain_each_index_once_within_the_budget(lengths, budget, mixed):
    groups = group_by_length(lengths, budget, mixed=mixed)
    assert sorted(i for group in groups for i in group) == list(range(len(lengths)))
    for group in groups:
        sizes = [lengths[i] for i in group]
        assert len(group) == 1 or len(group) * max(sizes) <= budget
        assert mixed or len(set(sizes)) == 1
