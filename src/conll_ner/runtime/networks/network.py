"""The base class of the torch modules."""

import copy
import os
import sys
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import nn

from ..artifacts.quantization import Weights
from ..threads import get_thread_count

# A forked process, as `nlp.pipe(n_process=2)` creates, would deadlock on its parent's threads.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Network(nn.Module):
    """`forward` maps a `PackedBatch` to float32 rows, one for each of its `output_indices`.

    `config` has a `model_type`, and its `to_json_string` returns what is stored.
    """

    is_packed = False  # whether it computes without padding

    def __init__(self, config: Any, width: int, mixed_precision: bool) -> None:
        super().__init__()
        self.config, self.width, self.mixed_precision = config, width, mixed_precision
        self.max_length: int | None = None  # of a window, in subwords

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return next(self.parameters()).device

    @property
    def uses_bfloat16(self) -> bool:
        """Whether the forward pass runs under autocast."""
        return self.mixed_precision and has_fast_bfloat16(self.device)

    def get_weights(self) -> Weights:
        """Return the weights to store."""
        return to_numpy(self.state_dict())

    def move_to(self, device: torch.device, threads: int) -> None:
        """Move to `device`, and apply `threads`. torch's default ignores a container's quota."""
        self.to(device)
        if device.type == "cuda":  # cuDNN's attention builds a plan for each new batch shape
            torch.backends.cuda.enable_cudnn_sdp(False)
        thread_count = get_thread_count(threads)
        torch.set_num_threads(threads or min(thread_count, torch.get_num_threads()))

    def to_tensors(self, *arrays: NDArray[Any]) -> list[torch.Tensor]:
        """Return `arrays` as tensors on this module's device."""
        device = self.device
        return [copy_to_device(torch.from_numpy(array), device) for array in arrays]

    def enable_autocast(self) -> torch.autocast:
        """Return the context in which the forward pass runs."""
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.uses_bfloat16)

    def copy_for_inference(self) -> Self:
        """Return a copy that stays in evaluation mode, so that no thread has to switch modes.

        It shares the weights, except those that autocast would convert again on every call.
        """
        weights: dict[int, Any] = {id(weight): weight for weight in self.parameters()}
        if self.uses_bfloat16:
            for module in self.modules():
                if isinstance(module, nn.Linear):
                    for weight in module.parameters():
                        weights[id(weight)] = nn.Parameter(weight.detach().bfloat16(), False)
        return copy.deepcopy(self, weights).eval()


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return `tensor` on `device`. A copy from pinned memory does not wait for CUDA's queue."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_numpy(tensors: dict[str, torch.Tensor]) -> Weights:
    """Return `tensors` as contiguous arrays in host memory."""
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}
