"""Splits a document into windows that fit the network."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tokenization.layout import BreakLevel

# Together these guarantee that every window can hold a token in addition to its overlaps.
MAX_TOKEN_SUBWORDS = 12
MIN_WINDOW_LENGTH = 32


class Window(NamedTuple):
    """The tokens `start:end` get their vectors from the subwords `subword_start:subword_end`."""

    start: int
    end: int
    subword_start: int
    subword_end: int


def split_windows(
    offsets: NDArray[np.int64], breaks: NDArray[np.int64], max_length: int, first: int | None = None
) -> list[Window]:
    """Return windows of at most `max_length` subwords, such that each token is in exactly one.

    `offsets` and `breaks` are as in `Encoding`. The windows have similar lengths, so that no last
    sentence is left without context, and overlap only if no sentence ends near the split point.
    `first` overrides the target length of the first window.
    """
    subword_count = int(offsets[-1])
    windows: list[Window] = []
    start = subword_start = 0
    while (remaining := subword_count - subword_start) > max_length:
        even_length = remaining // ceil(remaining / max_length)
        target_length = first if first and not windows else even_length
        for level in (BreakLevel.SENTENCES, BreakLevel.LINES, BreakLevel.WORDS):
            overlap = 0 if level == BreakLevel.SENTENCES else max_length // 8
            limits = [subword_start + max_length // 3, subword_start + max_length - overlap]
            low, high = offsets.searchsorted(limits, "right")
            candidates = low + np.flatnonzero(breaks[low:high] >= level)
            if candidates.size:
                break
        index = int(offsets[candidates].searchsorted(subword_start + target_length))
        end = int(candidates[min(index, len(candidates) - 1)])
        windows.append(Window(start, end, subword_start, int(offsets[end]) + overlap))
        start, subword_start = end, int(offsets[end]) - overlap
    if subword_count:
        windows.append(Window(start, len(breaks), subword_start, subword_count))
    return windows
