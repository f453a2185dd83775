"""Estimates how uncertain a pipeline is about each word of a text."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ..runtime.batching.doc_batch import DocBatch
from ..runtime.components.protocols import TagPredictor
from ..runtime.decoding.tag_scheme import OUTSIDE

MIN_UNCERTAINTY = 0.01  # lower values are not stored


class Uncertainty(NamedTuple):
    """Of one text. It does not refer to the Doc, which a memory zone invalidates."""

    by_word: dict[str, float]  # by lowercase form: the maximum of its occurrences
    word_count: int


def estimate_from_tags(
    pipe: TagPredictor, docs: Sequence[Doc], labels: Collection[str] | None = None
) -> list[Uncertainty]:
    """Return the uncertainty of `pipe` about each of `docs`, which its encoder has processed.

    A word's uncertainty is 1 minus the margin between the probabilities of its two most likely
    tags. If `labels` is given, the tags of other labels count as `O`.
    """
    batch, probabilities = DocBatch(docs), pipe.predict_tag_probabilities(docs)
    is_counted = np.array([labels is None or tag[2:] in labels for tag in pipe.tags])
    is_counted[OUTSIDE] = False
    inside = probabilities[:, is_counted]
    # The zeros are the second tag where no label is counted.
    table = np.column_stack([inside, 1 - inside.sum(axis=1), np.zeros_like(probabilities[:, 0])])
    second, best = np.partition(table, -2, axis=1)[:, -2:].T
    values = 1 - (best - second)
    values[batch.get_entity_mask()] = 0  # an earlier pipe, such as a ruler, has decided these
    return _group_by_word(batch, values)


def estimate_from_scores(doc: Doc, spans: Iterable[tuple[int, int, float]]) -> Uncertainty:
    """Return the uncertainty about `doc`, from the character offsets and scores of its `spans`."""
    values = np.zeros(len(doc), dtype=np.float32)
    for start, end, score in spans:
        if span := doc.char_span(start, end):
            tokens = slice(span.start, span.end)
            values[tokens] = np.maximum(values[tokens], 2 * min(score, 1 - score))
    return _group_by_word(DocBatch([doc]), values)[0]


def _group_by_word(batch: DocBatch, values: NDArray[np.float32]) -> list[Uncertainty]:
    uncertainties = []
    columns = map(batch.split_by_doc, (values, ~batch.is_blank))
    for doc, doc_values, is_word in zip(batch.docs, *columns, strict=True):
        by_word: dict[str, float] = {}
        for index in np.flatnonzero(is_word & (doc_values >= MIN_UNCERTAINTY)).tolist():
            word = doc[index].text.lower()
            by_word[word] = max(by_word.get(word, 0), float(doc_values[index]))
        uncertainties.append(Uncertainty(by_word, int(is_word.sum())))
    return uncertainties
