"""Converts a Hugging Face model for `open_ner` and `answerer`, without torch if possible."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from ..runtime.artifacts.adapter import ADAPTER_FILE
from ..runtime.artifacts.model_artifact import (
    FLOAT_GRAPH,
    FLOAT_WEIGHTS,
    ModelArtifact,
    serialize_weights,
)
from ..runtime.artifacts.quantization import Weights
from ..runtime.backends.torch_support import require_torch
from ..runtime.errors import UserError
from ..runtime.families.registry import get_family
from ..runtime.graphs.lora import LoraGraph, split_prefix
from ..runtime.pretrained.hub import open_model
from .cache import read_aligned, read_cache, write_cache

_ANSWER_HEAD = "qa_outputs.weight", "qa_outputs.bias"
_DEFAULT_MAX_LENGTH = 510


def get_ready_made_adapter() -> Path:
    """Return the path of the adapter that comes with conll-ner."""
    path = Path(__file__).parent.parent / "open_ner" / ADAPTER_FILE
    if not path.parent.is_dir():
        raise UserError(
            "The ready-made adapter of open_ner is for research use only, and this installation of "
            "conll-ner does not include it. Request only labels that the pipeline has, or train an "
            "adapter: conll-ner train --config open-ner --model.adapter none"
        )
    return path


def fetch_base(name: str) -> dict[str, bytes]:
    """Return the artifact files of the base model with this Hub `name` or directory."""
    with open_model(name, role="model") as directory:
        # A cached snapshot's directory is named for its commit.
        return read_cache(name, directory.name) or _convert_model(name, directory)


def _convert_model(name: str, directory: Path) -> dict[str, bytes]:
    from ..runtime.pretrained import model_files  # imports transformers, which takes seconds

    config, tokenizer = model_files.load_config(directory), model_files.load_tokenizer(directory)
    config_json, tokenizer_json = config.to_json_string(), tokenizer.backend_tokenizer.to_str()
    family = get_family(config_json)
    has_graph = family.has_graph and family.has_linear_answer_head
    weights, original_path = _read_numpy_weights(directory) if has_graph else (None, None)
    has_head = True
    if weights is None:
        weights, has_head = _read_torch_weights(name, directory, config)
    content = read_aligned(original_path) if original_path else serialize_weights(weights)
    digest = _hash_weights(weights)
    unknown_id, padding_id = model_files.get_special_ids(tokenizer)
    metadata = {
        "name": name,
        "digest": digest,
        "identity": sha256(f"{name} {digest} {tokenizer_json}".encode()).hexdigest(),
        "answers": has_head,
        "unknown_id": unknown_id,
        "padding_id": padding_id,
        "has_types": "token_type_ids" in tokenizer.model_input_names,
        "longest_window": model_files.get_max_length(config) or _DEFAULT_MAX_LENGTH,
    }
    graphs = {}
    if has_graph:
        prefix, encoder_weights = split_prefix(weights)
        graph = LoraGraph(encoder_weights)
        output = family.write_graph(graph, config)
        graphs[FLOAT_GRAPH] = graph.to_bytes([output], FLOAT_WEIGHTS, content, prefix)
        metadata["layers"] = graph.layer_shapes
        metadata["answer_head"] = has_head and [weights[key].tolist() for key in _ANSWER_HEAD]
    files = ModelArtifact(metadata, config_json, tokenizer_json, content, graphs=graphs).to_files()
    if original_path:
        write_cache(name, directory.name, files)
    return files


def _read_numpy_weights(directory: Path) -> tuple[Weights | None, Path | None]:
    """Return a QA model's float32 weights, and their file if it needs no conversion.

    The weights are None unless one safetensors file has them, with current names and NumPy dtypes.
    """
    path = directory / FLOAT_WEIGHTS
    try:
        weights = load_file(path) if path.is_file() else {}
    except TypeError:  # bfloat16
        return None, None
    has_bfloat16 = any(array.dtype.kind == "V" for array in weights.values())  # loads with onnx
    has_old_names = any(key.endswith(".gamma") for key in weights)
    if has_bfloat16 or has_old_names or not weights.keys() >= {*_ANSWER_HEAD}:
        return None, None
    floats = {key: array for key, array in weights.items() if array.dtype.kind == "f"}
    if all(array.dtype == np.float32 for array in floats.values()):
        return floats, path
    return {key: array.astype(np.float32) for key, array in floats.items()}, None


def _read_torch_weights(name: str, directory: Path, config: Any) -> tuple[Weights, bool]:
    """Return the weights that transformers loads, and whether they include an answer head."""
    require_torch(f"The model '{name}'")
    from ..runtime.networks.network import to_numpy
    from ..runtime.pretrained.loading import load_model

    model, missing_keys = load_model(directory, config, has_answer_head=True)
    tensors = {key: value for key, value in model.state_dict().items() if key not in missing_keys}
    return to_numpy(tensors), all("pooler" in key for key in missing_keys)


def _hash_weights(weights: Weights) -> str:
    digest = sha256()
    for key in sorted(weights):
        digest.update(weights[key].data)
    return digest.hexdigest()
