"""The spans that a span head scores: short runs of words that cross no hard boundary."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from .doc_batch import DocBatch

_MAX_WORDS_LIMIT = 128


class SpanCandidates(NamedTuple):
    """Each field has a value for each word of a batch."""

    word_indices: NDArray[np.intp]  # the word's token index
    max_lengths: NDArray[np.intp]  # in words, of a candidate that starts at the word

    @classmethod
    def from_batch(cls, batch: DocBatch, max_words: int) -> Self:
        """Return the candidates of `batch` that have up to `max_words` words."""
        words = batch.word_indices
        boundaries = np.union1d(batch.is_hard_boundary.nonzero()[0], batch.offsets)
        limits = words.searchsorted(boundaries)[boundaries.searchsorted(words, "right")]
        return cls(words, np.minimum(limits - np.arange(len(words)), max_words))

    def get_word_ranges(self, start: int, end: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the first and last word of each candidate that starts in the words `start:end`.

        Both are relative to `start`.
        """
        max_lengths = self.max_lengths[start:end]
        first, distance = (np.arange(max_lengths.max(initial=0)) < max_lengths[:, None]).nonzero()
        return first, first + distance


def validate_max_words(max_words: int) -> int:
    """Return `max_words`, the config setting `longest`, or raise if it is out of range."""
    if not 1 <= max_words <= _MAX_WORDS_LIMIT:
        raise UserError(f"longest is {max_words}. Set it to 1 to {_MAX_WORDS_LIMIT} words.")
    return max_words
