"""The BiLSTM encoder."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..artifacts.model_artifact import ModelArtifact
from ..batching.packed_batch import Packing
from ..tokenization.words import (
    BILSTM_MODEL_TYPE,
    KERNEL_SIZE,
    MAX_CHARACTERS,
    MAX_WORD_IDS,
    WordTokenizer,
)
from .family import ModelFamily
from .graph_builder import GraphBuilder

if TYPE_CHECKING:
    from ..networks.network import Network

_GATE_ORDER = [0, 3, 1, 2]  # the index in torch of each of ONNX's gates
_LSTM_INPUTS = (["weight_ih"], ["weight_hh"], ["bias_ih", "bias_hh"])


class BiLstmFamily(ModelFamily):
    """Follows `networks.bilstm.BiLstm`, against which every export is checked."""

    model_types = (BILSTM_MODEL_TYPE,)
    has_graph = True
    supports_int8 = False

    def build_tokenizer(self, artifact: ModelArtifact) -> WordTokenizer:
        """Return the tokenizer that is stored in `artifact`."""
        return WordTokenizer(*artifact.tokenizer_arguments)

    def build_network(self, artifact: ModelArtifact, mixed_precision: bool) -> "Network":
        """Return the torch module that is stored in `artifact`. It always runs in float32."""
        from ..networks.bilstm import BiLstm

        return BiLstm.from_artifact(artifact)

    def select_packing(self, default: Packing, *, on_cpu: bool) -> Packing:
        """Batch windows of similar length, since each step takes one word of every window."""
        return Packing(2048 if on_cpu else default.budget, pad_to=1, mixed=True)

    def write_graph(self, graph: GraphBuilder, config: Any) -> str:
        """Add the embeddings and the LSTM that `config` describes to `graph`."""
        op, constant = graph.add_op, graph.add_constant
        graph.inputs["ids"] = ["pieces", WordTokenizer.slot_count]
        characters = _add_character_cnn(graph)
        shapes = graph.add_lookup("shapes.weight", "shapes")
        shapes = op("ReduceSum", shapes, constant([1]), keepdims=0)
        inputs = op("Concat", _add_word_embeddings(graph, config), characters, shapes, axis=1)

        zero, one = constant(0), constant(1)
        starts = op("Slice", "borders", constant([0]), constant([-1]))
        ends = op("Slice", "borders", constant([1]), constant([2**62]))
        lengths = op("Sub", ends, starts)
        steps = op("Range", zero, op("ReduceMax", lengths, keepdims=0), one)
        order = op("Add", op("Unsqueeze", steps, constant([1])), starts)
        order = op("Min", order, op("Sub", ends, one))  # (step_count, window_count)
        weights = (_add_lstm_weight(graph, config.hidden, names) for names in _LSTM_INPUTS)
        operands = op("Gather", inputs, order), *weights, graph.add_cast(lengths, np.int32)
        states = op("LSTM", *operands, direction="bidirectional", hidden_size=config.hidden)
        states = op("Transpose", states, perm=[0, 2, 1, 3])
        states = op("Reshape", states, constant([-1, 2 * config.hidden]))
        is_start = graph.add_cast(op("Equal", "positions", zero), np.int64)
        windows = op("Sub", op("CumSum", is_start, zero), one)
        state_indices = op("Add", op("Mul", "positions", op("Size", lengths)), windows)
        return op("Gather", states, *graph.select_output_rows(state_indices))


def _add_character_cnn(graph: GraphBuilder) -> str:
    op, constant = graph.add_op, graph.add_constant
    filter_count, input_width = graph.weights["filters.weight"].shape
    columns = MAX_WORD_IDS + np.arange(MAX_CHARACTERS)[:, None] + range(KERNEL_SIZE)
    ngrams = graph.add_lookup("letters.weight", op("Gather", "ids", constant(columns), axis=1))
    (rows,) = graph.add_linear(op("Reshape", ngrams, constant([-1, input_width])), "filters")
    rows = op("Reshape", rows, constant([-1, MAX_CHARACTERS, filter_count]))
    return op("ReduceMax", rows, constant([1]), keepdims=0)


def _add_word_embeddings(graph: GraphBuilder, config: Any) -> str:
    op, lookup, axis = graph.add_op, graph.add_lookup, graph.add_constant([1])
    ids = graph.select_columns("ids", 0, config.parts)
    if config.pretrained:
        codes = graph.add_cast(lookup("codes", lookup("rows", ids)), np.float32)
        vectors = op("Mul", codes, lookup("scales", ids))
    else:
        vectors = lookup("words.weight", ids)
    is_used = op("Not", op("Equal", ids, graph.add_constant(config.padding_id)))
    counts = op("ReduceSum", graph.add_cast(is_used, np.float32), axis)
    divisors = op("Sqrt", op("Max", counts, graph.add_constant(np.float32(1))))
    return op("Div", op("ReduceSum", vectors, axis, keepdims=0), divisors)


def _add_lstm_weight(graph: GraphBuilder, hidden: int, names: list[str]) -> str:
    """Stack torch's tensors `names` as (direction, gate, ...). ONNX Runtime folds this at load."""
    op, directions = graph.add_op, []
    order = graph.add_constant(np.arange(4 * hidden).reshape(4, -1)[_GATE_ORDER].ravel())
    for lstm in ("onward", "back"):
        tensors = (graph.add_lookup(f"{lstm}.{name}_l0", order) for name in names)
        directions.append(op("Unsqueeze", op("Concat", *tensors, axis=0), graph.add_constant([0])))
    return op("Concat", *directions, axis=0)
