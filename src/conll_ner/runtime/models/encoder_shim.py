"""The shim of an encoder, which owns its weights."""

from typing import TYPE_CHECKING, Any, Self
from zlib import crc32

import srsly
from thinc.util import get_torch_default_device

from ..artifacts.model_artifact import FLOAT_GRAPH, INT8_GRAPH, ModelArtifact, serialize_weights
from ..backends.torch_support import require_torch, should_use_gpu
from ..errors import UserError
from ..families.registry import get_family
from ..tokenization.subwords import SubwordTokenizer
from .shim import EngineShim

if TYPE_CHECKING:
    import torch

    from ..backends.onnx_backend import OnnxBackend
    from ..networks.network import Network


class EncoderShim(EngineShim):
    """It is empty until `initialize` or `load_artifact`, so building a config downloads nothing.

    An exported encoder builds its torch module only for a GPU or for training, whose first step
    discards the export.
    """

    def __init__(self, mixed_precision: bool, threads: int) -> None:
        super().__init__(threads)
        self._mixed_precision = mixed_precision
        self._tokenizer: SubwordTokenizer | None = None
        self._onnx_backend: OnnxBackend | None = None
        self.export: ModelArtifact | None = None
        self.width = 0
        self.max_length: int | None = None
        # Identifies this encoder and its fine-tuned descendants. The first training step sets it.
        self.fingerprint: int | None = None

    @property
    def tokenizer(self) -> SubwordTokenizer:
        """The subword tokenizer."""
        if self._tokenizer is None:
            raise UserError("The encoder has no weights yet. Call nlp.initialize() first.")
        return self._tokenizer

    @property
    def network(self) -> "Network":
        """The torch module, which is built on first use."""
        return self._network or self._restore_network(self.to_artifact())

    def initialize(self, tokenizer: SubwordTokenizer, network: "Network") -> None:
        """Start from the untrained or pretrained `network`, with its `tokenizer`."""
        self._tokenizer, self.family = tokenizer, get_family(network.config.to_json_string())
        self.export = self._onnx_backend = None
        self._set_network(network)

    def load_artifact(self, artifact: ModelArtifact, graph_name: str | None = None) -> None:
        """Load `artifact`, with the graph `graph_name` or else the fastest one that is enabled."""
        metadata, self.family = artifact.metadata, get_family(artifact.config_json)
        self._tokenizer = self.family.build_tokenizer(artifact)
        self.width, self.max_length = metadata["width"], metadata["longest_window"]
        self.fingerprint, self.device_type = metadata["lineage"], "cpu"
        self.export = self._onnx_backend = self._network = self._inference_network = None
        if artifact.graphs:
            from ..backends.onnx_backend import OnnxBackend

            uses_int8 = self._mixed_precision and artifact.int8_weights
            graph_name = graph_name or (INT8_GRAPH if uses_int8 else FLOAT_GRAPH)
            self._onnx_backend = OnnxBackend(artifact, graph_name, self._threads)
            self.export = artifact
        if self._onnx_backend is None or should_use_gpu():
            self._restore_network(artifact)
        else:
            self._onnx_backend.warm_up()

    def to_artifact(self) -> ModelArtifact:
        """Return the export or, if there is none, the current torch weights."""
        if self.export:
            return self.export
        tokenizer, network = self.tokenizer, self.network
        metadata = {
            "unknown_id": tokenizer.unknown_id,
            "padding_id": tokenizer.padding_id,
            "width": self.width,
            "longest_window": self.max_length,
            "lineage": self.fingerprint,
        }
        config, weights = network.config.to_json_string(), serialize_weights(network.get_weights())
        return ModelArtifact(metadata, config, tokenizer.tokenizer_json, weights)

    def move_to(self, device: "torch.device") -> None:
        """Run on `device` from now on."""
        if self._network or device.type != "cpu":
            self.network.move_to(device, self._threads)
        super().move_to(device)

    def finish_update(self, optimizer: Any) -> None:
        """Apply the accumulated gradients with `optimizer`, and discard the outdated export."""
        super().finish_update(optimizer)
        self.export = self._onnx_backend = None
        if self.fingerprint is None:
            *_, last = self.network.parameters()
            self.fingerprint = crc32(last.detach().cpu().numpy().tobytes())

    def to_bytes(self) -> bytes:
        """Return the artifact's files as msgpack."""
        return bytes(srsly.msgpack_dumps(self.to_artifact().to_files()))

    def from_bytes(self, data: bytes) -> Self:
        """Load `data`, which `to_bytes` returned."""
        self.load_artifact(ModelArtifact.from_files(srsly.msgpack_loads(data)))
        return self

    def _get_onnx_backend(self) -> "OnnxBackend | None":
        return self._onnx_backend

    def _restore_network(self, artifact: ModelArtifact) -> "Network":
        require_torch("Training" if artifact.graphs else "An encoder that is not exported")
        return self._set_network(self.family.build_network(artifact, self._mixed_precision))

    def _set_network(self, network: "Network") -> "Network":
        self._network = network.train()
        self.width, self.max_length = network.width, network.max_length
        self.move_to(get_torch_default_device())
        return network
