"""Precision, recall and F1 with bootstrap intervals, and a paired test of two pipelines.

Both resample whole units, such as documents, because the errors in one unit are correlated.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .matching import Entity, Matching
from .scores import Scores

_RESAMPLE_COUNT = 1000
_PERMUTATION_COUNT = 10_000
_PERCENTILES = (2.5, 97.5)


def compute_prf(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Map the last axis of `counts` from (gold, predicted, correct) to (precision, recall, F1)."""
    gold, predicted, correct = np.moveaxis(counts, -1, 0)
    denominators = np.stack([predicted, gold, (gold + predicted) / 2], axis=-1)
    return np.asarray(correct[..., None] / np.maximum(denominators, 0.5))


def score_groups(
    matching: Matching, groups: Sequence[str], get_group: Callable[[Entity], str]
) -> tuple[dict[str, Scores], Scores]:
    """Return counts, P, R and F1 with 95% intervals: for each of `groups`, and overall."""
    indices = {group: index for index, group in enumerate(groups)}
    units, cells = _index_entities(matching, lambda entity: indices[get_group(entity)])

    def count_entities(unit_weights: NDArray[Any]) -> NDArray[np.float64]:
        table = np.bincount(cells, unit_weights[units], 3 * len(groups)).reshape(-1, 3)
        return np.vstack([table, table.sum(axis=0)])

    counts = count_entities(np.ones(matching.unit_count))
    resampled = np.array(list(map(count_entities, _resample_units(matching.unit_count))))
    *by_group, overall = map(_summarize_counts, counts, resampled.swapaxes(0, 1))
    return dict(zip(groups, by_group, strict=True)), overall


def compare_f1(first: Matching, second: Matching) -> Scores:
    """Return the F1 of `first` minus that of `second`, its interval, and the two-sided p-value.

    The test is approximate randomization: the two outputs for each unit are swapped at random.
    """
    a, b = _count_by_unit(first), _count_by_unit(second)  # (unit_count, 3)
    observed = float(_subtract_f1(a.sum(axis=0), b.sum(axis=0)))
    resampled = [_subtract_f1(weights @ a, weights @ b) for weights in _resample_units(len(a))]
    deltas, rng = (a - b)[(a != b).any(axis=1)], np.random.default_rng(0)
    shifts = np.array([rng.integers(0, 2, len(deltas)) @ deltas for _ in range(_PERMUTATION_COUNT)])
    permuted = _subtract_f1(a.sum(axis=0) - shifts, b.sum(axis=0) + shifts)
    extreme_count = int((np.abs(permuted) >= abs(observed) - 1e-12).sum())
    return {
        "difference": observed,
        "interval": np.percentile(resampled, _PERCENTILES).tolist(),
        "p_value": (extreme_count + 1) / (_PERMUTATION_COUNT + 1),
    }


def _subtract_f1(first_counts: NDArray[Any], second_counts: NDArray[Any]) -> NDArray[np.float64]:
    return compute_prf(first_counts)[..., 2] - compute_prf(second_counts)[..., 2]


def _index_entities(matching: Matching, get_row: Callable[[Entity], int]) -> NDArray[np.intp]:
    """Return each entity's unit, and its cell in a flat table of gold, predicted and correct."""
    columns = enumerate((matching.gold, matching.predicted, matching.correct))
    pairs = [(e.unit_index, 3 * get_row(e) + column) for column, group in columns for e in group]
    return np.array(pairs, dtype=np.intp).reshape(-1, 2).T


def _count_by_unit(matching: Matching) -> NDArray[np.float64]:
    _, cells = _index_entities(matching, lambda entity: entity.unit_index)
    return np.bincount(cells, minlength=3 * matching.unit_count).reshape(-1, 3).astype(float)


def _resample_units(unit_count: int) -> Iterator[NDArray[np.intp]]:
    """Yield how often each unit is drawn in each seeded resample."""
    rng = np.random.default_rng(0)
    for _ in range(_RESAMPLE_COUNT):
        yield np.bincount(rng.integers(0, unit_count, unit_count), minlength=unit_count)


def _summarize_counts(counts: NDArray[np.float64], resampled: NDArray[np.float64]) -> Scores:
    scores: Scores = dict(zip(("gold", "found", "correct"), map(int, counts), strict=True))
    gold, predicted, _ = resampled.T
    values, samples = compute_prf(counts), compute_prf(resampled)
    denominators = {"p": predicted, "r": gold, "f": gold + predicted}
    for index, (name, totals) in enumerate(denominators.items()):
        # The metric is undefined in a resample that lacks a rare label.
        defined = samples[totals > 0, index] if totals.any() else [0.0]
        scores[name] = float(values[index])
        scores[f"{name}_interval"] = np.percentile(defined, _PERCENTILES).tolist()
    return scores
