"""Checks whether torch can be used, without importing it."""

import warnings
from importlib.util import find_spec

from thinc.api import MPSOps, get_current_ops

from ..errors import UserError


def has_torch() -> bool:
    """Return whether torch and transformers are installed."""
    return all(map(find_spec, ("torch", "transformers")))


def require_torch(subject: str) -> None:
    """Raise a `UserError` that begins with `subject` unless `has_torch()`."""
    if not has_torch():
        raise UserError(f"{subject} needs torch and transformers: pip install torch transformers")


def should_use_gpu() -> bool:
    """Return whether `spacy.prefer_gpu()` has selected a GPU and torch is installed."""
    ops = get_current_ops()
    if not (ops.device_type == "gpu" or isinstance(ops, MPSOps)):
        return False
    if not has_torch():
        warnings.warn("The encoder stays on the CPU. Install the 'gpu' extra.", stacklevel=1)
    return has_torch()
