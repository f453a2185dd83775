import weakref
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.selection.digests import compute_text_digest
from conll_ner.selection.strategies import Candidate, select_informative, select_random
from conll_ner.selection.uncertainty import Uncertainty


def build_candidate(text, word_count=10, **by_word):
    return Candidate(text, text, Uncertainty(by_word, word_count))


@pytest.mark.parametrize("select", [select_informative, select_random])
@given(texts=st.lists(st.text("abA \n", max_size=4), max_size=60), count=st.integers(1, 8))
def test_the_selection_is_distinct_new_and_as_large_as_possible(select, texts, count):
    def normalize(text):
        return "".join(text.lower().split())

    candidates = (build_candidate(text, **dict.fromkeys(text, 0.1 * len(text))) for text in texts)
    selected = list(map(normalize, select(candidates, count, {compute_text_digest("A b")})))
    available = set(map(normalize, texts)) - {"", "ab"}
    assert len(selected) == len(set(selected)) == min(count, len(available))
    assert set(selected) <= available


def test_uncertainty_counts_relative_to_the_length():
    candidates = [
        build_candidate("confident"),
        build_candidate("long", 500, oslo=0.5, bergen=0.5),
        build_candidate("short", 10, lima=0.4),
    ]
    assert select_informative(candidates, 3) == ["short", "long", "confident"]


@pytest.mark.parametrize("position", [0, 500, 1000])
def test_near_duplicates_do_not_displace_a_different_text(position):
    candidates = [build_candidate(f"Acme ticket {i}", acme=0.6) for i in range(1000)]
    candidates.insert(position, build_candidate("Zeta", zeta=0.1))
    assert "Zeta" in select_informative(candidates, 4)


@pytest.mark.parametrize("select", [select_informative, select_random])
def test_memory_follows_the_count_and_not_the_stream(select):
    class Item: ...

    alive, peak_count = weakref.WeakSet(), 0

    def iter_candidates():
        nonlocal peak_count
        for index in range(5000):
            alive.add(item := Item())
            peak_count = max(peak_count, len(alive))
            yield Candidate(item, str(index), Uncertainty({str(index): index / 5000}, 5))

    assert len(select(iter_candidates(), 10)) == 10
    assert peak_count < 100


def test_the_random_sample_is_uniform_and_ignores_order_and_repetitions():
    candidates = [Candidate(index, str(index)) for index in range(20)]
    samples = [select_random(candidates, 5, seed=seed) for seed in range(400)]
    assert samples[3] == select_random(candidates[::-1] * 2, 5, seed=3)
    counts = Counter(index for sample in samples for index in sample)
    assert [counts[index] for index in range(20)] == pytest.approx([100] * 20, abs=30)
