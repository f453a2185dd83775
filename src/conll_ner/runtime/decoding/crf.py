"""The forward-backward algorithm of a linear-chain CRF, and its loss."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .marginals import compute_potentials
from .tag_scheme import OUTSIDE
from .viterbi import bucket_by_length


class CrfStatistics(NamedTuple):
    """The log-partition function and its gradients."""

    log_partition: float
    marginals: NDArray[np.float64]  # (row_count, tag_count)
    transition_counts: NDArray[np.float64]  # expected, shape (previous tag, next tag)


def run_forward_backward(
    scores: NDArray[np.floating], transitions: NDArray[np.float64], boundaries: NDArray[np.intp]
) -> CrfStatistics:
    """Sum over all paths through `scores`, shape (row_count, tag_count). Minus infinity forbids.

    The rows in `boundaries`, which include the first and the last, have the tag `O` and no score.
    The segments between them are therefore independent.
    """
    scores = scores.astype(np.float64)
    scores[boundaries], scores[boundaries, OUTSIDE] = -np.inf, 0
    potentials, transition_potentials = compute_potentials(scores), np.exp(transitions)
    log_partition, counts = float(scores.max(axis=1).sum()), np.zeros_like(transitions)
    marginals, lengths = potentials.copy(), np.diff(boundaries)
    for bucket in bucket_by_length(lengths):
        steps = np.arange(lengths[bucket].max() + 1)[:, None]
        # A shorter segment is padded with its last boundary row.
        rows = boundaries[:-1][bucket] + np.minimum(steps, lengths[bucket])
        mask = (steps <= lengths[bucket])[1:]
        forward, backward, normalizers = _pass_messages(potentials[rows], transition_potentials)
        log_partition += float(np.log(normalizers[1:][mask]).sum())
        marginals[rows[1:][mask]] = (forward * backward)[1:][mask]
        incoming = (backward * potentials[rows] / normalizers)[1:][mask]
        counts += forward[:-1][mask].T @ incoming * transition_potentials
    return CrfStatistics(log_partition, marginals, counts)


def compute_crf_loss(
    scores: NDArray[np.floating],
    transitions: NDArray[np.float64],
    boundaries: NDArray[np.intp],
    targets: NDArray[np.floating],
) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    """Return the negative log-likelihood, and its gradients for `scores` and `transitions`.

    `targets` weights each tag of each row: 1 for the gold tag, or for all tags if that is unknown.
    """
    with np.errstate(divide="ignore"):
        total = run_forward_backward(scores, transitions, boundaries)
        gold = run_forward_backward(scores + np.log(targets), transitions, boundaries)
    loss = total.log_partition - gold.log_partition
    return loss, total.marginals - gold.marginals, total.transition_counts - gold.transition_counts


def _pass_messages(
    potentials: NDArray[np.float64], transitions: NDArray[np.float64]
) -> tuple[NDArray[np.float64], ...]:
    """`potentials` is (steps, segments, tags). Both messages are scaled by the forward sums."""
    forward, backward = potentials.copy(), np.ones_like(potentials)
    normalizers = np.ones((*potentials.shape[:2], 1))
    for step in range(1, len(potentials)):
        forward[step] *= forward[step - 1] @ transitions
        normalizers[step] = forward[step].sum(axis=1, keepdims=True)
        forward[step] /= normalizers[step]
    for step in range(len(potentials) - 1, 0, -1):
        backward[step - 1] = (backward[step] * potentials[step] / normalizers[step]) @ transitions.T
    return forward, backward, normalizers
