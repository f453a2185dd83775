"""Decodes the O, B and I tags that `open_ner` predicts for each word and each label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calibration import calibrate_probabilities
from .span_selection import select_greedy_spans

BEGIN, INSIDE = 1, 2  # 0 is outside
MAX_SPAN_WORDS = 40
MIN_SCORE = 0.01

_STARTS_PER_BLOCK = 2**14


class OpenSpans(NamedTuple):
    """Each field has a value for each span. `starts` and `ends` are word indices."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    labels: NDArray[np.intp]
    scores: NDArray[np.float64]


def compute_open_tag_probabilities(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the softmax of `scores`, shape (words, B and I, labels), with a score of 0 for O."""
    shift = scores.max(axis=1, keepdims=True).clip(0)
    probabilities: NDArray[np.float32] = np.exp(scores - shift)
    probabilities /= probabilities.sum(axis=1, keepdims=True) + np.exp(-shift)
    return probabilities


def decode_open_spans(
    probabilities: NDArray[np.float32], threshold: float, calibration: Sequence[float] | None = None
) -> OpenSpans:
    """Return the spans that score `threshold` or more, in order. Those of one label are disjoint.

    `probabilities` is (words, B and I, labels). The tags of a span are correlated: if its label is
    uncertain, all are about equally likely. So a span ends at the largest drop in probability.
    Its score is the mean over its tags, times the probability that the next word is not inside,
    with any `calibration` applied.
    """
    begins, insides = (
        probabilities[:, 0],
        np.pad(probabilities[:, 1], ((0, MAX_SPAN_WORDS), (0, 0))),
    )
    starts, labels = np.nonzero(begins >= MIN_SCORE)
    ends, scores = np.empty_like(starts), np.empty(len(starts))
    for offset in range(0, len(starts), _STARTS_PER_BLOCK):
        block = slice(offset, offset + _STARTS_PER_BLOCK)
        start, label = starts[block, None], labels[block, None]
        following = insides[start + np.arange(1, MAX_SPAN_WORDS + 1), label]
        current = np.hstack([begins[start, label], following[:, :-1]])
        running_min = np.minimum.accumulate(current, axis=1)
        last = (running_min - np.minimum(following, running_min)).argmax(axis=1)
        ends[block] = starts[block] + last + 1
        rows = np.arange(len(last))
        scores[block] = (
            current.cumsum(axis=1)[rows, last] / (last + 1) * (1 - following[rows, last])
        )
    if calibration:
        scores = calibrate_probabilities(scores, calibration)
    (kept,) = np.nonzero(scores >= max(threshold, MIN_SCORE))
    shift = labels[kept] * len(begins)  # spans of different labels then never overlap
    kept = kept[select_greedy_spans(starts[kept] + shift, ends[kept] + shift, scores[kept])]
    return OpenSpans(starts[kept], ends[kept], labels[kept], scores[kept])
