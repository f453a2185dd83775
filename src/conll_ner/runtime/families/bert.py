"""BERT, whose graph also serves the architectures that differ from it only in details."""

from collections.abc import Mapping
from typing import Any

from .family import ModelFamily
from .graph_builder import GraphBuilder

_TYPE_TABLE = "embeddings.token_type_embeddings.weight"
_POSITION_TABLE = "embeddings.position_embeddings.weight"


class BertFamily(ModelFamily):
    """Follows transformers' `BertModel`, against which every export is checked."""

    model_types: tuple[str, ...] = ("bert",)
    has_graph = True
    activation_key = "hidden_act"  # in config.json
    layer_prefix = "encoder.layer"
    qkv_modules = ("attention.self.query", "attention.self.key", "attention.self.value")
    attention_output_modules = ("attention.output.dense", "attention.output.LayerNorm")
    feed_forward_modules = ("intermediate.dense", "output.dense", "output.LayerNorm")

    def matches(self, config: Mapping[str, Any]) -> bool:
        """Return whether `config` has this `model_type`, and only settings that the graph has."""
        return (
            super().matches(config)
            and config.get(self.activation_key) == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not config.get("is_decoder")
        )

    def get_first_position(self, config: Any) -> int:
        """Return the position ID of a window's first subword."""
        return 0

    def write_graph(self, graph: GraphBuilder, config: Any) -> str:
        """Add the embeddings and the post-norm layers that `config` describes to `graph`."""
        op, linear, layer_norm = graph.add_op, graph.add_linear, graph.add_layer_norm
        epsilon = getattr(config, "layer_norm_eps", 1e-12)
        positions = op("Add", "positions", graph.add_constant(self.get_first_position(config)))
        rows = graph.add_input_embeddings("embeddings.word_embeddings.weight")
        if _TYPE_TABLE in graph.weights:
            rows = op("Add", rows, graph.add_lookup(_TYPE_TABLE, graph.add_type_ids()))
        rows = op("Add", rows, graph.add_lookup(_POSITION_TABLE, positions))
        rows = layer_norm(rows, "embeddings.LayerNorm", epsilon)
        modules = self.qkv_modules + self.attention_output_modules + self.feed_forward_modules
        for index in range(config.num_hidden_layers):
            names = (f"{self.layer_prefix}.{index}.{module}" for module in modules)
            *qkv, projection, attention_norm, up, down, output_norm = names
            query, key, value = linear(rows, *qkv)
            context = graph.add_attention(query, key, value, config.num_attention_heads)
            if index == config.num_hidden_layers - 1:
                rows, context = graph.select_output_rows(rows, context)
            rows = op("Add", *linear(context, projection), rows)
            rows = layer_norm(rows, attention_norm, epsilon)
            hidden = graph.add_gelu(*linear(rows, up))
            rows = op("Add", *linear(hidden, down, after_gelu=True), rows)
            rows = layer_norm(rows, output_norm, epsilon)
        return rows
