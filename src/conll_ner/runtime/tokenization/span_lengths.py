"""LUKE's tokenizer, which also gives the length in subwords of each candidate span."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..batching.doc_batch import DocBatch
from ..batching.span_candidates import SpanCandidates
from .subwords import Encoding, SubwordTokenizer

MAX_SPAN_WORDS_KEY = "longest_span"  # in the config of a LUKE that classifies spans


class SpanTokenizer(SubwordTokenizer):
    """Adds `max_words` columns to the shapes: the lengths of the spans that start at a subword."""

    def __init__(self, tokenizer_json: str, unknown_id: int, padding_id: int, max_words: int):
        super().__init__(tokenizer_json, unknown_id, padding_id)
        self.max_words = max_words

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*super().__reduce__()[1], self.max_words)

    def _encode_batch(self, batch: DocBatch, unwrap: bool) -> Encoding:
        encoding, words = super()._encode_batch(batch, unwrap), batch.word_indices
        candidates = SpanCandidates.from_batch(batch, self.max_words)
        first, last = candidates.get_word_ranges(0, len(words))
        starts, ends = encoding.offsets[words[first]], encoding.offsets[words[last] + 1]
        lengths = np.zeros((len(encoding.ids), self.max_words), dtype=np.int64)
        lengths[starts, last - first] = ends - starts
        return replace(encoding, shapes=np.hstack([encoding.shapes, lengths]))
