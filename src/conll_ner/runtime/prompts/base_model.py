"""The pretrained model of `open_ner` and `answerer`. A process holds one copy of each."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from spacy.util import registry

from ..artifacts.adapter import DOWN, UP
from ..artifacts.model_artifact import FLOAT_GRAPH, ModelArtifact
from ..artifacts.quantization import Weights
from ..backends.torch_support import require_torch
from ..checksums import Files
from ..errors import UserError
from ..families.registry import get_family
from ..tokenization.template import Template

if TYPE_CHECKING:
    import torch

    from ..backends.onnx_backend import OnnxBackend
    from ..networks.lora import PromptTransformer

DEFAULT_MODEL = "deepset/roberta-base-squad2"

_load_lock = RLock()
_BASE_MODELS: WeakValueDictionary[str, "BaseModel"] = WeakValueDictionary()


class BaseModel:
    """It is immutable, so any number of pipes and threads may share it.

    `export.pretrained` writes the metadata of its `artifact`.
    """

    def __init__(self, artifact: ModelArtifact) -> None:
        self.artifact, metadata = artifact, artifact.metadata
        self.name: str = metadata["name"]
        self.digest: str = metadata["digest"]  # of the weights
        self.identity: str = metadata["identity"]  # a hash of the name, weights and tokenizer
        self.max_length: int = metadata["longest_window"]
        self.has_answer_head: bool = metadata["answers"]
        self.family = get_family(artifact.config_json)
        self.tokenizer = self.family.build_tokenizer(artifact)
        self.template = Template.from_encoding(self.tokenizer.backend_tokenizer.encode("a", "a"))
        if not metadata["has_types"]:  # a tokenizer may give type IDs that its model never saw
            type_ids = [[0] * len(part) for part in self.template.type_ids]
            self.template = self.template._replace(type_ids=type_ids)
        self._onnx_backends: dict[int, OnnxBackend] = {}
        self._int8_backends: WeakValueDictionary[tuple[bytes, int], OnnxBackend] = (
            WeakValueDictionary()
        )
        self._networks: dict[torch.device, PromptTransformer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern_base_model, (self.artifact,)

    @cached_property
    def empty_lora_weights(self) -> Weights:
        """The graph's LoRA inputs with rank 0, which leave the model unchanged."""
        shapes: dict[str, tuple[int, int]] = {}
        for layer, (output_width, input_width) in self.artifact.metadata["layers"].items():
            shapes |= {layer + DOWN: (0, input_width), layer + UP: (output_width, 0)}
        return {name: np.zeros(shape, dtype=np.float32) for name, shape in shapes.items()}

    @cached_property
    def answer_head(self) -> list[Any]:
        """The weight and the bias that turn the graph's vectors into start and end logits."""
        return [np.array(values, np.float32) for values in self.artifact.metadata["answer_head"]]

    def get_onnx_backend(self, threads: int) -> "OnnxBackend | None":
        """Return the shared float32 backend for the setting `threads`, or None without a graph."""
        if not self.artifact.graphs:
            return None
        from ..backends.onnx_backend import OnnxBackend

        with _load_lock:
            if threads not in self._onnx_backends:
                self._onnx_backends[threads] = OnnxBackend(self.artifact, FLOAT_GRAPH, threads)
            return self._onnx_backends[threads]

    def get_int8_backend(self, lora_weights: Weights, threads: int) -> "OnnxBackend | None":
        """Return a shared backend with `lora_weights` merged, or None if int8 is too inexact.

        It is also None without `onnx`, which only a wheel that has such a pipe requires.
        """
        if not find_spec("onnx"):
            return None
        from ..graphs.prompt_int8 import build_int8_backend

        digest = sha256(b"".join(lora_weights[name].tobytes() for name in sorted(lora_weights)))
        key = digest.digest(), threads
        with _load_lock:
            backend = self._int8_backends.get(key) or build_int8_backend(
                self, lora_weights, threads
            )
            if backend:
                self._int8_backends[key] = backend
            return backend

    def get_network(self, device: "torch.device", threads: int) -> "PromptTransformer":
        """Return the shared, frozen torch module on `device`. Its first call applies `threads`."""
        require_torch("Training" if self.artifact.graphs else f"The model '{self.name}'")
        from ..networks.lora import PromptTransformer

        with _load_lock:
            if device not in self._networks:
                self._networks[device] = PromptTransformer(self.artifact)
                self._networks[device].move_to(device, threads)
            return self._networks[device]


def load_base_model(key: str, read_files: Callable[[], Files]) -> BaseModel:
    """Return the model in use with the identity or name `key`, or else call `read_files`."""
    with _load_lock:
        base = _BASE_MODELS.get(key) or _intern_base_model(ModelArtifact.from_files(read_files()))
        _BASE_MODELS[key] = base
        return base


def fetch_base_model(name: str) -> BaseModel:
    """Return the model with this Hub `name` or directory. A directory is read every time."""

    def fetch_files() -> Any:
        return _get_provided_function("conll_ner.FetchBase.v1")(name)

    if os.path.isdir(name):  # noqa: PTH112 - Path would raise on a name that is too long
        return _intern_base_model(ModelArtifact.from_files(fetch_files()))
    return load_base_model(f"name {name}", fetch_files)


def get_ready_made_adapter() -> Path:
    """Return the path of the adapter that comes with conll-ner."""
    return Path(_get_provided_function("conll_ner.ReadyMadeAdapter.v1")())


def get_load_lock() -> RLock:
    """Return the lock that guards everything that is loaded on first use."""
    return _load_lock


def _intern_base_model(artifact: ModelArtifact) -> BaseModel:
    with _load_lock:
        base = _BASE_MODELS.get(artifact.metadata["identity"]) or BaseModel(artifact)
        _BASE_MODELS[base.identity] = base
        if base.name == DEFAULT_MODEL:  # its revision is pinned, so a stored copy saves a download
            _BASE_MODELS[f"name {DEFAULT_MODEL}"] = base
        return base


def _get_provided_function(name: str) -> Any:
    """conll-ner registers these functions, and a pipeline's wheel does not."""
    if name not in registry.misc:
        raise UserError("To add open_ner or answerer to a pipeline, install conll-ner.")
    return registry.misc.get(name)


def _reset_load_lock() -> None:
    global _load_lock
    _load_lock = RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_load_lock)
