"""Quantizes an encoder's weights to int8, and builds the graphs that use them.

Plain int8 costs RoBERTa about 0.3 F1, because a few columns and a few subwords are outliers. So
each column of a layer's input is centered and smoothed, and the weights absorb the difference
(SmoothQuant, Xiao et al. 2023). An input's scale is either a constant or computed for each
subword, which keeps the result independent of the batch.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..artifacts.quantization import (
    CODES,
    INPUT_SCALES,
    MAX_CODE,
    MIN_SCALE,
    OUTPUT_SCALES,
    TRANSPOSED,
    Weights,
    quantize_linear,
    quantize_rows,
)
from .calibration import Floats, InputStatistics
from .onnx_graph import OnnxGraph

MAX_INT8_ERROR = 0.1  # the relative L2 distance of a usable model's vectors from float32's

_MIN_FRACTION_OF_MEDIAN = 0.25  # a column that is small in the sample may be large in other text
_MIN_QUANTIZED_ROWS = 128  # smaller tables, such as the shape embeddings, stay in float32
_STATIC_HEADROOM = 1.2  # the range of a constant scale, as a multiple of the sample's
_SIGNED_ZERO_POINT, _GELU_ZERO_POINT = 128, 32  # a GELU is never far below zero
_MIN_GELU = -0.171
_MEAN, _OFFSET = ":mean", ":offset"


class Precision(Enum):
    """How a linear layer computes, from the fastest to the most accurate."""

    STATIC = auto()  # int8, with a constant scale of the input
    DYNAMIC = auto()  # int8, with a scale for each subword
    FLOAT = auto()  # float32, for which ONNX Runtime dequantizes the weights at load


# The exponent 1 would give all columns the same range, and move all outliers into the weights.
_SMOOTHING_EXPONENTS = {Precision.STATIC: 0.75, Precision.DYNAMIC: 0.5}


class Scheme(NamedTuple):
    """The precision of the linear layers by their input."""

    normalized: Precision  # a normalization's output, the only input whose range is bounded
    context: Precision  # any other input of the hidden size, such as the attention's output
    activation: Precision


STATIC_SCHEME = Scheme(Precision.STATIC, Precision.DYNAMIC, Precision.DYNAMIC)
DYNAMIC_SCHEME = Scheme(Precision.DYNAMIC, Precision.DYNAMIC, Precision.DYNAMIC)
PARTIAL_SCHEME = Scheme(Precision.DYNAMIC, Precision.DYNAMIC, Precision.FLOAT)


class Int8Graph(OnnxGraph):
    """Quantizes each of `float_weights` as a layer uses it, and collects the result in `weights`.

    `width` is the model's hidden size. With `dequantize`, the weights are those of `scheme`, but
    all layers compute in float32.
    """

    weights: dict[str, Any]

    def __init__(
        self,
        float_weights: Weights,
        statistics: Mapping[str, InputStatistics],
        width: int,
        scheme: Scheme,
        *,
        dequantize: bool = False,
    ) -> None:
        super().__init__(dict(float_weights))
        self._float_weights, self._statistics = float_weights, statistics
        self._width, self._scheme, self._dequantize = width, scheme, dequantize
        self._normalized: set[str] = set()

    def get_matrix(self, layer: str) -> Floats:
        """Return the float32 weight of the linear `layer`, shape (outputs, inputs)."""
        return self._float_weights[f"{layer}.weight"]

    def add_lookup(self, table: str, indices: str) -> str:
        matrix, op = self._float_weights[table], self.add_op
        if len(matrix) < _MIN_QUANTIZED_ROWS:
            return super().add_lookup(table, indices)
        column_scales = _clip_small_values(_compute_column_rms(matrix))
        codes, row_scales = quantize_rows(matrix / column_scales)
        self._store_matrix(table, table, codes, row_scales, column_scales)
        rows = self.add_cast(super().add_lookup(table + CODES, indices), np.float32)
        scales = super().add_lookup(table + INPUT_SCALES, indices)
        rows = op("Mul", rows, op("Unsqueeze", scales, self.add_constant([1])))
        return op("Mul", rows, self.add_weight(table + OUTPUT_SCALES))

    def add_layer_norm(self, rows: str, layer: str, epsilon: float) -> str:
        self._normalized.add(output := super().add_layer_norm(rows, layer, epsilon))
        return output

    def add_gelu(self, rows: str) -> str:
        if self._dequantize or self._scheme.activation == Precision.FLOAT:
            return super().add_gelu(rows)
        # The tanh approximation takes half the time. Its error, 0.0005, is far below int8's.
        return self.add_op("com.microsoft.FastGelu", rows)

    def add_linear(self, rows: str, *layers: str, after_gelu: bool = False) -> list[str]:
        op, weight = self.add_op, self.add_weight
        is_hidden = len(self._statistics[layers[0]].mean) == self._width and not after_gelu
        precision = self._scheme.context if is_hidden else self._scheme.activation
        precision = self._scheme.normalized if rows in self._normalized else precision
        statistics, matrices = self._statistics[layers[0]], {x: self.get_matrix(x) for x in layers}
        # Smoothing a GELU's output would take a pass over the widest tensor, and gains little.
        smoothing: Floats = np.ones_like(statistics.mean)
        if not after_gelu:
            exponent = _SMOOTHING_EXPONENTS[precision] if is_hidden else None
            smoothing = _compute_smoothing(statistics, [*matrices.values()], exponent)
        names = self._quantize_layers(matrices, smoothing, statistics.mean, is_centered=is_hidden)
        if self._dequantize or precision == Precision.FLOAT:
            return [self._add_float_linear(rows, *pair) for pair in zip(layers, names, strict=True)]
        if is_hidden:
            rows = op("Sub", rows, weight(names[0] + _MEAN))
        if not after_gelu:
            rows = op("Mul", rows, weight(names[0] + INPUT_SCALES))
        zero = self.add_constant(np.uint8(_GELU_ZERO_POINT if after_gelu else _SIGNED_ZERO_POINT))
        one = self.add_constant(np.float32(1))

        def add_product(codes: str, name: str, *bias: str) -> str:
            inputs = codes, weight(name + CODES), one, weight(name + OUTPUT_SCALES), zero
            return op("com.microsoft.MatMulIntegerToFloat", *inputs, *bias)

        if precision == Precision.STATIC:
            codes = op("QuantizeLinear", rows, one, zero)
            return [add_product(codes, name, "", weight(name + _OFFSET)) for name in names]
        scales = self._add_row_scales(rows, after_gelu)
        codes = op("QuantizeLinear", rows, scales, op("Expand", zero, op("Shape", scales)), axis=0)
        scales = op("Unsqueeze", scales, self.add_constant([1]))
        results = []
        for name in names:
            product = op("Mul", add_product(codes, name), scales)
            has_offset = self.weights[name + _OFFSET].any()
            results.append(op("Add", product, weight(name + _OFFSET)) if has_offset else product)
        return results

    def _add_row_scales(self, rows: str, after_gelu: bool) -> str:
        """Add the least scale with which each of `rows` fits uint8."""
        op, constant = self.add_op, self.add_constant

        def add_limit(reduction: str, code: int) -> str:
            extremes = op(reduction, rows, constant([1]), keepdims=0)
            return op("Mul", extremes, constant(np.float32(1 / code)))

        if after_gelu:
            low = constant(np.float32(-_MIN_GELU / _GELU_ZERO_POINT))
            return op("Max", add_limit("ReduceMax", 255 - _GELU_ZERO_POINT), low)
        high = add_limit("ReduceMax", 255 - _SIGNED_ZERO_POINT)
        low = add_limit("ReduceMin", -_SIGNED_ZERO_POINT)
        return op("Max", high, low, constant(np.float32(MIN_SCALE)))

    def _quantize_layers(
        self, matrices: dict[str, Floats], smoothing: Floats, mean: Floats, *, is_centered: bool
    ) -> list[str]:
        """Return the stored name of each layer in `matrices`, which all have the same input."""
        names = [f"{layer}.weight{TRANSPOSED}" for layer in matrices]
        for (layer, matrix), name in zip(matrices.items(), names, strict=True):
            codes, scales = quantize_linear(matrix / smoothing)
            self._store_matrix(f"{layer}.weight", name, codes.T, smoothing, scales)
            bias = self._float_weights.get(f"{layer}.bias", np.zeros_like(scales))
            # Unlike BLAS, `einsum` rounds the same way with any number of threads.
            mean_output = bias + np.einsum("oi,i->o", matrix, mean)
            if f"{layer}.bias" in self.weights:  # absorbs the mean rounding error
                bias = mean_output - np.einsum("oi,i->o", codes, mean * smoothing) * scales
                self.weights[f"{layer}.bias"] = bias
            self.weights[name + _OFFSET] = mean_output if is_centered else bias
        if is_centered:
            self.weights[names[0] + _MEAN] = mean
        return names

    def _store_matrix(self, float_name: str, name: str, *arrays: NDArray[Any]) -> None:
        del self.weights[float_name]
        for suffix, array in zip((CODES, INPUT_SCALES, OUTPUT_SCALES), arrays, strict=True):
            self.weights[name + suffix] = np.ascontiguousarray(array)

    def _add_float_linear(self, rows: str, layer: str, name: str) -> str:
        op, weight = self.add_op, self.add_weight
        matrix = self.add_cast(weight(name + CODES), np.float32)
        # Scaling the matrix instead would take two more copies of it at load.
        rows = op("MatMul", op("Mul", rows, weight(name + INPUT_SCALES)), matrix)
        rows = op("Mul", rows, weight(name + OUTPUT_SCALES))
        return op("Add", rows, weight(f"{layer}.bias")) if f"{layer}.bias" in self.weights else rows


def _compute_smoothing(
    statistics: InputStatistics, matrices: list[Floats], exponent: float | None
) -> Floats:
    """Return a factor for each input column of `matrices`.

    With an `exponent`, the input is centered, and then fits int8 without a further scale.
    """
    weight_rms = _clip_small_values(_compute_column_rms(*matrices))
    if exponent is None:
        return np.sqrt(weight_rms / _clip_small_values(np.sqrt(statistics.mean_square)))
    ranges = _clip_small_values(statistics.max_deviation)
    factors: Floats = weight_rms ** (1 - exponent) / ranges**exponent
    return factors * (MAX_CODE / _STATIC_HEADROOM / float((factors * ranges).max()))


def _compute_column_rms(*matrices: Floats) -> Any:
    squares = sum(np.einsum("oi,oi->i", matrix, matrix) for matrix in matrices)
    return np.sqrt(squares / sum(map(len, matrices)))


def _clip_small_values(values: Floats) -> Floats:
    return values.clip(max(_MIN_FRACTION_OF_MEDIAN * float(np.median(values)), MIN_SCALE))
