from itertools import combinations, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.runtime.decoding.span_selection import select_max_weight_spans


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(1, 4), st.integers(1, 9)), max_size=8))
def test_selected_spans_are_the_disjoint_subset_of_maximum_weight(spans):
    starts, lengths, weights = np.array(spans, dtype=int).reshape(-1, 3).T
    ends = starts + lengths

    def is_disjoint(indices):
        return all(ends[a] <= starts[b] for a, b in pairwise(indices))

    order = np.argsort(starts).tolist()
    subsets = (
        list(subset) for size in range(len(spans) + 1) for subset in combinations(order, size)
    )
    selected = select_max_weight_spans(starts, ends, weights)
    assert is_disjoint(selected)
    assert weights[selected].sum() == max(weights[s].sum() for s in subsets if is_disjoint(s))
