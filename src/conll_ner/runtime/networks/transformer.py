"""A transformers model as a `Network`."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ..artifacts.model_artifact import ModelArtifact
from ..artifacts.quantization import Weights
from ..batching.packed_batch import PackedBatch
from ..pretrained.loading import restore_model
from ..pretrained.model_files import get_max_length
from ..tokenization.word_shapes import NO_SHAPE, SHAPE_COUNT, SHAPE_TABLE
from .kernels import PADDED_ATTENTION, install_fast_kernels
from .network import Network, to_numpy
from .packed_attention import (
    PACKED_ATTENTION,
    FlashWindows,
    SplitWindows,
    Windows,
    has_flash_attention,
)

# Their subwords interact only through attention, and their positions are an input.
_ROBERTA_TYPES = {"roberta", "xlm-roberta", "camembert"}
_PACKED_TYPES = {"bert", "distilbert", "modernbert", *_ROBERTA_TYPES}
# The rows of a table, which takes a `PackedBatch` to the device in one copy.
_IDS, _POSITIONS, _TYPE_IDS, _OUTPUT_INDICES, OFFSETS, _SHAPES = range(6)


class Transformer(Network):
    """With `word_shapes`, an embedding of each subword's shape is added to its input embedding."""

    uses_type_ids = False

    def __init__(self, transformer: Any, padding_id: int, word_shapes: bool, mixed_precision: bool):
        super().__init__(transformer.config, transformer.config.hidden_size, mixed_precision)
        self.transformer, self.padding_id = transformer, padding_id
        self.max_length, model_type = get_max_length(self.config), self.config.model_type
        can_pack = model_type in _PACKED_TYPES and not self.config.to_dict().get("is_decoder")
        self._first_position = self.config.pad_token_id + 1 if model_type in _ROBERTA_TYPES else 0
        attention_name = PACKED_ATTENTION if can_pack else PADDED_ATTENTION
        self.is_packed = install_fast_kernels(transformer, attention_name) == PACKED_ATTENTION
        self.shapes: nn.Embedding | None = None
        if word_shapes:
            table = torch.zeros(SHAPE_COUNT, transformer.get_input_embeddings().embedding_dim)
            self.shapes = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=NO_SHAPE)

    @classmethod
    def from_artifact(cls, artifact: ModelArtifact, mixed_precision: bool) -> Self:
        """Return the network that is stored in `artifact`."""
        weights, padding_id = dict(artifact.load_weights()), artifact.metadata["padding_id"]
        shape_table = weights.pop(SHAPE_TABLE, None)
        transformer = restore_model(artifact.config_json, weights)
        network = cls(transformer, padding_id, shape_table is not None, mixed_precision)
        if network.shapes is not None:
            network.shapes.load_state_dict({"weight": torch.tensor(shape_table)})
        return network

    def get_weights(self) -> Weights:
        """Return the weights under transformers' names, and the shape embeddings."""
        shape_table = {} if self.shapes is None else {SHAPE_TABLE: self.shapes.weight}
        return to_numpy({**self.transformer.state_dict(), **shape_table})

    @property
    def uses_flash_attention(self) -> bool:
        """Whether one kernel attends in all windows, which CUDA graphs need."""
        if not (self.is_packed and self.uses_bfloat16):
            return False
        head_width = self.config.hidden_size // self.config.num_attention_heads
        return has_flash_attention(self.device, head_width)

    def forward(self, batch: PackedBatch) -> torch.Tensor:
        """Run the transformer, and return the rows of `batch.output_indices`."""
        if not self.is_packed:
            return self._forward_padded(batch)
        (table,), lengths = self.to_tensors(build_table(batch)), np.diff(batch.offsets).tolist()
        windows: Windows = SplitWindows(lengths)
        if self.uses_flash_attention:
            windows = FlashWindows(table[OFFSETS, : len(batch.offsets)].int(), max(lengths))
        return select_output_rows(self.encode_packed(table, windows), table, batch)

    def encode_packed(self, table: torch.Tensor, windows: Windows) -> torch.Tensor:
        """Return a row for each subword in `table`, which is from `build_table`."""
        inputs = table[:, None, :-1]  # one sequence
        positions, shapes = inputs[_POSITIONS] + self._first_position, inputs[_SHAPES:]
        options = {"position_ids": positions, "windows": windows}
        return self._run_transformer(inputs[_IDS], inputs[_TYPE_IDS], shapes, **options)

    def _forward_padded(self, batch: PackedBatch) -> torch.Tensor:
        mask, table = batch.get_padding_mask(), build_table(batch)
        padded = np.zeros((len(table), *mask.shape), dtype=np.int64)
        padded[_IDS], padded[_SHAPES:] = self.padding_id, NO_SHAPE
        padded[:, mask] = table[:, :-1]
        arrays = padded, mask, np.flatnonzero(mask)[batch.output_indices]
        inputs, attention_mask, indices = self.to_tensors(*arrays)
        tensors = inputs[_IDS], inputs[_TYPE_IDS], inputs[_SHAPES:]
        rows = self._run_transformer(*tensors, attention_mask=attention_mask)
        return rows.index_select(0, indices).float()

    def _run_transformer(
        self, ids: torch.Tensor, type_ids: torch.Tensor, shapes: torch.Tensor, **inputs: Any
    ) -> torch.Tensor:
        if self.uses_type_ids:
            inputs["token_type_ids"] = type_ids
        with self.enable_autocast():
            if self.shapes is None:
                inputs["input_ids"] = ids
            else:
                embeddings = self.transformer.get_input_embeddings()(ids)
                inputs["inputs_embeds"] = embeddings + self.shapes(shapes).sum(0)
            return self._select_output(self.transformer(**inputs)).flatten(0, 1)

    def _select_output(self, output: Any) -> torch.Tensor:
        hidden: torch.Tensor = output.last_hidden_state  # (sequence_count, length, width)
        return hidden


def build_table(batch: PackedBatch | None, size: int = 0, max_length: int = 0) -> NDArray[np.int64]:
    """Return the arrays of `batch` as rows of length `size + 1`. `size` defaults to its subwords.

    Any remaining subwords form windows of up to `max_length`, and the last windows are empty.
    """
    count, window_count = (len(batch.ids), len(batch.offsets) - 1) if batch else (0, 0)
    size = size or count
    table = np.zeros((_SHAPES + 2, size + 1), dtype=np.int64)
    padding_offsets = count + max_length * np.arange(size + 1 - window_count)
    table[OFFSETS, window_count:] = np.minimum(padding_offsets, size)
    if batch:
        table[_IDS, :count], table[_POSITIONS, :count] = batch.ids, batch.positions
        table[_TYPE_IDS, :count] = 0 if batch.type_ids is None else batch.type_ids
        table[_OUTPUT_INDICES, : len(batch.output_indices)] = batch.output_indices
        table[OFFSETS, :window_count], table[_SHAPES:, :count] = batch.offsets[:-1], batch.shapes.T
    return table


def select_output_rows(rows: torch.Tensor, table: torch.Tensor, batch: PackedBatch) -> torch.Tensor:
    """Return a float32 copy of those `rows` that `batch`, which is in `table`, has outputs for."""
    return rows.index_select(0, table[_OUTPUT_INDICES, : len(batch.output_indices)]).float()
