"""Softmax and its loss, for rows of scores that are decoded independently."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from thinc.api import NumpyOps


def compute_softmax(scores: Any) -> NDArray[Any]:
    """Return the softmax of each row of `scores`, which may have no rows."""
    probabilities: NDArray[Any] = NumpyOps().softmax(scores) if len(scores) else scores
    return probabilities


def compute_cross_entropy(
    scores: NDArray[np.float32], targets: NDArray[np.float32], scale: float
) -> tuple[float, NDArray[np.float32]]:
    """Return the loss and its gradient, times `scale`. A row of zeros in `targets` is ignored."""
    probabilities = compute_softmax(scores)
    loss = -(targets * np.log(probabilities.clip(1e-12))).sum()
    gradient = (probabilities - targets) * targets.any(axis=1, keepdims=True) * np.float32(scale)
    return float(loss) * scale, gradient
