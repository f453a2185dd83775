"""Converts a shuffle group of Examples to batches of arrays, so that a step needs no Doc."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.training import Example

from ..runtime.batching.doc_batch import DocBatch, iter_batches
from ..runtime.batching.packed_batch import PackedBatch, WindowInput, pack_windows
from ..runtime.components.encoder import Encoder
from ..runtime.components.entities import Crossings, EntityPipe
from ..runtime.components.tagging import TaggingPipe
from ..runtime.models.encoder import get_packing, get_window_length
from ..runtime.soft_tags import SoftTags, get_soft_tags
from .batching import Batcher, WindowReader, split_at_random

_ENCODING_DOC_COUNT, _ENCODING_TOKEN_COUNT = 256, 10_000  # for one call of the subword tokenizer


class PreparedBatch(NamedTuple):
    """The input and the targets of one step. A target has a row for each output row of `parts`."""

    parts: list[PackedBatch]
    gold_tags: NDArray[np.int16]  # (row_count, head_count)
    soft_tags: SoftTags  # for the heads that have any
    word_count: int
    crossings: list[tuple[str, Crossings]]  # by the name of an entity pipe


class _Window(NamedTuple):
    input: WindowInput
    gold_tags: NDArray[np.int16]
    soft_tags: SoftTags
    word_count: int
    crossings: list[tuple[str, Crossings]]  # the first window of a Doc has those of the whole Doc


@dataclass(frozen=True)
class BatchPreparer:
    """It uses neither torch nor the weights, so a forked process can run it beside a GPU."""

    nlp: Language
    encoder: Encoder
    heads: Mapping[str, TaggingPipe]
    batcher: Batcher

    def prepare_group(self, reader: WindowReader) -> list[PreparedBatch]:
        """Return the shuffled batches of one pass over `reader`. Uses Python's `random`."""
        model, tokenizer = self.encoder.model, self.encoder.shim.tokenizer
        max_length = get_window_length(model, reader.window) - tokenizer.special_count
        # The gold tags belong to the reference's tokens.
        articles = (Example(eg.reference, eg.reference) for eg in reader.articles(self.nlp))
        windows: list[_Window] = []
        for examples in iter_batches(articles, _ENCODING_DOC_COUNT, _ENCODING_TOKEN_COUNT):
            windows += self._split_examples(examples, max_length)
        batches = self.batcher.split_group(
            windows, lambda window: len(window.input.ids) + tokenizer.special_count
        )
        return list(map(self._pack_batch, batches))

    def _split_examples(self, examples: list[Example], max_length: int) -> Iterator[_Window]:
        for head in self.heads.values():
            head.require_known_labels(examples)
        batch = DocBatch(example.reference for example in examples)
        encoding = self.encoder.shim.tokenizer(*batch.docs)
        for example, start in zip(examples, batch.offsets, strict=False):
            doc, end = example.reference, start + len(example.reference)
            offsets = encoding.offsets[start : end + 1] - (base := encoding.offsets[start])
            columns = [head.get_gold_tags(example) for head in self.heads.values()]
            gold_tags, is_word = np.array(columns, np.int16).T, ~batch.is_blank[start:end]
            crossings = [
                (name, head.measure_crossings([example]))
                for name, head in self.heads.items()
                if isinstance(head, EntityPipe)
            ]
            for window in split_at_random(doc, offsets, encoding.breaks[start:end], max_length):
                tokens = window.start + np.diff(offsets[window.start : window.end + 1]).nonzero()[0]
                subwords = slice(base + window.subword_start, base + window.subword_end)
                ids, shapes = encoding.ids[subwords], encoding.shapes[subwords]
                yield _Window(
                    WindowInput(ids, shapes, tokens, offsets[tokens] - window.subword_start),
                    gold_tags[tokens],
                    {name: table[tokens] for name, table in get_soft_tags(doc).items()},
                    int(is_word[tokens].sum()),
                    crossings,
                )
                crossings = []

    def _pack_batch(self, windows: list[_Window]) -> PreparedBatch:
        model, template = self.encoder.model, self.encoder.shim.tokenizer.template
        inputs, packing = [window.input for window in windows], get_packing(model, is_train=True)
        parts = list(pack_windows(inputs, template, get_window_length(model), packing))
        windows = [windows[index] for part in parts for index in part.window_indices]
        return PreparedBatch(
            parts,
            np.concatenate([window.gold_tags for window in windows]),
            {
                name: _join_soft_tags(windows, name, head.output_count)
                for name, head in self.heads.items()
                if any(name in window.soft_tags for window in windows)
            },
            sum(window.word_count for window in windows),
            [entry for window in windows for entry in window.crossings],
        )


def _join_soft_tags(windows: Iterable[_Window], name: str, tag_count: int) -> NDArray[Any]:
    """Concatenate the soft tags for the head `name`, with zeros for a window that has none."""
    return np.concatenate(
        [
            window.soft_tags[name]
            if name in window.soft_tags
            else np.zeros((len(window.gold_tags), tag_count), np.float16)
            for window in windows
        ]
    )
