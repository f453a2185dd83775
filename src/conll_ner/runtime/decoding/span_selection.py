"""Selects disjoint spans from overlapping ones. Span `i` is `starts[i]:ends[i]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def select_max_weight_spans(
    starts: NDArray[np.intp], ends: NDArray[np.intp], weights: NDArray[np.floating]
) -> list[int]:
    """Return the indices, left to right, of the disjoint spans with the highest total `weights`."""
    order = np.argsort(ends, kind="stable")
    predecessor_counts = ends[order].searchsorted(starts[order], "right").tolist()
    totals = [0.0]  # item `n` is the best total of the first `n` spans
    for count, weight in zip(predecessor_counts, weights[order].tolist(), strict=True):
        totals.append(max(totals[-1], totals[count] + weight))
    selected, count = [], len(order)
    while count:
        if totals[count] > totals[count - 1]:
            selected.append(int(order[count - 1]))
            count = predecessor_counts[count - 1]
        else:
            count -= 1
    return selected[::-1]


def select_greedy_spans(
    starts: Any, ends: Any, scores: Any, max_count: int | None = None
) -> list[int]:
    """Return the sorted indices of up to `max_count` disjoint spans, by descending `scores`."""
    covered: set[int] = set()
    selected: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if covered.isdisjoint(words := range(starts[index], ends[index])):
            covered.update(words)
            selected.append(index)
            if len(selected) == max_count:
                break
    return sorted(selected)
