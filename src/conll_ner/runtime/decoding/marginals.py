"""The marginal probability of a span: the mass of the valid tag sequences that contain it."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .viterbi import has_learned_scores

# A tag's influence ends at the next token that has a confident tag, as most do. Learned
# transitions carry it further, so they get three times this context.
CONTEXT_TOKENS = 4
MAX_BLOCK_TOKENS = 2**12  # that are computed at once; more would leave the CPU's cache

_MIN_BUCKET_LENGTH = 16
_MIN_RELATIVE_SCORE = -50.0  # keeps a product of potentials from underflowing
_RESCALING_INTERVAL = 8  # in steps: a product of this many minimal potentials fits a float64
_MIN_NORMALIZER = 1e-300  # the padding after a shorter span may have no valid path


def compute_span_marginals(
    scores: NDArray[np.floating],
    transitions: NDArray[np.float64],
    path: NDArray[np.intp],
    starts: NDArray[np.intp],
    ends: NDArray[np.intp],
    neighbor_masks: NDArray[np.bool_] | None = None,
) -> NDArray[np.float64]:
    """Return the probability that the tokens `starts[i]:ends[i]` have their tags in `path`.

    `neighbor_masks`, shape (2, span_count, tag_count), also limits the tags of the tokens before
    and after each span. The forward algorithm runs over each span and its context, once
    unconstrained and once constrained, for all spans of similar length at once.
    """
    if not len(starts):
        return np.empty(0)
    marginals = np.empty(len(starts))
    transition_potentials = np.exp(transitions - transitions.max())
    context = CONTEXT_TOKENS * (3 if has_learned_scores(transitions) else 1)
    context_starts = np.maximum(starts - context, 0)
    lengths = np.minimum(ends + context, len(scores)) - context_starts
    # The exponent of the next power of two.
    exponents = np.frexp(np.maximum(lengths, _MIN_BUCKET_LENGTH) - 1)[1]
    for exponent in set(exponents.tolist()):
        (bucket,) = (exponents == exponent).nonzero()
        block_size = max(1, MAX_BLOCK_TOKENS >> exponent)
        for spans in (bucket[i : i + block_size] for i in range(0, len(bucket), block_size)):
            first, block_lengths = context_starts[spans], lengths[spans]
            tokens = np.arange(block_lengths.max())[:, None] + first
            is_context = (tokens < starts[spans]) | (tokens >= ends[spans])  # (steps, spans)
            tokens = np.minimum(tokens, len(scores) - 1)
            mask = is_context[..., None] | (path[tokens, None] == np.arange(len(transitions)))
            if neighbor_masks is not None:
                steps = np.stack([starts[spans] - 1, ends[spans]]) - first
                mask[steps, np.arange(len(spans))] = neighbor_masks[:, spans]
            both = compute_potentials(scores[tokens].astype(np.float64))[:, None].repeat(2, axis=1)
            both[:, 1] *= mask
            marginals[spans] = _compute_mass_ratio(both, block_lengths, transition_potentials)
    return marginals


def compute_potentials(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the exponential of `scores`, relative to each token's highest score."""
    relative = np.maximum(scores - scores.max(axis=-1, keepdims=True), _MIN_RELATIVE_SCORE)
    potentials: NDArray[np.float64] = np.exp(relative) * np.isfinite(scores)
    return potentials


def _compute_mass_ratio(
    forward: NDArray[np.float64], lengths: NDArray[np.intp], transitions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Overwrites `forward`, the potentials: (steps, unconstrained and constrained, spans, tags)."""
    rows = forward.reshape(len(forward), -1, len(transitions))  # a view, for plain matrix products
    for step, (previous, current) in enumerate(pairwise(rows), 1):
        current *= previous.dot(transitions)
        if step % _RESCALING_INTERVAL == 0:
            forward[step] /= np.maximum(forward[step, 0].sum(axis=1)[:, None], _MIN_NORMALIZER)
    unconstrained, constrained = forward[lengths - 1, :, np.arange(len(lengths))].sum(axis=2).T
    ratio: NDArray[np.float64] = constrained / unconstrained
    return ratio
