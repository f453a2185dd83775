"""The storage format of a weight matrix in int8.

A matrix `NAME` of shape (inputs, outputs) is `NAME:int8 * NAME:inputs[:, None] * NAME:outputs`.
A linear layer's matrix, which torch holds transposed, is stored under `NAME.T`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]

CODES, INPUT_SCALES, OUTPUT_SCALES, TRANSPOSED = ":int8", ":inputs", ":outputs", ".T"
MAX_CODE = 127
MIN_SCALE = 1e-12


def quantize_rows(matrix: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """Return the int8 codes of `matrix`, and a scale for each row."""
    return _round_rows(matrix, _compute_max_magnitudes(matrix))


def quantize_linear(matrix: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """Like `quantize_rows`, but the codes of columns `2i` and `2i + 1` sum to at most 128.

    A CPU without VNNI adds each such pair of products with uint8 inputs in int16, which saturates
    beyond 255 * 128. With this bound its fastest kernel is exact, so all CPUs get the same sums.
    """
    pair_sums = _compute_max_magnitudes(matrix[:, :-1:2] + matrix[:, 1::2])
    return _round_rows(matrix, np.maximum(_compute_max_magnitudes(matrix), pair_sums))


def dequantize_weights(weights: Weights) -> dict[str, NDArray[np.float32]]:
    """Return `weights` in float32 under torch's names, without the tensors that only ONNX uses."""
    result = {name: array for name, array in weights.items() if ":" not in name}
    for name in (name.removesuffix(CODES) for name in weights if name.endswith(CODES)):
        matrix = weights[name + CODES] * weights[name + INPUT_SCALES][:, None]
        matrix = matrix * weights[name + OUTPUT_SCALES]
        is_transposed = name.endswith(TRANSPOSED)
        result[name.removesuffix(TRANSPOSED)] = matrix.T.copy() if is_transposed else matrix
    return result


def _compute_max_magnitudes(matrix: NDArray[Any]) -> Any:
    return np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0))


def _round_rows(matrix: NDArray[Any], limits: Any) -> tuple[NDArray[np.int8], NDArray[Any]]:
    scales = (limits / MAX_CODE).clip(MIN_SCALE)
    scaled = matrix / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales
