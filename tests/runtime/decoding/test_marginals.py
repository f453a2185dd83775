from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.runtime.decoding import marginals
from conll_ner.runtime.decoding.marginals import CONTEXT_TOKENS, compute_span_marginals
from conll_ner.runtime.decoding.tag_scheme import TagScheme
from conll_ner.runtime.decoding.viterbi import find_best_path

SEEDS = st.integers(0, 2**32 - 1)


def decode_spans(scheme, scores, transitions):
    scores[0, ~scheme.may_start] = scores[-1, ~scheme.may_end] = -np.inf
    path = find_best_path(scores, transitions)
    starts, ends = scheme.find_spans(path)
    return path, starts, ends


@given(SEEDS, st.integers(1, CONTEXT_TOKENS + 1), st.sampled_from([0, 2]))
def test_marginals_match_brute_force(seed, length, transition_scale):
    scheme, rng = TagScheme(["A"]), np.random.default_rng(seed)
    scores = rng.normal(scale=2, size=(length, len(scheme.tags)))
    transitions = np.where(scheme.allowed, transition_scale * rng.normal(size=(5, 5)), -np.inf)
    path, starts, ends = decode_spans(scheme, scores, transitions)
    paths = np.array(list(product(range(len(scheme.tags)), repeat=length)))
    valid = paths[scheme.allowed[paths[:, :-1], paths[:, 1:]].all(axis=1)]
    weights = np.exp(scores[np.arange(length), valid].sum(axis=1))
    weights *= np.exp(transitions[valid[:, :-1], valid[:, 1:]].sum(axis=1))
    expected = [
        weights[(valid[:, s:e] == path[s:e]).all(axis=1)].sum() / weights.sum()
        for s, e in zip(starts, ends, strict=True)
    ]
    assert compute_span_marginals(scores, transitions, path, starts, ends) == pytest.approx(
        expected
    )


@given(SEEDS, st.sampled_from([1, 30, 1000]))
def test_marginals_are_independent_of_the_block_size_and_valid_at_any_scale(seed, scale):
    scheme = TagScheme(["A", "B"])
    scores = np.random.default_rng(seed).normal(scale=scale, size=(120, len(scheme.tags)))
    scores[20:60, scheme.tags.index("I-A")] += 5 * scale  # one long span
    transitions = scheme.transitions
    path, starts, ends = decode_spans(scheme, scores, transitions)
    batched = compute_span_marginals(scores, transitions, path, starts, ends)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marginals, "MAX_BLOCK_TOKENS", 1)
        unbatched = compute_span_marginals(scores, transitions, path, starts, ends)
    assert batched == pytest.approx(unbatched)
    assert ((batched >= 0) & (batched <= 1 + 1e-12)).all()
