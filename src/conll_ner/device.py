"""Selects a torch device, and moves pipelines to it."""

import os

import torch
from spacy.language import Language
from thinc.util import get_torch_default_device, prefer_gpu

from .runtime.errors import UserError
from .runtime.models.shim import get_shims
from .runtime.networks.network import has_fast_bfloat16
from .runtime.threads import get_thread_count


def choose_device(name: str) -> torch.device:
    """Return the device `name`: `auto`, or a torch name such as `cpu`, `cuda:1` or `mps`."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu or torch.device("cpu")
    names = ["cpu"]
    if gpu:
        names += [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in names:
        raise UserError(f"There is no device '{name}'. Choose from: auto, {', '.join(names)}.")
    return torch.device(name)


def describe_device(device: torch.device) -> str:
    """Return a one-line description of `device`, for logs."""
    if device.type == "cpu":
        name = f"CPU, {min(get_thread_count(), torch.get_num_threads())} threads"
    else:
        name = f"GPU, {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}"
    return f"{name}, {'with' if has_fast_bfloat16(device) else 'without'} bfloat16"


def enable_determinism(device: torch.device) -> None:
    """Make training on `device` reproducible. By default, CUDA sums gradients in any order."""
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        # Filling each new tensor nearly doubles a step's kernel launches, and none is read unset.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def move_pipeline(nlp: Language, device: torch.device) -> torch.device:
    """Move our models in `nlp` to `device`, and return where it runs. Heads stay in NumPy."""
    shims = get_shims(nlp)
    for shim in shims:
        shim.move_to(device)
    return device if shims else get_torch_default_device()


def activate_thinc_device(device: torch.device) -> torch.device:
    """Return the device of other libraries' pipes: `device` if CuPy can use it, else the CPU."""
    # spacy-transformers calls from_pretrained without use_kernels=False.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    has_gpu = device.type == "cuda" and prefer_gpu(device.index or 0)
    return device if has_gpu else torch.device("cpu")
