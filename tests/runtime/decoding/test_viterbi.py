from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.runtime.decoding.tag_scheme import TagScheme
from conll_ner.runtime.decoding.viterbi import find_best_path

SEEDS = st.integers(0, 2**32 - 1)
TRANSITION_SCALES = st.sampled_from([0, 0.5, 3])


def run_plain_viterbi(scores, transitions):
    totals, backpointers = scores[0], []
    for row in scores[1:]:
        candidates = totals[:, None] + transitions
        backpointers.append(candidates.argmax(axis=0))
        totals = candidates.max(axis=0) + row
    path = [totals.argmax()]
    for pointers in reversed(backpointers):
        path.append(pointers[path[-1]])
    return path[::-1]


@given(SEEDS, st.integers(1, 5), TRANSITION_SCALES)
def test_the_path_matches_brute_force(seed, length, transition_scale):
    allowed, rng = TagScheme(["A"]).allowed, np.random.default_rng(seed)
    transitions = np.where(allowed, transition_scale * rng.normal(size=allowed.shape), -np.inf)
    scores = rng.normal(size=(length, len(allowed)))
    paths = np.array(list(product(range(len(allowed)), repeat=length)))
    totals = scores[np.arange(length), paths].sum(axis=1)
    totals += transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    assert find_best_path(scores, transitions).tolist() == paths[totals.argmax()].tolist()


@given(SEEDS, st.integers(1, 700), st.sampled_from([0, 2, 4]), TRANSITION_SCALES)
def test_decoding_in_blocks_matches_plain_viterbi(seed, length, confidence, transition_scale):
    allowed = TagScheme(["A", "B"]).allowed
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(length, len(allowed)))
    scores[:, 0] += confidence
    scores[rng.random(length) < 0.05, 1:] = -np.inf
    transitions = np.where(allowed, transition_scale * rng.normal(size=allowed.shape), -np.inf)
    assert find_best_path(scores, transitions).tolist() == run_plain_viterbi(scores, transitions)
