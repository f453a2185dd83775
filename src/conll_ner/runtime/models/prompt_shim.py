"""The shim of `open_ner` and `answerer`, which share a frozen base model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thinc.api import NumpyOps
from thinc.util import get_torch_default_device

from ..artifacts.adapter import Adapter
from ..artifacts.quantization import Weights
from ..batching.packed_batch import PackedBatch, WindowInput, pack_windows
from ..batching.windows import MIN_WINDOW_LENGTH
from ..errors import UserError
from ..prompts import base_model
from ..prompts.base_model import DEFAULT_MODEL, BaseModel
from ..tokenization.template import WindowOutput
from .shim import EngineShim

if TYPE_CHECKING:
    import torch

    from ..backends.onnx_backend import OnnxBackend
    from ..networks.lora import PromptTransformer

_AUTO, _NONE = "auto", "none"  # values of the settings `model` and `adapter`
_OPS = NumpyOps()

Windows = Sequence[WindowInput]


def multiply_transposed(left: Any, right: Any) -> Any:
    """Return `left @ right.T` on this thread. NumPy's threads would compete with ONNX Runtime's."""
    return _OPS.gemm(_OPS.as_contig(left), _OPS.as_contig(right), trans2=True)


class PromptShim(EngineShim):
    """It loads on first use, so that building a config or opening a pipeline downloads nothing.

    If the setting `adapter` is None, it outputs start and end logits, and otherwise vectors.
    """

    def __init__(self, model: str, adapter: str | None, threads: int, int8: bool) -> None:
        super().__init__(threads)
        self._model_setting, self._adapter_setting = model, adapter
        self._base: BaseModel | None = None
        self._adapter: Adapter | None = None
        self._is_adapter_stale = False  # whether training has changed the network since
        self._allows_int8 = int8
        self._merged_backend: OnnxBackend | None = None  # outdated once the adapter changes
        self._device: torch.device | None = None

    def load(self) -> BaseModel:
        """Load the base model and the adapter unless they are loaded, and return the base model."""
        with base_model.get_load_lock():
            return self._base or self._load_from_settings()

    @property
    def base(self) -> BaseModel:
        """The base model."""
        return self.load()

    @property
    def has_adapter(self) -> bool:
        """Whether an adapter is loaded or initialized."""
        self.load()
        return self._adapter is not None

    @property
    def adapter(self) -> Adapter:
        """The adapter, with the latest trained weights."""
        with base_model.get_load_lock():
            base = self.base
            if self._adapter is None:
                raise UserError(
                    f"open_ner has no adapter for '{base.name}'. Train one, set 'adapter' to the "
                    "path of one, or remove the setting 'model'."
                )
            if self._is_adapter_stale:
                weights = self.network.get_weights()
                self._adapter = replace(self._adapter, weights=weights, calibration=None)
                self._is_adapter_stale, self._merged_backend = False, None
            return self._adapter

    @property
    def network(self) -> "PromptTransformer":
        """The torch module: the shared base model, or this pipe's copy with its adapter."""
        if self._adapter_setting is None:
            return self._get_base_network()
        with base_model.get_load_lock():
            if self._network is None:
                self._network = self._get_base_network().copy_with_adapter(self.adapter.weights)
        network: PromptTransformer = self._network
        return network

    def set_weights(self, base: BaseModel, adapter: Adapter | None) -> BaseModel:
        """Use `base` with `adapter`, which must have been trained on it. Return `base`."""
        if adapter and adapter.digest != base.digest:
            raise UserError(
                f"The adapter was trained on other weights than those of '{base.name}'. Set "
                f"'model' to the original revision of '{adapter.base}', or retrain the adapter."
            )
        self._base, self._adapter, self.family = base, adapter, base.family
        self._network, self._inference_network, self._is_adapter_stale = None, None, False
        self._merged_backend = None
        return base

    def initialize_adapter(self, rank: int) -> None:
        """Create an untrained adapter of the given `rank`."""
        self.set_weights(self.base, Adapter(self.base.name, self.base.digest, [], {}))
        self._network = self._get_base_network().copy_with_adapter({}, rank)
        self._is_adapter_stale = True

    def center_head(self, sample: Windows) -> None:
        """Center the head of a new adapter on the vectors of the windows `sample`."""
        batches = self.iter_training_outputs(sample)
        self.network.center_head([output for batch in batches for _, output in batch])
        self._is_adapter_stale = True

    def round_adapter(self) -> None:
        """Round the adapter to float16. A network in training keeps its float32 weights."""
        self._adapter, self._merged_backend = self.adapter.round_to_float16(), None

    def set_calibration(self, calibration: Sequence[float] | None) -> None:
        """Set the adapter's `calibration`, which the next training step discards."""
        self._adapter = replace(self.adapter, calibration=calibration)

    def record_types(self, types: set[str]) -> None:
        """Add `types` to the entity types that the adapter was trained on."""
        if self._adapter and not types <= set(self._adapter.types):
            self._adapter = replace(self._adapter, types=sorted({*self._adapter.types, *types}))

    def get_content_length(self, window: int) -> int:
        """Return the number of subwords for prompt and text, given the setting `window`."""
        length, special_count = min(window, self.base.max_length), self.base.template.special_count
        if length < (min_length := 2 * MIN_WINDOW_LENGTH + special_count):
            raise UserError(
                f"Windows of {length} subwords are too short. The setting 'window' and the "
                f"model's positions must both allow {min_length}."
            )
        return length - special_count

    def move_to(self, device: "torch.device") -> None:
        """Run on `device` from now on."""
        if self._network and self._network.device != device:
            self.set_weights(self.base, self.adapter)
        self._device = device
        super().move_to(device)

    def run_windows(self, windows: Windows, on_window: Callable[[int, WindowOutput], Any]) -> None:
        """Call `on_window` with each index in `windows` and its NumPy output, on any thread."""
        base, batches = self.base, self._pack_windows(windows, is_train=False)
        answer_head = None
        if backend := self.onnx_backend:  # the graph ends before the answer head
            answer_head = base.answer_head if self._adapter_setting is None else None
            lora_weights = self._get_lora_weights()
            if not backend.uses_int8:
                batches = (replace(batch, lora_weights=lora_weights) for batch in batches)

        def dispatch_outputs(batch: PackedBatch, rows: Any) -> None:
            for index, output in self._split_output(windows, batch, rows, answer_head):
                on_window(index, output)

        self.run(batches, _OPS, dispatch_outputs)

    def iter_training_outputs(self, windows: Windows) -> Iterator[list[tuple[int, WindowOutput]]]:
        """Yield the indices and torch outputs of `windows` by batch, to bound gradient memory."""
        for batch in self._pack_windows(windows, is_train=True):
            yield list(self._split_output(windows, batch, self.network(batch)))

    def finish_update(self, optimizer: Any) -> None:
        """Apply the adapter's accumulated gradients with `optimizer`."""
        if self._network:
            super().finish_update(optimizer)
            self._is_adapter_stale = True

    def _pack_windows(self, windows: Windows, is_train: bool) -> Iterator[PackedBatch]:
        base, packing = self.base, self.get_packing(is_train=is_train)
        return pack_windows(windows, base.template, base.max_length, packing)

    def _split_output(
        self, windows: Windows, batch: PackedBatch, rows: Any, head: Any = None
    ) -> Iterator[tuple[int, WindowOutput]]:
        # Callbacks run on the pool's threads, which must not wait for the load lock.
        assert self._base is not None
        for index, (start, end) in zip(batch.window_indices, pairwise(batch.offsets), strict=True):
            output = rows[start:end]
            if head:  # for each window, so that the result is independent of the batch
                output = multiply_transposed(output, head[0]) + head[1]
            yield index, self._base.template.split_output(output, len(windows[index].prompt))

    def _get_onnx_backend(self) -> "OnnxBackend | None":
        with base_model.get_load_lock():
            base, threads = self.base, self._threads
            float_backend = base.get_onnx_backend(threads)
            has_weights = self._adapter_setting is None or self._adapter
            if not (float_backend and self._allows_int8 and has_weights):
                return float_backend
            lora_weights = self._get_lora_weights()
            if self._merged_backend is None:
                self._merged_backend = base.get_int8_backend(lora_weights, threads) or float_backend
            return self._merged_backend

    def _get_lora_weights(self) -> Weights:
        is_adapted = self._adapter_setting is not None
        return self.adapter.lora_weights if is_adapted else self.base.empty_lora_weights

    def _get_base_network(self) -> "PromptTransformer":
        return self.base.get_network(self._device or get_torch_default_device(), self._threads)

    def _load_from_settings(self) -> BaseModel:
        model, setting = self._model_setting, self._adapter_setting
        if setting is None or setting == _NONE:
            name = DEFAULT_MODEL if model == _AUTO else model
            return self.set_weights(base_model.fetch_base_model(name), None)
        path = base_model.get_ready_made_adapter() if setting == _AUTO else Path(setting)
        try:
            adapter = Adapter.from_bytes(path.read_bytes(), str(path))
        except OSError as error:
            raise UserError(
                f"Cannot read the adapter {path}: {error.strerror}. Set 'adapter' to the file "
                "open_ner/adapter.safetensors of a trained pipeline."
            ) from error
        base = base_model.fetch_base_model(adapter.base if model == _AUTO else model)
        is_applicable = setting != _AUTO or adapter.digest == base.digest
        return self.set_weights(base, adapter if is_applicable else None)
