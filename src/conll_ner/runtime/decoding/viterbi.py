"""Viterbi decoding: the highest-scoring tag sequence under a transition matrix."""

import numpy as np
from numpy.typing import NDArray

_INITIAL_RADIUS = 3  # in tokens, of the block around a penalized transition
_MAX_PADDING_FACTOR = 4


def find_best_path(
    scores: NDArray[np.floating], transitions: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Return the path with the highest total through `scores`, shape (token_count, tag_count).

    Minus infinity forbids a tag, or a (previous, next) pair in `transitions`. A path must exist.

    If no transition is positive, ignoring the one between two blocks of tokens can only raise the
    best total. So if the blocks' best paths join without a penalty, they form the best path. The
    search starts with blocks of one token (an argmax), and merges those around each penalized
    transition within a doubling radius. It is exact, and takes a trained model few array steps.
    """
    if has_learned_scores(transitions):
        scores, transitions = _normalize_transitions(scores, transitions)
    path: NDArray[np.intp] = scores.argmax(axis=1)
    edges, radius = np.arange(len(path) + 1), _INITIAL_RADIUS
    while (penalized := (inner := edges[1:-1])[transitions[path[inner - 1], path[inner]] < 0]).size:
        centers = np.concatenate([[-radius], penalized, [len(path) + radius]])
        following = centers.searchsorted(edges)
        is_kept = np.minimum(edges - centers[following - 1], centers[following] - edges) >= radius
        is_kept[[0, -1]] = True
        edges, radius = edges[is_kept], radius * 2
        blocks = np.unique(edges.searchsorted(penalized))
        starts, lengths = edges[blocks - 1], edges[blocks] - edges[blocks - 1]
        for bucket in bucket_by_length(lengths):
            steps = np.arange(lengths[bucket].max())
            tokens, mask = starts[bucket, None] + steps, steps < lengths[bucket, None]
            padded = np.zeros((*tokens.shape, len(transitions)))  # (blocks, steps, tags)
            padded[mask] = scores[tokens[mask]]
            path[tokens[mask]] = _decode_blocks(padded, transitions, lengths[bucket])[mask]
    return path


def bucket_by_length(lengths: NDArray[np.intp]) -> list[NDArray[np.bool_]]:
    """Return masks of similar `lengths`, which can be padded to one length at a bounded cost."""
    bucket_ids = (np.log(lengths) / np.log(_MAX_PADDING_FACTOR)).astype(int)
    return [bucket_ids == bucket_id for bucket_id in set(bucket_ids.tolist())]


def has_learned_scores(transitions: NDArray[np.float64]) -> bool:
    """Return whether `transitions` has values other than 0 and minus infinity."""
    return bool(transitions[np.isfinite(transitions)].any())


def _normalize_transitions(
    scores: NDArray[np.floating], transitions: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Make all transitions at most 0, and those from tag 0 zero. Each path keeps its total."""
    incoming = np.nan_to_num(transitions[0], neginf=0)
    residual = transitions - incoming
    outgoing = np.nan_to_num(residual.max(axis=1), neginf=0)
    shifted_scores = scores.astype(np.float64)
    shifted_scores[1:] += incoming
    shifted_scores[:-1] += outgoing
    return shifted_scores, residual - outgoing[:, None]


def _decode_blocks(
    scores: NDArray[np.float64], transitions: NDArray[np.float64], lengths: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Run Viterbi on all blocks at once: (blocks, steps, tags) to (blocks, steps)."""
    penalties = np.ascontiguousarray(transitions.T)  # (next, previous)
    totals = scores.copy()
    for step in range(1, scores.shape[1]):
        totals[:, step] += (totals[:, step - 1, None, :] + penalties).max(axis=2)
    path = np.empty(scores.shape[:2], dtype=np.intp)
    path[:, -1] = totals[:, -1].argmax(axis=1)
    for step in range(scores.shape[1] - 2, -1, -1):
        outgoing = np.where(lengths[:, None] > step + 1, penalties[path[:, step + 1]], 0)
        path[:, step] = (totals[:, step] + outgoing).argmax(axis=1)
    return path
