"""ModernBERT: pre-norm layers, rotary positions, sliding-window attention and gated GELU."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .family import ModelFamily
from .graph_builder import GraphBuilder


class ModernBertFamily(ModelFamily):
    """Follows transformers' `ModernBertModel`, against which every export is checked."""

    model_types = ("modernbert",)
    has_graph = True
    has_linear_answer_head = False

    def matches(self, config: Mapping[str, Any]) -> bool:
        """Return whether `config` has this `model_type`, and only settings that the graph has."""
        ropes = (config.get("rope_parameters") or {}).values()
        return (
            super().matches(config)
            and config.get("hidden_activation") == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and all(rope["rope_type"] == "default" for rope in ropes)
        )

    def write_graph(self, graph: GraphBuilder, config: Any) -> str:
        """Add the embeddings and the layers that `config` describes to `graph`."""
        op, linear, columns = graph.add_op, graph.add_linear, graph.select_columns
        width, inner_width, epsilon = config.hidden_size, config.intermediate_size, config.norm_eps
        rows = graph.add_input_embeddings("embeddings.tok_embeddings.weight")
        rows = graph.add_layer_norm(rows, "embeddings.norm", epsilon)
        ropes = {kind: _build_rope(graph, config, kind) for kind in sorted(set(config.layer_types))}
        sliding_bias = _add_sliding_window_bias(graph, config.sliding_window)
        for index, kind in enumerate(config.layer_types):
            layer = f"layers.{index}"
            normed = graph.add_layer_norm(rows, f"{layer}.attn_norm", epsilon) if index else rows
            (qkv,) = linear(normed, f"{layer}.attn.Wqkv")
            query, key, value = (columns(qkv, i * width, (i + 1) * width) for i in range(3))
            query, key = map(ropes[kind], (query, key))
            bias = sliding_bias if kind == "sliding_attention" else ""
            context = graph.add_attention(query, key, value, config.num_attention_heads, bias)
            if index == len(config.layer_types) - 1:
                rows, context = graph.select_output_rows(rows, context)
            rows = op("Add", *linear(context, f"{layer}.attn.Wo"), rows)
            normed = graph.add_layer_norm(rows, f"{layer}.mlp_norm", epsilon)
            (hidden,) = linear(normed, f"{layer}.mlp.Wi")
            activation = graph.add_gelu(columns(hidden, 0, inner_width))
            gated = op("Mul", activation, columns(hidden, inner_width, 2 * inner_width))
            rows = op("Add", *linear(gated, f"{layer}.mlp.Wo"), rows)
        rows = graph.add_layer_norm(rows, "final_norm", epsilon)
        has_head = "head.norm.weight" in graph.weights
        return _add_prediction_head(graph, config, rows) if has_head else rows


def _add_prediction_head(graph: GraphBuilder, config: Any, rows: str) -> str:
    """Add the layers that an imported token classifier has before its output layer."""
    (rows,) = graph.add_linear(rows, "head.dense")
    if config.classifier_activation == "silu":
        rows = graph.add_op("Mul", rows, graph.add_op("Sigmoid", rows))
    else:
        rows = graph.add_op("com.microsoft.Gelu", rows)
    return graph.add_layer_norm(rows, "head.norm", config.norm_eps)


def _add_position_range(graph: GraphBuilder) -> str:
    """Add the positions 0, 1, 2, ... of the batch's longest window, as floats."""
    op, constant = graph.add_op, graph.add_constant
    last, one = op("ReduceMax", "positions", keepdims=0), constant(1)
    return graph.add_cast(op("Range", constant(0), op("Add", last, one), one), np.float32)


def _build_rope(graph: GraphBuilder, config: Any, layer_type: str) -> Callable[[str], str]:
    """Return a function that applies the rotary position embedding of `layer_type`."""
    op, constant, head_count = graph.add_op, graph.add_constant, config.num_attention_heads
    head_width = config.hidden_size // head_count
    theta = config.rope_parameters[layer_type]["rope_theta"]
    frequencies = (1 / theta ** (np.arange(0, head_width, 2) / head_width)).astype(np.float32)
    position_range = op("Unsqueeze", _add_position_range(graph), constant([1]))
    angles = op("Mul", position_range, constant(frequencies))
    cosines, sines = op("Cos", angles), op("Sin", angles)
    axis = constant([1])  # the kernel treats each subword as a sequence of length 1
    positions = op("Unsqueeze", "positions", axis)

    def rotate_rows(rows: str) -> str:
        inputs = op("Unsqueeze", rows, axis), positions, cosines, sines
        rotated = op("com.microsoft.RotaryEmbedding", *inputs, num_heads=head_count)
        return op("Squeeze", rotated, axis)

    return rotate_rows


def _add_sliding_window_bias(graph: GraphBuilder, max_distance: int) -> str:
    """Add a bias that masks attention between subwords more than `max_distance` apart."""
    op, constant = graph.add_op, graph.add_constant
    row = op("Reshape", _add_position_range(graph), constant([1, 1, 1, -1]))
    distances = op("Abs", op("Sub", row, op("Transpose", row, perm=[0, 1, 3, 2])))
    is_masked = op("Greater", distances, constant(np.float32(max_distance)))
    return op("Where", is_masked, constant(np.float32(-1e9)), constant(np.float32(0)))
