"""The interface of a backend, and the packing that each backend runs fastest."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ..batching.packed_batch import PackedBatch, Packing

BatchCallback = Callable[[PackedBatch, Any], object]  # receives a batch and its output rows

ONNX_PACKING = Packing(512)  # a larger batch would not fit the CPU's cache
GRAPH_SUBWORDS = 4096  # in the largest CUDA graph; enough to occupy a large GPU


class Backend(Protocol):
    """Runs a model for inference. It is thread-safe."""

    def run(self, batches: Iterable[PackedBatch], on_batch: BatchCallback) -> None:
        """Call `on_batch` for each of `batches`, in any order and on any thread, then return."""


def get_torch_packing(*, is_packed: bool, on_cpu: bool, is_train: bool) -> Packing:
    """Return the packing for a network in torch. Only inference must be batch-invariant."""
    budget = 2048 if on_cpu else 16384
    if is_packed:  # sorted by length, because attention may need a call for each length
        return Packing(budget if is_train else min(budget, GRAPH_SUBWORDS), pad_to=1, mixed=True)
    return Packing(budget, pad_to=8 if on_cpu or is_train else 32, mixed=is_train)
