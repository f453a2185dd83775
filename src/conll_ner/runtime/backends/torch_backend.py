"""Runs a torch module for inference, on a CPU or a GPU."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ..batching.packed_batch import PackedBatch
from ..networks.network import Network, copy_to_device
from ..networks.transformer import Transformer
from .backend import BatchCallback
from .cuda_graphs import InferenceGraphs

Forward = Callable[[PackedBatch], torch.Tensor]


def build_forward(network: Network) -> Forward:
    """Return the fastest thread-safe forward pass on the current weights of `network`."""
    network = network.copy_for_inference()
    if isinstance(network, Transformer) and network.uses_flash_attention:
        return InferenceGraphs(network)
    return network


@dataclass(frozen=True)
class TorchBackend:
    """A `Backend`. A GPU runs each batch while the CPU handles the last and packs the next."""

    forward: Forward
    convert_output: Callable[[torch.Tensor], Any]  # for `on_batch`; the only step that may block

    def run(self, batches: Iterable[PackedBatch], on_batch: BatchCallback) -> None:
        """Call `on_batch` for each of `batches`, in order."""
        running: list[tuple[PackedBatch, torch.Tensor]] = []
        for batch in batches:
            finished = [(previous, self.convert_output(output)) for previous, output in running]
            with torch.inference_mode():
                running = [(batch, self.forward(batch))]
            for previous, rows in finished:
                on_batch(previous, rows)
        for previous, output in running:
            on_batch(previous, self.convert_output(output))

    def submit_linear(
        self, batches: Iterable[PackedBatch], weight: Any, bias: Any, on_batch: BatchCallback
    ) -> Callable[[], None]:
        """Queue `batches`, and a linear layer on their rows, without waiting for a GPU.

        The result waits, then calls `on_batch` with each batch and the layer's output in NumPy.
        """
        layer: list[torch.Tensor] = []
        outputs, event = [], None
        with torch.inference_mode():
            for batch in batches:
                rows = self.forward(batch)
                if not layer:
                    layer = [
                        copy_to_device(torch.as_tensor(x), rows.device) for x in (weight, bias)
                    ]
                scores = torch.nn.functional.linear(rows, *layer)
                outputs.append((batch, scores.to("cpu", non_blocking=scores.is_cuda)))
        if layer and layer[0].is_cuda:
            event = torch.cuda.current_stream(layer[0].device).record_event()

        def wait_for_batches() -> None:
            if event is not None:
                event.synchronize()
            for batch, scores in outputs:
                on_batch(batch, scores.numpy())

        return wait_for_batches
