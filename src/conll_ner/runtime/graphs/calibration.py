"""Measures the input of each linear layer on sample text, from which int8 takes its scales."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..artifacts.model_artifact import FLOAT_GRAPH, ModelArtifact
from ..artifacts.quantization import Weights
from ..backends.onnx_backend import OnnxBackend
from ..batching.packed_batch import PackedBatch
from ..families.registry import get_family
from .onnx_graph import OnnxGraph

Floats = NDArray[np.floating[Any]]

_REDUCTIONS = ("ReduceSum", "ReduceSumSquare", "ReduceMin", "ReduceMax")


class InputStatistics(NamedTuple):
    """The distribution of each column of a linear layer's input."""

    mean: Floats
    mean_square: Floats
    max_deviation: Floats  # from the mean


def measure_inputs(
    artifact: ModelArtifact, config: Any, weights: Weights, sample: Sequence[PackedBatch]
) -> dict[str, InputStatistics]:
    """Run `sample` through `artifact`, and return the statistics of each linear layer's input.

    `config` and `weights` are those of `artifact`, which has no int8 weights.
    """
    graph = CalibrationGraph(weights)
    get_family(artifact.config_json).write_graph(graph, config)
    content = graph.to_bytes([graph.add_reductions()], *artifact.graph_weights)
    backend = OnnxBackend(replace(artifact, graphs={FLOAT_GRAPH: content}), FLOAT_GRAPH, threads=0)
    return graph.compute_statistics(output for (output,) in backend.compute_outputs(sample))


class CalibrationGraph(OnnxGraph):
    """A float32 graph that also reduces the input of each linear layer over its rows."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._reductions: list[str] = []
        self._widths: dict[str, int] = {}

    def add_linear(self, rows: str, *layers: str, after_gelu: bool = False) -> list[str]:
        op, axis = self.add_op, self.add_constant([0])
        reduced = [op(reduction, rows, axis) for reduction in _REDUCTIONS]
        row_count = self.add_cast(op("Shape", rows, end=1), np.float32)
        counts = op("Expand", row_count, op("Shape", reduced[0]))
        self._reductions.append(op("Concat", counts, *reduced, axis=0))
        self._widths[layers[0]] = self.weights[f"{layers[0]}.weight"].shape[1]
        return super().add_linear(rows, *layers)

    def add_reductions(self) -> str:
        """Add the output of one batch, shape (5, the sum of all input widths)."""
        return self.add_op("Concat", *self._reductions, axis=1)

    def compute_statistics(self, outputs: Iterable[Floats]) -> dict[str, InputStatistics]:
        """Combine the `outputs` of all batches. Layers that share an input have the first's key."""
        counts, sums, squares, lows, highs = np.stack(list(outputs), axis=1)
        mean, mean_square = (total.sum(axis=0) / counts.sum(axis=0) for total in (sums, squares))
        max_deviation = np.maximum(highs - mean, mean - lows).max(axis=0)
        offsets = np.cumsum([*self._widths.values()])[:-1]
        tables = np.split(np.stack([mean, mean_square, max_deviation]), offsets, axis=1)
        return {
            layer: InputStatistics(*table)
            for layer, table in zip(self._widths, tables, strict=True)
        }
