"""The training targets of `open_ner`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ENT_IOB
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..annotations import IOB_MISSING, get_all_entities
from ..decoding.open_tags import BEGIN, INSIDE

WEIGHTS_KEY = "open_ner.weights"  # in a reference's `user_data`: (token_count, label_count)
PIPE_LABELS_KEY = "open_ner.kept"  # likewise: the pipe's labels, if the reader knows them all


class Targets(NamedTuple):
    """Both fields have the shape (word_count, label_count)."""

    tags: NDArray[np.int64]
    weights: NDArray[np.float32]  # 0 where the tag is unknown


def get_gold_spans(reference: Doc, key: str) -> Sequence[Span]:
    """Return the span group `key` of `reference` or, if it has none, its entities."""
    return reference.spans[key] if key in reference.spans else get_all_entities(reference)


def get_missing_mask(reference: Doc, key: str) -> NDArray[np.bool_]:
    """Return the mask of unannotated tokens in `reference`. `key` names its span group."""
    if key in reference.spans or (get_all_entities(reference) and not reference.ents):
        return np.zeros(len(reference), dtype=bool)
    is_missing: NDArray[np.bool_] = reference.to_array(ENT_IOB) == IOB_MISSING
    return is_missing


def build_targets(
    example: Example, labels: list[str], key: str, words: NDArray[np.intp]
) -> Targets:
    """Return the tags of `labels` for the token indices `words` of `example.predicted`.

    Spans under `key` are matched by character offsets. One that ends inside a token has weight 0.
    """
    reference, predicted = example.reference, example.predicted
    starts = np.array([predicted[i].idx for i in words.tolist()], dtype=int)
    ends = starts + np.array([len(predicted[i]) for i in words.tolist()], dtype=int)
    if predicted.text != reference.text:  # they differ in white space, as with gold_preproc
        to_gold = example.alignment.x2y
        firsts, lasts = (
            [reference[int(to_gold[i][end])] for i in words.tolist()] for end in (0, -1)
        )
        starts = np.array([token.idx for token in firsts], dtype=int)
        ends = np.array([token.idx + len(token) for token in lasts], dtype=int)
    gold_starts = np.array([token.idx for token in reference], dtype=int)
    gold_tokens = gold_starts.searchsorted(starts, "right") - 1
    gold_weights = reference.user_data.get(WEIGHTS_KEY, ~get_missing_mask(reference, key)[:, None])
    tags = np.zeros((len(words), len(labels)), dtype=np.int64)
    weights = np.broadcast_to(gold_weights[gold_tokens], tags.shape).astype(np.float32)
    columns = {label: index for index, label in enumerate(labels)}
    for span in sorted(get_gold_spans(reference, key), key=len):  # outer spans win
        low, high = ends.searchsorted(span.start_char, "right"), starts.searchsorted(span.end_char)
        if (column := columns.get(span.label_)) is not None and low < high:
            tags[low:high, column], tags[low, column] = INSIDE, BEGIN
            weights[low:high, column] = (
                starts[low] >= span.start_char and ends[high - 1] <= span.end_char
            )
    return Targets(tags, weights)
