"""Word vectors, a character CNN and a BiLSTM (Ma and Hovy 2016)."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import torch
from torch import nn

from ..artifacts.model_artifact import ModelArtifact
from ..artifacts.quantization import quantize_rows
from ..batching.packed_batch import PackedBatch
from ..tokenization.word_shapes import SHAPE_COUNT
from ..tokenization.words import (
    BILSTM_MODEL_TYPE,
    CHARACTER_ID_COUNT,
    KERNEL_SIZE,
    MAX_WORD_IDS,
    Lexicon,
)
from .kernels import Dropout
from .network import Network

_CHARACTER_WIDTH, _FILTER_COUNT, _SHAPE_WIDTH, _TRAINED_WORD_WIDTH = 32, 64, 16, 100
_WORD_VECTOR_STD = 0.5
_WORD_DROPOUT = 0.05  # trains the character CNN to represent unknown words


@dataclass(frozen=True)
class BiLstmConfig:
    """The field names are the keys of the stored config.json."""

    ids: int  # the tokenizer's vocabulary size
    rows: int  # the number of word vectors
    word_width: int
    parts: int  # the maximum number of IDs for one word
    padding_id: int
    pretrained: bool
    hidden: int
    dropout: float
    model_type: str = BILSTM_MODEL_TYPE

    def to_json_string(self) -> str:
        """Return the content of config.json."""
        return json.dumps(asdict(self))


class BiLstm(Network):
    """Pretrained vectors are frozen, in int8, so that unseen words stay close to similar ones.

    The attribute names are the stored tensor names.
    """

    codes: torch.Tensor
    scales: torch.Tensor
    rows: torch.Tensor

    def __init__(self, config: BiLstmConfig) -> None:
        super().__init__(config, 2 * config.hidden, mixed_precision=False)
        if config.pretrained:
            self.register_buffer("codes", torch.zeros(config.rows, config.word_width).char())
            self.register_buffer("scales", torch.zeros(config.ids, 1))
            self.register_buffer("rows", torch.zeros(config.ids, dtype=torch.int32))
        else:
            self.words = nn.Embedding(config.ids, config.word_width, config.padding_id)
            self.words.weight.data *= _WORD_VECTOR_STD / 5  # or a rare word would remain noise
        self.letters = nn.Embedding(CHARACTER_ID_COUNT, _CHARACTER_WIDTH, padding_idx=0)
        self.filters = nn.Linear(KERNEL_SIZE * _CHARACTER_WIDTH, _FILTER_COUNT)
        self.shapes = nn.Embedding(SHAPE_COUNT, _SHAPE_WIDTH)
        self.dropout = Dropout(config.dropout)
        width = config.word_width + _FILTER_COUNT + _SHAPE_WIDTH
        self.onward, self.back = nn.LSTM(width, config.hidden), nn.LSTM(width, config.hidden)

    @classmethod
    def from_lexicon(cls, lexicon: Lexicon, hidden: int, dropout: float) -> Self:
        """Return an untrained network for `lexicon`, with `hidden` units in each direction."""
        tokenizer, rows, vectors = lexicon
        row_count, width = (len(rows), _TRAINED_WORD_WIDTH) if vectors is None else vectors.shape
        sizes = len(rows), row_count, width, 1 if tokenizer.has_one_id_per_word else MAX_WORD_IDS
        config = BiLstmConfig(*sizes, tokenizer.padding_id, vectors is not None, hidden, dropout)
        network = cls(config)
        if vectors is not None:
            codes, scales = quantize_rows(vectors)
            scales = scales[rows] * _WORD_VECTOR_STD / np.sqrt(np.square(vectors).mean())
            scales[tokenizer.padding_id] = 0
            network.codes[:], network.rows[:] = torch.from_numpy(codes), torch.from_numpy(rows)
            network.scales[:, 0] = torch.from_numpy(scales)
        return network

    @classmethod
    def from_artifact(cls, artifact: ModelArtifact) -> Self:
        """Return the network that is stored in `artifact`."""
        network = cls(BiLstmConfig(**json.loads(artifact.config_json)))
        weights = artifact.load_weights()
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return network

    def forward(self, batch: PackedBatch) -> torch.Tensor:
        """Return both directions' states for `batch`. In each, padding follows the last word."""
        unique_ids, inverse = np.unique(batch.ids, axis=0, return_inverse=True)
        ids, word_indices, shapes = self.to_tensors(unique_ids, inverse.ravel(), batch.shapes)
        words = self._embed_words(ids[:, : self.config.parts]).index_select(0, word_indices)
        if self.training:
            words = words * (torch.rand_like(words[:, :1]) >= _WORD_DROPOUT)
        ngrams = self.letters(ids[:, MAX_WORD_IDS:].unfold(1, KERNEL_SIZE, 1)).flatten(2)
        characters = self.filters(ngrams).max(dim=1).values.index_select(0, word_indices)
        inputs = self.dropout(torch.cat([words, characters, self.shapes(shapes).sum(dim=1)], dim=1))

        firsts, lasts = batch.offsets[:-1], batch.offsets[1:] - 1
        steps, windows = np.arange((lasts - firsts).max() + 1)[:, None], batch.get_output_windows()
        outputs = []
        for lstm, origins, direction in ((self.onward, firsts, 1), (self.back, lasts, -1)):
            order = (origins + direction * steps).clip(firsts, lasts)  # (step_count, window_count)
            state_order = abs(batch.output_indices - origins[windows]) * len(firsts) + windows
            input_indices, state_indices = self.to_tensors(order.ravel(), state_order)
            states, _ = lstm(inputs.index_select(0, input_indices).view(*order.shape, -1))
            outputs.append(states.flatten(0, 1).index_select(0, state_indices))
        return torch.cat(outputs, dim=1)

    def _embed_words(self, ids: torch.Tensor) -> torch.Tensor:
        """Dividing a word's sum by the square root of its ID count preserves the norm."""
        is_frozen = self.config.pretrained
        vectors = self.codes[self.rows[ids]] * self.scales[ids] if is_frozen else self.words(ids)
        counts = (ids != self.config.padding_id).sum(dim=1, keepdim=True)
        return torch.div(vectors.sum(dim=1), counts.clamp(min=1).sqrt())
