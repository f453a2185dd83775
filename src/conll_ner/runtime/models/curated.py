"""Works around two bugs in spacy-curated-transformers 0.3, its last release for spaCy 3."""

from importlib import import_module
from typing import Any

from thinc.api import Model, PyTorchShim


def build_curated(network: Model[Any, Any]) -> Model[Any, Any]:
    """Patch `network` to store safetensors instead of a pickle, and to train with NumPy 2.4."""
    # That module calls float() on an array of one number, which NumPy rejects.
    vars(import_module("spacy_curated_transformers.pipeline.transformer"))["float"] = _to_float
    for node in network.walk():
        for shim in node.shims:
            if isinstance(shim, PyTorchShim):
                # thinc accepts these only in the constructor, which the library calls.
                shim._serialize_model, shim._deserialize_model = _to_bytes, _from_bytes
    return network


def _to_float(array: Any) -> float:
    return float(array.item())


def _to_bytes(module: Any) -> bytes:
    from safetensors.torch import save

    return save(module.state_dict())


def _from_bytes(module: Any, data: bytes, device: Any) -> Any:
    from safetensors.torch import load

    module.load_state_dict(load(data))
    return module.to(device)
