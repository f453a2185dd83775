"""Connects a model to thinc: selects its backend, packs its batches and updates its weights.

thinc's own PyTorchShim switches modes around each call, which gives wrong results under threads,
has mixed precision only on CUDA, and stores weights as a pickle.
"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from spacy.language import Language
from thinc.api import Ops, Shim, torch2xp, xp2torch

from ..backends.backend import ONNX_PACKING, Backend, BatchCallback, get_torch_packing
from ..backends.torch_support import should_use_gpu
from ..batching.packed_batch import PackedBatch, Packing
from ..families.family import ModelFamily
from ..optimizer import NetworkOptimizer

if TYPE_CHECKING:
    import torch

    from ..backends.onnx_backend import OnnxBackend
    from ..backends.torch_backend import Forward, TorchBackend
    from ..networks.network import Network


class EngineShim(Shim):
    """Runs a model on ONNX Runtime if it has a graph and is on a CPU, and otherwise in torch.

    Subclasses supply the weights, which `EncoderShim` owns and `PromptShim` shares.
    """

    def __init__(self, threads: int) -> None:
        super().__init__(None)
        self.device_type: str | None = None  # None follows `spacy.prefer_gpu()`
        self.family = ModelFamily()
        self._threads = threads
        self._network: Any = None  # the torch module that is trained, once it is built
        self._inference_network: Forward | None = None

    @property
    def on_cpu(self) -> bool:
        """Whether the model runs on a CPU."""
        return self.device_type == "cpu" if self.device_type else not should_use_gpu()

    @property
    def network(self) -> "Network":
        """The torch module, which is built on first use."""
        raise NotImplementedError

    @property
    def onnx_backend(self) -> "OnnxBackend | None":
        """The ONNX Runtime backend, or None if inference runs in torch."""
        return self._get_onnx_backend() if self.on_cpu else None

    @property
    def uses_int8(self) -> bool:
        """Whether inference runs in int8."""
        return (backend := self.onnx_backend) is not None and backend.uses_int8

    def get_packing(self, *, is_train: bool) -> Packing:
        """Return how to batch windows for the current backend. Training always runs in torch."""
        default, on_cpu = ONNX_PACKING, self.on_cpu
        if is_train or not self.onnx_backend:
            is_packed = self.network.is_packed
            default = get_torch_packing(is_packed=is_packed, on_cpu=on_cpu, is_train=is_train)
        return self.family.select_packing(default, on_cpu=on_cpu)

    def get_backend(self, ops: Ops) -> Backend:
        """Return the backend for inference. From torch, the output is converted for `ops`."""
        return self.onnx_backend or self.get_torch_backend(ops)

    def get_torch_backend(self, ops: Ops) -> "TorchBackend":
        """Return the torch backend, whose output is converted for `ops`."""
        from ..backends.torch_backend import TorchBackend, build_forward

        if (forward := self._inference_network) is None:
            forward = self._inference_network = build_forward(self.network)
        return TorchBackend(forward, partial(torch2xp, ops=ops))

    def run(self, batches: Iterable[PackedBatch], ops: Ops, on_batch: BatchCallback) -> None:
        """Run `batches` as `Backend.run` does, on the backend that `get_backend(ops)` returns."""
        self.get_backend(ops).run(batches, on_batch)

    def move_to(self, device: "torch.device") -> None:
        """Run on `device` from now on."""
        self.device_type, self._inference_network = device.type, None

    def finish_update(self, optimizer: Any) -> None:
        """Apply the accumulated gradients with `optimizer`, which is ours or any of thinc's."""
        network, self._inference_network = self.network, None
        if isinstance(optimizer, NetworkOptimizer):
            optimizer.step_network(self.id, network)
            return
        for name, weight in network.named_parameters():
            if weight.grad is not None:
                value, _ = optimizer((self.id, name), torch2xp(weight.data), torch2xp(weight.grad))
                weight.data, weight.grad = xp2torch(value, device=weight.device), None

    def _get_onnx_backend(self) -> "OnnxBackend | None":
        raise NotImplementedError


@runtime_checkable
class ShimPipe(Protocol):
    """`encoder`, `open_ner` or `answerer`, possibly from another wheel's copy of the runtime."""

    @property
    def shim(self) -> Any:
        """The pipe's `EngineShim`."""


def get_shims(nlp: Language) -> list[EngineShim]:
    """Return the shims of the encoders, `open_ner` pipes and `answerer` pipes in `nlp`."""
    pipes: list[Any] = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, ShimPipe)]
    return [cast(EngineShim, pipe.shim) for pipe in pipes if isinstance(pipe.shim, Shim)]
