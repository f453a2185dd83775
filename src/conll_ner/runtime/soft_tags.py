"""A teacher's tag probabilities, which a reference Doc may store in addition to its gold tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from .decoding.tag_scheme import OUTSIDE

# By pipe name, shape (token_count, tag_count). A token with a row of zeros uses its gold tag.
SoftTags = dict[str, NDArray[np.floating[Any]]]

SOFT_TAGS_KEY = "conll_ner.soft_tags"  # in `doc.user_data`
UNKNOWN_PROBABILITY = -1.0  # for a tag that the teacher cannot distinguish from `O`


def get_soft_tags(doc: Doc) -> SoftTags:
    """Return the soft tags that `doc` stores, if any."""
    tables: SoftTags = doc.user_data.get(SOFT_TAGS_KEY, {})
    return tables


def build_soft_targets(
    soft_tags: NDArray[Any], predicted: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Normalize `soft_tags`. `O` and the unknown tags split its probability as `predicted` does."""
    targets = soft_tags.clip(0).astype(np.float32)
    targets /= targets.sum(axis=1, keepdims=True)
    is_pooled = soft_tags == UNKNOWN_PROBABILITY
    is_pooled[:, OUTSIDE] = True
    weights = predicted.clip(1e-12) * is_pooled
    pooled = targets[:, [OUTSIDE]] * weights / weights.sum(axis=1, keepdims=True)
    return np.where(is_pooled, pooled, targets)


def copy_soft_tags(source: Doc, target: Doc, tokens: Sequence[int]) -> None:
    """Give token `i` of `target` the soft tags of `source[tokens[i]]`, or none for -1."""
    if SOFT_TAGS_KEY in source.user_data:
        tables = get_soft_tags(source)
        rows = np.asarray(tokens, dtype=np.intp)
        mask = rows[:, None] >= 0
        target.user_data[SOFT_TAGS_KEY] = {
            name: table[rows] * mask for name, table in tables.items()
        }
