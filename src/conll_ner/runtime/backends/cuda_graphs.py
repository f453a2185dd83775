"""Runs a transformer as CUDA graphs. Launching its kernels one by one takes longer than they run.

A graph has fixed shapes, so each batch is padded with windows whose output is dropped.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..batching.packed_batch import PackedBatch
from ..networks.network import Network
from ..networks.packed_attention import FlashWindows
from ..networks.transformer import OFFSETS, Transformer, build_table, select_output_rows
from .backend import GRAPH_SUBWORDS

_MIN_SUBWORDS = 32
_MAX_WINDOWS = 256  # each costs attention some empty thread blocks
_MIN_MEAN_WINDOW_LENGTH = 8

_lock = Lock()  # a process can capture one graph at a time, and the cuBLAS settings are global


class _StaticInput:
    """The input tensor of a graph of `network` for `size` subwords."""

    def __init__(self, network: Transformer, size: int) -> None:
        self._network, self._size = network, size
        self._max_length = min(size, network.max_length or size)
        padding_count = -(-size // self._max_length)  # of windows
        self._window_count = min(size // _MIN_MEAN_WINDOW_LENGTH, _MAX_WINDOWS)
        self._offset_count = self._window_count + padding_count + 1
        (self.table,) = network.to_tensors(build_table(None, size, self._max_length))

    def fits(self, batch: PackedBatch) -> bool:
        return len(batch.ids) <= self._size and len(batch.offsets) <= self._window_count + 1

    def load_batch(self, batch: PackedBatch) -> None:
        table = torch.from_numpy(build_table(batch, self._size, self._max_length))
        self.table.copy_(table.pin_memory(), non_blocking=True)

    def run_network(self) -> Tensor:
        windows = FlashWindows(self.table[OFFSETS, : self._offset_count].int(), self._max_length)
        return self._network.encode_packed(self.table, windows)


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    output: Any


class InferenceGraphs:
    """Computes `network(batch)`, on any thread, with a result that does not depend on the batch.

    Each power of two up to `GRAPH_SUBWORDS` has a graph, which is captured on first use. They share
    the memory for their activations.
    """

    def __init__(self, network: Transformer) -> None:
        self._network, self._device = network, network.device
        exponents = range(_MIN_SUBWORDS.bit_length() - 1, GRAPH_SUBWORDS.bit_length())
        with torch.inference_mode(False):
            self._inputs = [_StaticInput(network, 2**exponent) for exponent in exponents]
        self._graphs: dict[_StaticInput, _Graph] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(self._device)
        self._last_use = torch.cuda.current_stream(self._device).record_event()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._network,)

    def __call__(self, batch: PackedBatch) -> Tensor:
        """Return the rows of `batch`. Only a capture waits for the GPU."""
        inputs = next((each for each in self._inputs if each.fits(batch)), None)
        with _lock, torch.cuda.device(self._device):
            if inputs is None:
                with _disable_split_k():
                    return self._network.forward(batch)
            self._last_use.wait()  # the calling threads may have different streams
            if inputs not in self._graphs:
                with torch.inference_mode(False), torch.no_grad(), _disable_split_k():
                    inputs.run_network()  # initializes cuBLAS for this thread
                    self._graphs[inputs] = _capture(inputs.run_network, self._pool, self._stream)
            graph, output = self._graphs[inputs]
            inputs.load_batch(batch)
            graph.replay()
            rows = select_output_rows(output, inputs.table, batch)
            self._last_use.record()
            return rows


class TrainingGraph:
    """Computes `network(batch)` for training, with graphs for up to `subword_count` subwords.

    It calls `network` itself where graphs cannot serve: without FlashAttention, for a batch that
    does not fit, and while an earlier batch's activations or gradients are in use. Create it after
    the weights are loaded, and before the first forward pass.
    """

    def __init__(self, network: Network, subword_count: int) -> None:
        self.network, self._inputs, self._awaits_backward = network, None, False
        is_in_range = _MIN_SUBWORDS <= subword_count <= GRAPH_SUBWORDS
        if not (is_in_range and isinstance(network, Transformer) and network.uses_flash_attention):
            return
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._inputs = inputs = _StaticInput(network, subword_count)

        def compute_gradients(output: Tensor) -> Any:
            results = torch.autograd.grad(output, self._weights, self._d_output, allow_unused=True)
            # A fused optimizer needs the layout of the weights.
            return tuple(None if each is None else each.contiguous() for each in results)

        with _lock, torch.cuda.device(network.device), torch.random.fork_rng([network.device]):
            pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            with torch.no_grad():
                self._d_output = torch.zeros_like(inputs.run_network())
            compute_gradients(inputs.run_network())  # initializes cuBLAS for autograd's thread
            graph, output = _capture(inputs.run_network, pool, stream)
            self._backward = _capture(lambda: compute_gradients(output), pool, stream)
            self._forward = _Graph(graph, output.detach())

    def __call__(self, batch: PackedBatch) -> Tensor:
        """Return the rows of `batch`. Their backward pass sets the gradients of the weights."""
        inputs = self._inputs
        if not (inputs and inputs.fits(batch)) or self._is_in_use():
            rows: Tensor = self.network(batch)
            return rows
        inputs.load_batch(batch)
        self._forward.graph.replay()
        self._awaits_backward = True
        output = self._forward.output.detach().requires_grad_()
        output.register_hook(self._run_backward)
        return select_output_rows(output, inputs.table, batch)

    def _is_in_use(self) -> bool:
        return self._awaits_backward or any(weight.grad is not None for weight in self._weights)

    def _run_backward(self, d_output: Tensor) -> None:
        self._d_output.copy_(d_output)
        self._backward.graph.replay()
        for weight, gradient in zip(self._weights, self._backward.output, strict=True):
            if gradient is not None and weight.requires_grad:  # a callback may have frozen it
                weight.grad = gradient if weight.grad is None else weight.grad + gradient
        self._awaits_backward = False


def _capture(function: Callable[[], Any], pool: Any, stream: torch.cuda.Stream) -> _Graph:
    graph = torch.cuda.CUDAGraph()
    # The other modes fail if another thread uses the GPU, or if an old graph is collected.
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="relaxed"):
        return _Graph(graph, function())


@contextmanager
def _disable_split_k() -> Iterator[None]:
    """For few rows, cuBLAS would split each sum among thread blocks, which changes its rounding."""
    matmul: Any = torch.backends.cuda.matmul
    library = torch.backends.cuda.preferred_blas_library()
    reduction = (
        matmul.allow_bf16_reduced_precision_reduction,
        matmul.allow_bf16_reduced_precision_reduction_split_k,
    )
    _prefer_cublaslt()  # plain cuBLAS cannot disable it
    matmul.allow_bf16_reduced_precision_reduction = False, False
    try:
        yield
    finally:
        matmul.allow_bf16_reduced_precision_reduction = reduction
        torch.backends.cuda.preferred_blas_library(library)


def _prefer_cublaslt() -> None:
    """torch warns that this is experimental, which Python can filter only in a tensor method."""
    select_library: Any = torch.backends.cuda.preferred_blas_library
    with warnings.catch_warnings(action="ignore"):
        torch.zeros(1, device="cpu").apply_(lambda _: select_library("cublaslt").value)
