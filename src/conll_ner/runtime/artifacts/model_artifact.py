"""The stored files of a model."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load, save

from ..checksums import Files, add_header, reraise_as_damaged, verify_files
from ..errors import DamagedFileError
from .quantization import Weights, dequantize_weights

FLOAT_WEIGHTS, INT8_WEIGHTS = "model.safetensors", "int8.safetensors"
FLOAT_GRAPH, INT8_GRAPH, PROBE_GRAPH = "float32.onnx", "int8.onnx", "int8-probe.onnx"
_HEADER, _CONFIG, _TOKENIZER = "encoder.json", "config.json", "tokenizer.json"
_GRAPHS = (FLOAT_GRAPH, INT8_GRAPH, PROBE_GRAPH)
ARTIFACT_FILES = (_HEADER, _CONFIG, _TOKENIZER, FLOAT_WEIGHTS, INT8_WEIGHTS, *_GRAPHS)
_GRAPH_END = b"com.microsoft\x10\x01"  # the last opset import, in each graph of format 1


@dataclass(frozen=True)
class ModelArtifact:
    """A model's float32 weights, int8 weights or both, and its ONNX graphs if it is exported."""

    metadata: dict[str, Any]
    config_json: str
    tokenizer_json: str
    float_weights: bytes | None
    int8_weights: bytes | None = None
    graphs: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def tokenizer_arguments(self) -> tuple[str, int, int]:
        """The arguments of `SubwordTokenizer`."""
        return self.tokenizer_json, self.metadata["unknown_id"], self.metadata["padding_id"]

    @property
    def graph_weights(self) -> tuple[str, bytes]:
        """The name and content of the weight file that the graphs refer to."""
        if self.int8_weights:
            return INT8_WEIGHTS, self.int8_weights
        return FLOAT_WEIGHTS, self.float_weights or b""

    def load_weights(self) -> Weights:
        """Return the float32 weights or, if there are none, the dequantized int8 weights."""
        name = FLOAT_WEIGHTS if self.float_weights else INT8_WEIGHTS
        with reraise_as_damaged(f"The encoder's {name}"):
            weights = load(self.float_weights or self.int8_weights or b"")
        return weights if self.float_weights else dequantize_weights(weights)

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file by name, including the header with its checksums."""
        weights = {FLOAT_WEIGHTS: self.float_weights, INT8_WEIGHTS: self.int8_weights}
        files = {_CONFIG: self.config_json.encode(), _TOKENIZER: self.tokenizer_json.encode()}
        files |= {name: content for name, content in weights.items() if content}
        return add_header(_HEADER, self.metadata, {**files, **self.graphs})

    @classmethod
    def from_files(cls, files: Files, directory: Path = Path()) -> Self:
        """Verify `files` and parse them. `directory` is used in error messages."""
        # A wheel that has int8 weights omits the float32 ones.
        metadata = verify_files(_HEADER, files, directory, optional=[FLOAT_WEIGHTS])
        has_int8 = bool(files.keys() & {INT8_WEIGHTS, INT8_GRAPH})
        required = {_CONFIG, _TOKENIZER}
        required |= {INT8_WEIGHTS, FLOAT_GRAPH, INT8_GRAPH} if has_int8 else {FLOAT_WEIGHTS}
        if has_int8 and metadata["format"] == 1:
            required.add(PROBE_GRAPH)
        if missing := required - files.keys():
            raise DamagedFileError(directory / min(missing))
        if metadata["format"] == 1:
            _parse_files(files, directory)
        return cls(
            metadata=metadata,
            config_json=files[_CONFIG].decode(),
            tokenizer_json=files[_TOKENIZER].decode(),
            float_weights=files.get(FLOAT_WEIGHTS),
            int8_weights=files.get(INT8_WEIGHTS),
            graphs={name: files[name] for name in _GRAPHS if name in files},
        )


def serialize_weights(weights: Weights) -> bytes:
    """Return `weights` as a safetensors file."""
    return bytes(save(dict(weights), metadata={"format": "pt"}))


def get_tensor_ranges(content: bytes) -> dict[str, range]:
    """Return each tensor's byte range in the safetensors file `content`, without copying data."""
    return {name: byte_range for name, byte_range, _ in _iter_tensors(content)}


def view_weights(content: bytes) -> Weights:
    """Return the float32 tensors of the safetensors file `content` as views. `load` would copy."""
    data = np.frombuffer(content, np.uint8)
    return {
        name: data[byte_range.start : byte_range.stop].view(np.float32).reshape(entry["shape"])
        for name, byte_range, entry in _iter_tensors(content)
        if entry["dtype"] == "F32"
    }


def _iter_tensors(content: bytes) -> Iterator[tuple[str, range, dict[str, Any]]]:
    """Yield each tensor's name, byte range and header entry."""
    data_offset = 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:data_offset]).items():
        if name != "__metadata__":
            yield name, range(*(data_offset + offset for offset in entry["data_offsets"])), entry


def _parse_files(files: Files, directory: Path) -> None:
    """Detect the damage that shows without checksums, which format 1 lacks."""
    for name, content in files.items():
        with reraise_as_damaged(directory / name):
            if name.endswith(".json"):
                json.loads(content)
            elif name.endswith(".safetensors"):
                expected_size = max(tensor.stop for tensor in get_tensor_ranges(content).values())
                if len(content) != expected_size:
                    raise ValueError(f"it has {len(content):,} bytes, expected {expected_size:,}")
            elif not content.endswith(_GRAPH_END):
                raise ValueError("the ONNX graph is incomplete")
