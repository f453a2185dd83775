"""The weights that `open_ner` adds to its base model: a LoRA update of each layer, and a head."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from ..checksums import compute_checksum, verify_checksum
from ..errors import UserError
from ..version import FORMAT, check_format
from .model_artifact import serialize_weights
from .quantization import Weights

ADAPTER_FILE = "adapter.safetensors"
# Parts of tensor names. LoRA adds `inputs @ DOWN.T @ UP.T` to a layer's output.
DOWN, UP, HEAD = ":down", ":up", "head."

_METADATA = "facts"  # a tensor of bytes that holds JSON


@dataclass(frozen=True)
class Adapter:
    """A trained adapter. It fits only the base model whose weights have the hash `digest`."""

    base: str  # the name of the base model
    digest: str
    types: Sequence[str]  # the entity types of its training data
    weights: Weights
    calibration: Sequence[float] | None = None  # a slope and an intercept for a score's log-odds

    @cached_property
    def lora_weights(self) -> Weights:
        """The low-rank matrices."""
        return {name: array for name, array in self.weights.items() if not name.startswith(HEAD)}

    @cached_property
    def head_weights(self) -> Weights:
        """The weights of the head, without the prefix of their names."""
        names = self.weights.keys() - self.lora_weights.keys()
        return {name.removeprefix(HEAD): self.weights[name] for name in names}

    def round_to_float16(self) -> Self:
        """Return a copy whose weights are exact in float16."""
        return replace(self, weights=_cast(_cast(self.weights, np.float16), np.float32))

    def to_bytes(self) -> bytes:
        """Return a safetensors file, in float16 if that is lossless."""
        weights = _cast(self.weights, np.float16)
        if not all(np.array_equal(self.weights[name], array) for name, array in weights.items()):
            weights = self.weights
        metadata = {"format": FORMAT, "base": self.base, "digest": self.digest, "types": self.types}
        if self.calibration:
            metadata["calibration"] = self.calibration
        metadata["checksum"] = _compute_adapter_checksum(metadata, weights)
        metadata_tensor = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
        return serialize_weights({**weights, _METADATA: metadata_tensor})

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        """Verify and parse the safetensors file `data`. `name` is used in error messages."""
        try:
            weights = load(data)
            metadata = json.loads(weights.pop(_METADATA).tobytes())
        except (SafetensorError, KeyError, ValueError) as error:
            raise UserError(
                f"{name} is damaged, or is not an open_ner adapter. Copy or install it again."
            ) from error
        check_format(metadata, name)
        if metadata["format"] > 1:
            expected = metadata.pop("checksum", "none")
            verify_checksum(_compute_adapter_checksum(metadata, weights), expected, name)
        base, digest, types = (metadata[key] for key in ("base", "digest", "types"))
        return cls(base, digest, types, _cast(weights, np.float32), metadata.get("calibration"))


def _cast(weights: Weights, dtype: type) -> Weights:
    return {name: array.astype(dtype) for name, array in weights.items()}


def _compute_adapter_checksum(metadata: Mapping[str, object], weights: Weights) -> str:
    """The file is also used without its pipe's header, so it holds its own checksum."""
    names = sorted(weights)
    header = json.dumps([metadata, names], sort_keys=True).encode()
    return compute_checksum([header, *(weights[name].tobytes() for name in names)])
