"""Word shapes: the case and spacing that an uncased WordPiece tokenizer discards."""

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IS_ALPHA, IS_LOWER, IS_UPPER, LOWER, ORTH

from ..batching.doc_batch import DocBatch

NO_SHAPE = 0  # for padding, special tokens and prompts
_LOWER, _TITLE, _UPPER, _MIXED, _NO_LETTERS, _ATTACHED, _SPACED, _LINE_START = range(1, 9)
SHAPE_COUNT = 9
SHAPE_TABLE = "word_shapes"  # the name of their embedding table among the stored weights
_MIN_UPPERCASE_FRACTION = 0.9

Mask = NDArray[np.bool_]


def get_case(word: str) -> int:
    """Return the shape ID of the letter case of `word`."""
    if word.islower():
        return _LOWER
    if word.istitle():
        return _TITLE
    if word.isupper():
        return _UPPER
    return _NO_LETTERS if word.lower() == word.upper() else _MIXED


def find_caseless_tokens(batch: DocBatch, is_first: Mask, is_break: Mask, is_word: Mask) -> Mask:
    """Return the mask of tokens in a Doc without capitals, or in an all-uppercase segment.

    `is_first` marks the start of each Doc in `batch`, and `is_break` that of each segment.
    """
    columns = batch.get_columns(ORTH, LOWER, IS_LOWER, IS_UPPER, IS_ALPHA)
    orth, lower, is_lower, is_upper, is_alpha = columns
    has_capital = (orth != lower) & is_word
    docs, segments = is_first.cumsum(), (is_first | is_break).cumsum()
    # Words of a script without case count too: among those, `NHK` is not a headline.
    word_counts = np.bincount(segments, np.logical_or(has_capital, is_lower | is_alpha) & is_word)
    upper_counts = np.bincount(segments, (is_upper == 1) & is_word)
    is_caseless: Mask = (upper_counts > _MIN_UPPERCASE_FRACTION * word_counts)[segments]
    return is_caseless | (np.bincount(docs, has_capital) == 0)[docs]


def get_shape_ids(cases: NDArray[np.intc], is_spaced: Mask, starts_line: Mask) -> NDArray[np.int64]:
    """Return each token's case and the white space before it, shape (token_count, 2)."""
    shapes = np.empty((len(cases), 2), dtype=np.int64)
    shapes[:, 0] = cases
    shapes[:, 1] = np.where(starts_line, _LINE_START, np.where(is_spaced, _SPACED, _ATTACHED))
    return shapes
