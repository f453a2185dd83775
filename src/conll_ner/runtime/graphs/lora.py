"""The float32 graph of the base model of `open_ner` and `answerer`."""

from ..artifacts.adapter import DOWN, UP
from ..artifacts.quantization import Weights
from .onnx_graph import OnnxGraph


class LoraGraph(OnnxGraph):
    """Each linear layer takes a low-rank update as an input, so one session serves all adapters."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.declare_type_ids()
        self.layer_shapes: dict[str, tuple[int, ...]] = {}

    def add_linear(self, rows: str, *layers: str, after_gelu: bool = False) -> list[str]:
        results = []
        for layer, base_output in zip(layers, super().add_linear(rows, *layers), strict=True):
            shape = self.layer_shapes[layer] = self.weights[f"{layer}.weight"].shape
            self.float_inputs |= {layer + DOWN: ["rank", shape[1]], layer + UP: [shape[0], "rank"]}
            low_rank = self.add_op("Gemm", rows, layer + DOWN, transB=1)
            results.append(self.add_op("Gemm", low_rank, layer + UP, base_output, transB=1))
        return results


def split_prefix(weights: Weights) -> tuple[str, Weights]:
    """Return the prefix of the encoder in a QA model's `weights`, and them without that prefix."""
    table = "embeddings.word_embeddings.weight"
    prefix = next(key for key in weights if key.endswith(table)).removesuffix(table)
    return prefix, {key.removeprefix(prefix): array for key, array in weights.items()}
