"""The base class of the model families. No module in this package imports torch at its top."""

import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..artifacts.model_artifact import ModelArtifact
from ..batching.packed_batch import Packing
from ..tokenization.subwords import SubwordTokenizer
from .graph_builder import GraphBuilder

if TYPE_CHECKING:
    from ..networks.network import Network

FAMILIES: list["ModelFamily"] = []


class ModelFamily:
    """The generic family, which runs any transformers encoder in torch. Subclasses register."""

    model_types: tuple[str, ...] = ()  # the values of `model_type` in config.json
    has_graph = False  # whether `write_graph` is implemented
    supports_int8 = True
    # Whether transformers' question-answering head is one linear layer on the graph's output.
    has_linear_answer_head = True

    def __init_subclass__(cls) -> None:
        FAMILIES.append(cls())

    def matches(self, config: Mapping[str, Any]) -> bool:
        """Return whether this family implements the model with the parsed config.json `config`."""
        return config["model_type"] in self.model_types

    def parse_config(self, config_json: str) -> Any:
        """Return `config_json` as the `config` of `write_graph`, without importing transformers."""
        return SimpleNamespace(**json.loads(config_json))

    def build_tokenizer(self, artifact: ModelArtifact) -> SubwordTokenizer:
        """Return the tokenizer that is stored in `artifact`."""
        return SubwordTokenizer(*artifact.tokenizer_arguments)

    def build_network(self, artifact: ModelArtifact, mixed_precision: bool) -> "Network":
        """Return the torch module that is stored in `artifact`."""
        from ..networks.transformer import Transformer

        return Transformer.from_artifact(artifact, mixed_precision)

    def select_packing(self, default: Packing, *, on_cpu: bool) -> Packing:
        """Return how to batch windows, given the backend's `default`."""
        return default

    def write_graph(self, graph: GraphBuilder, config: Any) -> str:
        """Add the network with `config` to `graph`, and return the name of the output."""
        raise NotImplementedError
