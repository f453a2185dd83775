"""What the pipes that give each word one label share: `tagger`, `morphologizer` and `senter`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.scorer import Scorer as SpacyScorer
from spacy.tokens import Doc, Token
from spacy.training import Example

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Scores
from ..errors import UserError
from ..heads.tags import is_crf
from .head import Head, has_same_tokens
from .tagging import UNKNOWN_TAG


def require_no_crf(model: Head, name: str) -> None:
    """Raise if `model`, the head of the pipe `name`, has transitions."""
    if is_crf(model):
        raise UserError(
            f"components.{name}.model.crf is true, but a tagger has no CRF. Set it to false."
        )


def decode_label_indices(docs: Sequence[Doc], scores: Scores) -> list[NDArray[np.intp]]:
    """Return the best label of each token of each Doc: -2 for markup, and -1 for white space."""
    batch = DocBatch(docs)
    best = np.where(batch.is_blank, -1 - batch.layout.is_markup, scores.argmax(axis=1))
    return batch.split_by_doc(best)


def fill_attributes(doc: Doc, attributes: list[int], values: NDArray[np.uint64]) -> None:
    """Set the `attributes` that are unset to `values`, shape (token_count, attribute_count)."""
    attribute_ids: Any = attributes
    existing = np.reshape(doc.to_array(attribute_ids), values.shape)
    merged: Any = np.where(existing, existing, values)
    doc.from_array(attribute_ids, merged)


def align_gold_tags(
    example: Example, gold_keys: NDArray[np.uint64], label_keys: NDArray[np.uint64]
) -> NDArray[np.intp]:
    """Return the index in `label_keys` of each predicted word's gold key, or `UNKNOWN_TAG`.

    `gold_keys` has a key for each token of the reference.
    """
    order = label_keys.argsort()
    gold = order[label_keys.searchsorted(gold_keys, sorter=order) % len(order)]
    gold[label_keys[gold] != gold_keys] = UNKNOWN_TAG
    if not has_same_tokens(example):
        alignment, is_space = example.alignment.x2y, DocBatch([example.reference]).is_blank
        candidates = (
            {gold[i] for i in alignment[token.i] if not is_space[i]} for token in example.predicted
        )
        tags = [each.pop() if len(each) == 1 else UNKNOWN_TAG for each in candidates]
        gold = np.array(tags, dtype=np.intp)
    gold[DocBatch([example.predicted]).is_blank] = UNKNOWN_TAG
    return gold


def score_token_attributes(examples: Iterable[Example], *attributes: str) -> dict[str, Any]:
    """Return the accuracy of `attributes`. spaCy would count each line break as a missed value."""

    def get_value(token: Token, attribute: str) -> int:
        if token.is_space:
            return 0
        value: int = token.morph.key if attribute == "morph" else getattr(token, attribute)  # type: ignore[attr-defined]
        return value

    examples, scores = list(examples), dict[str, Any]()
    for attribute in attributes:
        scores |= SpacyScorer.score_token_attr(examples, attribute, getter=get_value)
    return scores
