"""The layers from which a family composes its ONNX graph. `graphs` serializes them.

A graph's inputs are the fields of a `PackedBatch`, with a row for each subword and no padding.
No layer lets the rows of one window affect those of another.
"""

from abc import ABC, abstractmethod
from typing import Any

from ..artifacts.quantization import Weights
from ..tokenization.word_shapes import SHAPE_TABLE


class GraphBuilder(ABC):
    """Each method adds float32 nodes. Tensors are passed and returned as their names."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        # The shapes of the int64 inputs. The last two are `offsets` and `output_indices`.
        self.inputs: dict[str, list[str | int]] = {
            "ids": ["pieces"],
            "shapes": ["pieces", 2],
            "positions": ["pieces"],
            "borders": ["borders"],
            "first_pieces": ["tokens"],
        }

    @abstractmethod
    def add_op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX `operator`, or one of ONNX Runtime's such as `com.microsoft.Gelu`."""

    @abstractmethod
    def add_constant(self, value: Any) -> str:
        """Add `value`, which is stored in the graph."""

    @abstractmethod
    def add_weight(self, name: str) -> str:
        """Add a reference to the tensor `name` in the weight file."""

    @abstractmethod
    def add_cast(self, tensor: str, dtype: type) -> str:
        """Cast `tensor` to the NumPy type `dtype`."""

    @abstractmethod
    def add_attention(self, query: str, key: str, value: str, heads: int, bias: str = "") -> str:
        """Add `heads`-head attention in each window. `bias` is (1, 1, max_length, max_length)."""

    def declare_type_ids(self) -> None:
        """Give the graph the input that batches with prompts have."""
        self.inputs["types"] = ["pieces"]

    def add_type_ids(self) -> str:
        """Add the token type IDs, which are 0 without a prompt."""
        return "types" if "types" in self.inputs else self.add_constant([0])

    def add_lookup(self, table: str, indices: str) -> str:
        """Select the rows `indices` of the weight `table`."""
        return self.add_op("Gather", self.add_weight(table), indices)

    def add_input_embeddings(self, table: str) -> str:
        """Look the input IDs up in `table`, and add the shape embeddings if the model has them."""
        rows = self.add_lookup(table, "ids")
        for column in range(2 if SHAPE_TABLE in self.weights else 0):
            shapes = self.add_op("Gather", "shapes", self.add_constant(column), axis=1)
            rows = self.add_op("Add", rows, self.add_lookup(SHAPE_TABLE, shapes))
        return rows

    def add_linear(self, rows: str, *layers: str, after_gelu: bool = False) -> list[str]:
        """Apply each of `layers` to `rows`. `after_gelu` tells a quantizer their range."""
        parameters = map(self.add_parameters, layers)
        return [self.add_op("Gemm", rows, *tensors, transB=1) for tensors in parameters]

    def add_gelu(self, rows: str) -> str:
        """Apply the GELU activation to `rows`."""
        return self.add_op("com.microsoft.Gelu", rows)

    def add_layer_norm(self, rows: str, layer: str, epsilon: float) -> str:
        """Apply the normalization `layer` to `rows`."""
        return self.add_op("LayerNormalization", rows, *self.add_parameters(layer), epsilon=epsilon)

    def add_parameters(self, layer: str) -> list[str]:
        """Add the weight of `layer` and, if it has one, its bias."""
        bias = [f"{layer}.bias"] if f"{layer}.bias" in self.weights else []
        return [self.add_weight(name) for name in (f"{layer}.weight", *bias)]

    def select_columns(self, rows: str, start: int, end: int) -> str:
        """Select the columns `start:end` of `rows`."""
        return self.add_op("Slice", rows, *(self.add_constant([i]) for i in (start, end, -1)))

    def select_output_rows(self, *tensors: str) -> list[str]:
        """Select the output rows of `tensors`. After the last attention, no others are needed."""
        return [self.add_op("Gather", rows, "first_pieces") for rows in tensors]
