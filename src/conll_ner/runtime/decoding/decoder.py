"""Decodes the tag scores of a whole batch into spans and marginals."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..batching.doc_batch import DocBatch
from ..tokenization.layout import SpanBoundary
from .crf import compute_crf_loss, run_forward_backward
from .marginals import compute_span_marginals
from .tag_scheme import OUTSIDE, TagScheme
from .viterbi import find_best_path

Scores = NDArray[np.float32]  # (token_count, tag_count)

_MIN_TARGET = 1e-15  # gold tags on no valid path, as around a blank line, still give a gradient


class DecodedSpans(NamedTuple):
    """The predicted spans of a batch, in order, by token indices of the batch."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    label_ids: NDArray[np.intp]
    compute_probabilities: Callable[[], NDArray[np.float64]]


@dataclass(frozen=True)
class Decoder:
    """Each method takes a `batch` and its tag `scores`.

    Blank tokens get no tag: a span may contain a line break, but not start or end with one.
    """

    scheme: TagScheme
    transitions: NDArray[np.float64]  # those of `scheme`, plus those that a CRF has learned
    multiline_labels: Collection[str] = ()

    def decode(
        self, batch: DocBatch, scores: Scores, excluded: NDArray[np.bool_] | bool = False
    ) -> DecodedSpans:
        """Return the spans of the best tag sequence that leaves the `excluded` tokens outside."""
        scheme, lattice = self.scheme, _Lattice(batch, scores, excluded)
        boundaries = np.zeros(len(lattice.scores), dtype=np.int8)
        boundaries[lattice.rows] = batch.get_word_boundaries()[lattice.tokens]
        is_split, penalties = _build_boundary_tables(scheme, frozenset(self.multiline_labels))
        (boundary_rows,) = boundaries.nonzero()
        lattice.scores[boundary_rows] += penalties[boundaries[boundary_rows]]
        path = find_best_path(lattice.scores, self.transitions)
        is_path_split = is_split[boundaries, path]
        starts, ends = scheme.find_spans(path, is_path_split)

        def compute_probabilities() -> NDArray[np.float64]:
            masks = None
            if not scheme.is_self_delimiting:  # then neither neighbor may extend the span
                before = scheme.continues_span.T[path[starts]] & ~is_path_split[starts, None]
                after = scheme.continues_span[path[ends - 1]] & ~is_split[boundaries[ends]]
                masks = ~np.stack([before, after])
            return compute_span_marginals(
                lattice.scores, self.transitions, path, starts, ends, masks
            )

        first, last = (lattice.tokens[lattice.rows.searchsorted(x)] for x in (starts, ends - 1))
        return DecodedSpans(first, last + 1, scheme.label_ids[path[starts]], compute_probabilities)

    def compute_marginals(self, batch: DocBatch, scores: Scores) -> Scores:
        """Return the probability of each tag of each token, over all valid tag sequences."""
        lattice, marginals = _Lattice(batch, scores), np.zeros_like(scores)
        statistics = run_forward_backward(lattice.scores, self.transitions, lattice.boundaries)
        marginals[:, OUTSIDE] = 1
        marginals[lattice.tokens] = statistics.marginals[lattice.rows]
        return marginals

    def compute_loss(
        self, batch: DocBatch, scores: Scores, targets: Scores
    ) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
        """Return the CRF loss, and its gradients for `scores` and the transitions.

        `targets` has the shape of `scores`. A row of zeros means that the tag is unknown.
        """
        lattice, d_scores = _Lattice(batch, scores), np.zeros(scores.shape)
        weights, is_known = np.ones_like(lattice.scores), targets.any(axis=1)[lattice.tokens]
        weights[lattice.rows[is_known]] = targets[lattice.tokens[is_known]].clip(_MIN_TARGET)
        loss, d_rows, d_transitions = compute_crf_loss(
            lattice.scores, self.transitions, lattice.boundaries, weights
        )
        d_scores[lattice.tokens] = d_rows[lattice.rows]
        return loss, d_scores, d_transitions


def get_boundary_limits(
    labels: Collection[str], multiline_labels: Collection[str]
) -> NDArray[np.int8]:
    """Return, for each of `labels`, the lowest `SpanBoundary` that its spans cannot cross."""
    limits = [SpanBoundary.HARD if x in multiline_labels else SpanBoundary.LAYOUT for x in labels]
    return np.array(limits, dtype=np.int8)


@lru_cache(maxsize=32)
def _build_boundary_tables(
    scheme: TagScheme, multiline_labels: frozenset[str]
) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """By `SpanBoundary` and tag: whether the tag cannot continue a span, and its added score."""
    limits = get_boundary_limits(scheme.labels, multiline_labels)[scheme.label_ids]
    is_split = np.arange(SpanBoundary.HARD + 1)[:, None] >= limits
    return is_split, np.where(is_split & ~scheme.may_start, -np.inf, 0).astype(np.float32)


class _Lattice:
    """The scores of a batch as one sequence, in which row `rows[i]` is the word `tokens[i]`.

    The other rows allow only `O`: those around each Doc, and the tokens that no span contains.
    """

    def __init__(self, batch: DocBatch, scores: Scores, excluded: NDArray[np.bool_] | bool = False):
        is_outside = excluded | batch.is_hard_boundary
        (self.tokens,) = (~(is_outside | batch.is_blank)).nonzero()
        (separators,) = is_outside.nonzero()
        (separators := np.concatenate([separators, batch.offsets])).sort()
        self.rows = np.arange(len(self.tokens)) + separators.searchsorted(self.tokens, "right")
        row_count = len(self.tokens) + len(separators)
        self.scores = np.full((row_count, scores.shape[1]), -np.inf, dtype=np.float32)
        self.scores[:, OUTSIDE] = 0
        self.scores[self.rows] = scores[self.tokens]

    @property
    def boundaries(self) -> NDArray[np.intp]:
        return np.delete(np.arange(len(self.scores)), self.rows)
