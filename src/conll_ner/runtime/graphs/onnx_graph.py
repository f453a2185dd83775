"""Builds an ONNX graph, which holds no weights but refers to their safetensors file."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_tensor_sequence_value_info, make_tensor_value_info

from ..artifacts.model_artifact import get_tensor_ranges
from ..artifacts.quantization import Weights
from ..families.graph_builder import GraphBuilder

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
_IR_VERSION = 10


class OnnxGraph(GraphBuilder):
    """Implements the abstract methods of `GraphBuilder`, which documents them."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.float_inputs: dict[str, list[str | int]] = {}
        self._nodes: list[NodeProto] = []
        self._tensors: dict[str, TensorProto] = {}
        self._names = (f"_{index}" for index in count())

    def add_op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        domain, _, name = operator.rpartition(".")
        output = next(self._names)
        self._nodes.append(helper.make_node(name, inputs, [output], domain=domain, **attributes))
        return output

    def add_constant(self, value: Any) -> str:
        name = next(self._names)
        self._tensors[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def add_weight(self, name: str) -> str:
        array = self.weights[name]
        data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._tensors[name] = TensorProto(
            name=name, dims=array.shape, data_type=data_type, data_location=TensorProto.EXTERNAL
        )
        return name

    def add_cast(self, tensor: str, dtype: type) -> str:
        return self.add_op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add_attention(self, query: str, key: str, value: str, heads: int, bias: str = "") -> str:
        # A Loop runs the fused kernel on each window in turn.
        op, constant = self.add_op, self.add_constant
        zero, one = constant([0]), constant([1])
        qkv = [op("Unsqueeze", rows, zero) for rows in (query, key, value)]
        outer_nodes, self._nodes = self._nodes, []
        iteration, condition, results = (next(self._names) for _ in range(3))
        index = op("Unsqueeze", iteration, zero)
        start, end = (op("Gather", "borders", i) for i in (index, op("Add", index, one)))
        inputs = [op("Slice", rows, start, end, one) for rows in qkv]
        if bias:
            size = op("Tile", op("Sub", end, start), constant([2]))
            inputs += ["", "", op("Slice", bias, constant([0, 0]), size, constant([2, 3]))]
        context = op("com.microsoft.MultiHeadAttention", *inputs, num_heads=heads)
        next_state = op("Identity", condition), op("SequenceInsert", results, context)
        counter = make_tensor_value_info(iteration, TensorProto.INT64, [])
        body_inputs = [counter, *_describe_loop_state(condition, results)]
        body = helper.make_graph(
            self._nodes, "window", body_inputs, _describe_loop_state(*next_state)
        )
        self._nodes = outer_nodes
        window_count = op("Sub", op("Size", "borders"), constant(1))
        results = op("Loop", window_count, constant(True), op("SequenceEmpty"), body=body)
        return op("Squeeze", op("ConcatFromSequence", results, axis=1), zero)

    def to_bytes(
        self, outputs: Sequence[str], file_name: str, content: bytes, prefix: str = ""
    ) -> bytes:
        """Return the graph that computes `outputs` from the safetensors file `file_name`.

        `content` is that file, in which the names of the weights may have a `prefix`.
        """
        for full_name, byte_range in get_tensor_ranges(content).items():
            if (name := full_name.removeprefix(prefix)) in self._tensors:
                entry = {
                    "location": file_name,
                    "offset": byte_range.start,
                    "length": len(byte_range),
                }
                for key, value in entry.items():
                    self._tensors[name].external_data.add(key=key, value=str(value))
        shapes_by_type = {TensorProto.INT64: self.inputs, TensorProto.FLOAT: self.float_inputs}
        inputs = [
            make_tensor_value_info(name, data_type, shape)
            for data_type, shapes in shapes_by_type.items()
            for name, shape in shapes.items()
        ]
        results = [make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        tensors = list(self._tensors.values())
        graph = helper.make_graph(self._nodes, "encoder", inputs, results, tensors)
        model = helper.make_model(graph, opset_imports=_OPSETS, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())


def _describe_loop_state(condition: str, results: str) -> list[Any]:
    return [
        make_tensor_value_info(condition, TensorProto.BOOL, []),
        make_tensor_sequence_value_info(results, TensorProto.FLOAT, None),
    ]
