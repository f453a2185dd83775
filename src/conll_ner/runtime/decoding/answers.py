"""Decodes start and end scores into answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .span_selection import select_greedy_spans

MAX_ANSWER_WORDS = 30


class AnswerCandidate(NamedTuple):
    """The words `start:end`, as one window scores them."""

    start: int
    end: int
    margin: float  # its score minus the window's null score
    log_partition: float  # of the margins of the window's spans and of the null answer


def find_answer_candidates(
    scores: NDArray[np.float32],
    null_score: float,
    blocks: NDArray[np.intp],
    offset: int,
    max_count: int,
) -> list[AnswerCandidate]:
    """Return the `max_count` best answers in a window that starts at the word `offset`.

    `scores` has each word's start and end score. An answer's words have one value in `blocks`.
    """
    starts = np.arange(len(scores)).repeat(MAX_ANSWER_WORDS)
    lasts = starts + np.tile(np.arange(MAX_ANSWER_WORDS), len(scores))
    is_valid = (lasts < len(scores)) & (blocks[starts] == blocks[lasts.clip(max=len(scores) - 1)])
    starts, lasts = starts[is_valid], lasts[is_valid]
    margins = scores[starts, 0].astype(np.float64) + scores[lasts, 1] - null_score
    shift = max(margins.max(), 0)
    log_partition = float(shift + np.log(np.exp(margins - shift).sum() + np.exp(-shift)))
    starts, ends = offset + starts, offset + lasts + 1
    return [
        AnswerCandidate(int(starts[i]), int(ends[i]), float(margins[i]), log_partition)
        for i in select_greedy_spans(starts, ends, margins, max_count)
    ]


def select_answers(
    candidates: Sequence[AnswerCandidate], max_count: int, *, always: bool
) -> list[tuple[int, int, float]]:
    """Return the start, end and probability of the `max_count` best `candidates`, best first.

    Unless `always`, return none if each window prefers the null answer. All are normalized by the
    best one's window, so that a text that repeats the answer does not lower its probability.
    """
    if not candidates:
        return []
    starts, ends, margins, _ = map(np.array, zip(*candidates, strict=True))
    selected = [candidates[i] for i in select_greedy_spans(starts, ends, margins, max_count)]
    selected.sort(key=lambda candidate: -candidate.margin)
    if selected[0].margin <= 0 and not always:
        return []
    log_partition = selected[0].log_partition
    return [
        (start, end, float(np.exp(margin - log_partition))) for start, end, margin, _ in selected
    ]
