"""Merges an adapter into the base model of `open_ner` and `answerer`, and quantizes the result.

This runs in each process, so no pipeline stores the weights twice, and any adapter gains from it.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from thinc.api import NumpyOps

from ..artifacts.adapter import DOWN, UP
from ..artifacts.model_artifact import (
    FLOAT_GRAPH,
    FLOAT_WEIGHTS,
    INT8_GRAPH,
    INT8_WEIGHTS,
    serialize_weights,
    view_weights,
)
from ..artifacts.quantization import Weights
from ..backends.backend import ONNX_PACKING
from ..backends.onnx_backend import OnnxBackend
from ..batching.packed_batch import PackedBatch, WindowInput, pack_windows
from .calibration import CalibrationGraph, Floats
from .int8 import DYNAMIC_SCHEME, MAX_INT8_ERROR, Int8Graph
from .lora import LoraGraph, split_prefix

if TYPE_CHECKING:
    from ..prompts.base_model import BaseModel

# With a scale for each subword, the sample only has to show which columns are outliers.
_SAMPLE_PROMPT = "Which person or company; city; date?"
_SAMPLE_TEXT = (
    " Harbour Council approves new ferry line\n\nThe council of Port Alder voted 9-2 on Tuesday, "
    "4 March 2025, to buy three electric ferries from Nordlund Marine AB for $41.5 million. "
    '"We\'ve waited long enough," said Mayor Ingrid Osei, who was elected in 2019. Critics, '
    "including the Taxpayers' Union and Dr. Ravi Menon of Eastlake University, doubt that the "
    "lithium batteries will last. The first crossing to Vancouver is planned for next summer; "
    "tickets cost about 12% less than today. can i bring my dog? yes, and bikes are free!"
)
_MAX_SAMPLE_LENGTH = 160


class _LoraCalibrationGraph(CalibrationGraph, LoraGraph):
    """Measures the model with its adapter."""


class _MergedGraph(Int8Graph):
    """Adds the update in `lora_weights` to each matrix, one at a time to bound the memory."""

    lora_weights: Weights

    def get_matrix(self, layer: str) -> Floats:
        matrix, down = super().get_matrix(layer), self.lora_weights[layer + DOWN]
        if not len(down):
            return matrix
        # thinc's product runs on one thread, so its rounding is the same in every process.
        merged: Floats = NumpyOps().gemm(self.lora_weights[layer + UP], down)
        merged += matrix
        return merged


def build_int8_backend(
    base: "BaseModel", lora_weights: Weights, threads: int
) -> OnnxBackend | None:
    """Return `base` with `lora_weights` in int8, or None if that changes its vectors too much."""
    artifact, family, sample = base.artifact, base.family, _build_sample(base)
    config, float_content = family.parse_config(artifact.config_json), artifact.graph_weights[1]
    prefix, weights = split_prefix(view_weights(float_content))

    calibration = _LoraCalibrationGraph(weights)
    outputs = family.write_graph(calibration, config), calibration.add_reductions()
    graphs = {FLOAT_GRAPH: calibration.to_bytes(outputs, FLOAT_WEIGHTS, float_content, prefix)}
    # On one thread, so that the rounding of the statistics is the same with any `threads`.
    backend = OnnxBackend(replace(artifact, graphs=graphs), FLOAT_GRAPH, threads=1, prepack=False)
    ((expected, reductions),) = backend.compute_outputs(
        [replace(sample, lora_weights=lora_weights)]
    )

    statistics = calibration.compute_statistics([reductions])
    graph = _MergedGraph(weights, statistics, config.hidden_size, DYNAMIC_SCHEME)
    graph.lora_weights = lora_weights
    graph.declare_type_ids()
    output = family.write_graph(graph, config)
    content = serialize_weights(graph.weights)
    graphs = {INT8_GRAPH: graph.to_bytes([output], INT8_WEIGHTS, content)}
    del graph
    artifact = replace(artifact, float_weights=None, int8_weights=content, graphs=graphs)
    backend = OnnxBackend(artifact, INT8_GRAPH, threads)

    ((actual,),) = backend.compute_outputs([sample])
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return backend if np.median(errors) <= MAX_INT8_ERROR else None


def _build_sample(base: "BaseModel") -> PackedBatch:
    length = min(_MAX_SAMPLE_LENGTH, base.max_length) - base.template.special_count
    prompt = base.tokenizer.encode(_SAMPLE_PROMPT)[: length // 2]
    ids = np.array(base.tokenizer.encode(_SAMPLE_TEXT)[: length - len(prompt)], dtype=np.int64)
    indices = np.arange(len(ids))
    window = WindowInput(ids, np.zeros((len(ids), 2), np.int64), indices, indices, prompt)
    return next(pack_windows([window], base.template, base.max_length, ONNX_PACKING))
