from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.runtime.decoding.crf import compute_crf_loss, run_forward_backward
from conll_ner.runtime.decoding.tag_scheme import TagScheme

ALLOWED = TagScheme(["A"]).allowed
TAG_COUNT = len(ALLOWED)
CASES = given(st.integers(0, 2**32 - 1), st.lists(st.integers(0, 4), min_size=1, max_size=3))


def build_case(seed, lengths):
    """Return scores for segments of `lengths` between boundary rows, with up to five words."""
    rng = np.random.default_rng(seed)
    lengths = np.diff(np.minimum(np.cumsum([0, *lengths]), 5))
    boundaries = np.cumsum([0, *(lengths + 1)])
    transitions = np.where(ALLOWED, rng.normal(size=ALLOWED.shape), -np.inf)
    return rng.normal(scale=2, size=(boundaries[-1] + 1, TAG_COUNT)), transitions, boundaries, rng


def enumerate_paths(scores, transitions, boundaries):
    options = [[0] if row in boundaries else range(TAG_COUNT) for row in range(len(scores))]
    paths, words = np.array(list(product(*options))), np.setdiff1d(range(len(scores)), boundaries)
    totals = scores[words, paths[:, words]].sum(axis=1)
    return paths, np.exp(totals + transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1))


@CASES
def test_statistics_match_brute_force(seed, lengths):
    scores, transitions, boundaries, _ = build_case(seed, lengths)
    paths, weights = enumerate_paths(scores, transitions, boundaries)
    probabilities, counts = weights / weights.sum(), np.zeros((TAG_COUNT, TAG_COUNT))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), probabilities[:, None])
    actual = run_forward_backward(scores, transitions, boundaries)
    assert actual.log_partition == pytest.approx(np.log(weights.sum()))
    assert actual.marginals == pytest.approx(
        np.tensordot(probabilities, np.eye(TAG_COUNT)[paths], 1)
    )
    assert actual.transition_counts == pytest.approx(counts)


@CASES
def test_loss_and_gradient_match_brute_force_with_unknown_tags(seed, lengths):
    scores, transitions, boundaries, rng = build_case(seed, lengths)
    paths, weights = enumerate_paths(scores, transitions, boundaries)
    gold, is_known = rng.choice(paths[weights > 0]), rng.random(len(scores)) < 0.7

    def compute_expected_loss(scores, transitions):
        weights = enumerate_paths(scores, transitions, boundaries)[1]
        return -np.log(weights[(paths == gold)[:, is_known].all(axis=1)].sum() / weights.sum())

    targets = np.where(is_known[:, None], np.eye(TAG_COUNT)[gold], 1)
    loss, d_scores, d_transitions = compute_crf_loss(scores, transitions, boundaries, targets)
    assert loss == pytest.approx(compute_expected_loss(scores, transitions), abs=1e-9)
    score_step, transition_step = (1e-7 * rng.normal(size=a.shape) for a in (scores, transitions))
    expected = compute_expected_loss(scores + score_step, transitions + transition_step) - loss
    actual = (d_scores * score_step).sum() + (d_transitions * transition_step).sum()
    assert actual == pytest.approx(expected, abs=1e-11)


def test_a_long_segment_with_large_scores_does_not_overflow():
    scores = np.random.default_rng(0).normal(scale=200, size=(3000, TAG_COUNT))
    actual = run_forward_backward(scores, np.where(ALLOWED, 5.0, -np.inf), np.array([0, 7, 2999]))
    assert np.isfinite(actual.log_partition)
    assert actual.marginals.sum(axis=1) == pytest.approx(1)
