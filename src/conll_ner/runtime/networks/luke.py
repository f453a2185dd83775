"""LUKE (Yamada et al. 2020), which takes each candidate span as an input beside the subwords."""

from typing import Any

import numpy as np
import torch
from tokenizers.processors import TemplateProcessing
from torch import nn

from ..batching.packed_batch import PackedBatch
from ..pretrained.hub import open_model
from ..pretrained.loading import load_encoder
from ..pretrained.model_files import get_special_ids, load_tokenizer
from ..tokenization.span_lengths import MAX_SPAN_WORDS_KEY, SpanTokenizer
from .transformer import Transformer

SPANS_PER_PASS = 256  # they attend to one another, so changing this changes a model's scores

_MASK_ENTITY_ID = 1  # in the reduced entity table, whose other row is the padding
_MAX_MENTION_LENGTH = 30  # the subwords whose positions a span has
_PASSES_PER_CALL = 8


def load_luke(name: str, max_words: int) -> tuple[Any, SpanTokenizer]:
    """Load LUKE without its 500,000 entity embeddings, which span classification never uses."""
    with open_model(name) as directory:
        tokenizer, luke = load_tokenizer(directory), load_encoder(directory)
        if luke.config.model_type != "luke":
            raise ValueError(f"its model_type is {luke.config.model_type}, expected luke")
        entity_ids = [tokenizer.entity_pad_token_id, tokenizer.entity_mask_token_id]
        table = luke.get_entity_embeddings().weight.detach()[entity_ids]
        luke.set_entity_embeddings(nn.Embedding.from_pretrained(table, False, padding_idx=0))
        luke.config.update({"entity_vocab_size": len(entity_ids), MAX_SPAN_WORDS_KEY: max_words})
        # The Japanese and multilingual tokenizers add their special tokens in Python.
        backend, first, last = tokenizer.backend_tokenizer, tokenizer.cls_token, tokenizer.sep_token
        special_tokens = [(first, tokenizer.cls_token_id), (last, tokenizer.sep_token_id)]
        backend.post_processor = TemplateProcessing([first, "$A", last], None, special_tokens)
        return luke, SpanTokenizer(backend.to_str(), *get_special_ids(tokenizer), max_words)


class Luke(Transformer):
    """For each span length, a token gets the vectors of the first subword, last subword and entity.

    They are zeros if there is no such candidate span, or if it extends past the window.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.max_words: int = getattr(self.config, MAX_SPAN_WORDS_KEY)
        self.width *= 3 * self.max_words

    def forward(self, batch: PackedBatch) -> torch.Tensor:
        """Return the vectors of the spans that start at each token of `batch`."""
        first_subwords, windows = batch.output_indices, batch.get_output_windows()
        lengths = batch.shapes[first_subwords, 2:]  # (token_count, max_words)
        max_lengths = batch.offsets[windows + 1] - 1 - first_subwords
        tokens, columns = ((lengths > 0) & (lengths <= max_lengths[:, None])).nonzero()
        starts, lengths = batch.positions[first_subwords[tokens]], lengths[tokens, columns]
        outputs = []
        for window in np.unique(windows[tokens]):
            (spans,) = (windows[tokens] == window).nonzero()
            ids = batch.ids[batch.offsets[window] : batch.offsets[window + 1]]
            passes = np.array_split(spans, -(-len(spans) // SPANS_PER_PASS))
            for index in range(0, len(passes), _PASSES_PER_CALL):
                group = passes[index : index + _PASSES_PER_CALL]
                outputs.append(self._encode_spans(ids, starts, lengths, group))
        shape = len(first_subwords) * self.max_words, self.width // self.max_words
        requires_grad = self.training and not outputs  # so that `backward` works without spans
        vectors = torch.zeros(shape, device=self.device, requires_grad=requires_grad)
        if outputs:
            (rows,) = self.to_tensors(tokens * self.max_words + columns)
            vectors[rows] = torch.cat(outputs).float()
        return vectors.view(len(first_subwords), self.width)

    def _encode_spans(self, ids: Any, starts: Any, lengths: Any, passes: list[Any]) -> torch.Tensor:
        """Run the window `ids` once for each of `passes`, of which the first has the most spans."""
        is_span = np.arange(len(passes[0])) < np.array(list(map(len, passes)))[:, None]
        spans, steps = np.concatenate(passes), np.arange(_MAX_MENTION_LENGTH)
        starts, lengths = starts[spans], lengths[spans]
        positions = np.full((*is_span.shape, _MAX_MENTION_LENGTH), -1)
        positions[is_span] = np.where(steps < lengths[:, None], starts[:, None] + steps, -1)
        arrays = np.tile(ids, (len(passes), 1)), is_span * _MASK_ENTITY_ID, positions
        input_ids, entity_ids, entity_positions = self.to_tensors(*arrays)
        rows, slots, first, last = self.to_tensors(*is_span.nonzero(), starts, starts + lengths - 1)
        with self.enable_autocast():
            output = self.transformer(
                input_ids=input_ids,
                attention_mask=torch.ones_like(input_ids),
                entity_ids=entity_ids,
                entity_attention_mask=entity_ids,
                entity_position_ids=entity_positions,
            )
        states = output.last_hidden_state
        entities = output.entity_last_hidden_state[rows, slots]
        return torch.cat([states[rows, first], states[rows, last], entities], dim=1)
