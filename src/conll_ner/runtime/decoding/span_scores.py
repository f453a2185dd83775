"""Decodes the label scores of candidate spans."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..batching.doc_batch import DocBatch
from ..tokenization.layout import SpanBoundary
from .decoder import DecodedSpans
from .softmax import compute_softmax
from .span_selection import select_max_weight_spans
from .tag_scheme import OUTSIDE, TagScheme

NO_ENTITY = 0  # the first column of the scores


class SpanScores(NamedTuple):
    """All candidates in training, and the likely ones at inference. Sorted by start, then end."""

    starts: NDArray[np.intp]  # token indices of the batch
    ends: NDArray[np.intp]
    scores: NDArray[np.float32]  # (span_count, 1 + label_count)


def decode_span_scores(
    batch: DocBatch, candidates: SpanScores, boundary_limits: NDArray[np.int8], *, nested: bool
) -> DecodedSpans:
    """Return the `candidates` whose best label outscores no entity, within `boundary_limits`.

    Unless `nested`, they overlap neither each other nor the entities that `batch` has.
    """
    starts, ends, scores = candidates
    best, boundaries = scores.argmax(axis=1), batch.get_word_boundaries()
    (kept,) = (best != NO_ENTITY).nonzero()
    for boundary in (SpanBoundary.LAYOUT, SpanBoundary.HARD):
        crosses = overlaps_mask(boundaries == boundary, starts[kept] + 1, ends[kept])
        kept = kept[~crosses | (boundary < boundary_limits[best[kept] - 1])]
    if not nested:
        kept = kept[~overlaps_mask(batch.get_entity_mask(), starts[kept], ends[kept])]
        log_odds = scores[kept, best[kept]] - scores[kept, NO_ENTITY]
        kept = kept[select_max_weight_spans(starts[kept], ends[kept], log_odds)]
    probabilities = compute_softmax(scores[kept].astype(np.float64)).max(axis=1)
    return DecodedSpans(starts[kept], ends[kept], best[kept] - 1, lambda: probabilities)


def compute_tag_probabilities(
    candidates: SpanScores, scheme: TagScheme, token_count: int
) -> NDArray[np.float32]:
    """Add up the probabilities of `candidates` as tags of `scheme`: (token_count, tag_count)."""
    starts, ends, scores = candidates
    label_probabilities = compute_softmax(scores)[:, NO_ENTITY + 1 :]
    table = np.zeros((token_count, len(scheme.tags)), dtype=np.float32)
    for length in set((ends - starts).tolist()):
        bucket = ends - starts == length
        for label, probabilities in zip(scheme.labels, label_probabilities[bucket].T, strict=True):
            tags = scheme.encode([(0, length, label)], length)
            table[starts[bucket, None] + np.arange(length), tags] += probabilities[:, None]
    table[:, OUTSIDE] = (1 - table.sum(axis=1)).clip(0)
    table /= table.sum(axis=1, keepdims=True)
    return table


def overlaps_mask(
    mask: NDArray[np.bool_], starts: NDArray[np.intp], ends: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Return whether `mask` is true anywhere in each range `starts[i]:ends[i]`."""
    counts = np.append(0, mask.cumsum())
    overlaps: NDArray[np.bool_] = counts[ends] > counts[starts]
    return overlaps
