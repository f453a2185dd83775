"""Splits training examples into windows, and batches windows of similar length."""

import random
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ENT_IOB, ENT_TYPE, SENT_START
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..runtime.annotations import CHUNKS_KEY, ENTITIES_KEY, IOB_INSIDE
from ..runtime.batching.packed_batch import group_by_length
from ..runtime.batching.windows import Window, split_windows
from ..runtime.models.encoder import get_window_length
from ..runtime.soft_tags import copy_soft_tags
from ..runtime.tokenization.layout import BreakLevel, compute_break_levels, get_token_kind
from .words import GRAMMAR_ATTRIBUTES

Reader = Callable[[Language], Iterable[Example]]

# spaCy gives a batcher only the examples, so readers use `example.predicted.user_data`.
LENGTH_KEY = "conll_ner.pieces"  # the number of subwords
SHUFFLE_GROUP_KEY = "conll_ner.shuffle_group"  # ascending; without it, an epoch is one group

_GOLD_ATTRIBUTES: list[int | str] = [SENT_START, ENT_IOB, ENT_TYPE, *GRAMMAR_ATTRIBUTES]
_get_start = attrgetter("start")


@runtime_checkable
class GroupedReader(Protocol):
    """A reader whose epoch is too large for memory, and has parts that can be read separately."""

    def get_groups(self, nlp: Language) -> list[Reader]:
        """Return a reader for each shuffle group of one epoch. Uses Python's `random`."""


@dataclass(frozen=True)
class WindowReader:
    """Splits `articles` at random offsets into `window` subwords or fewer.

    Windows shorter than those of inference put more articles into a step, which raises accuracy.
    `encoder` names the pipe that counts subwords. If it is None, tokens are counted.
    """

    articles: Reader
    window: int = 256
    encoder: str | None = "encoder"

    def __call__(self, nlp: Language) -> Iterator[Example]:
        pipe: Any = self.encoder and nlp.get_pipe(self.encoder)
        for example in self.articles(nlp):
            doc = example.reference
            if not pipe:
                breaks = compute_break_levels(np.array([get_token_kind(t.text) for t in doc]))
                yield from _split_example(example, np.arange(len(doc) + 1), breaks, self.window, 0)
            elif pipe.model.has_dim("nO"):
                encoding = pipe.shim.tokenizer(doc)
                length = get_window_length(pipe.model, self.window)
                specials = pipe.shim.tokenizer.special_count
                yield from _split_example(
                    example, encoding.offsets, encoding.breaks, length, specials
                )
            else:  # before the encoder is initialized, spaCy reads only the labels
                yield example

    def get_groups(self, nlp: Language) -> list[Reader]:
        return [replace(self, articles=group) for group in get_groups(self.articles, nlp)]


@dataclass(frozen=True)
class Batcher:
    """A batch has at most `pieces` subwords, including padding.

    It shuffles within each shuffle group, and holds only one group in memory.
    """

    pieces: int = 1024

    def __call__(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        for group in _iter_shuffle_groups(examples):
            yield from self.split_group(
                group, lambda example: example.predicted.user_data.get(LENGTH_KEY, len(example))
            )
            group.clear()

    def split_group[Item](
        self, group: list[Item], get_length: Callable[[Item], int]
    ) -> list[list[Item]]:
        """Shuffle `group`, and return batches of items of similar length in a random order."""
        random.shuffle(group)
        batches = group_by_length(list(map(get_length, group)), self.pieces, mixed=True)
        random.shuffle(batches)
        return [[group[index] for index in indices] for indices in batches]


# The entry points of `conll_ner.Windows.v1` and `conll_ner.ByPieces.v1`.
build_window_reader, build_batcher = WindowReader, Batcher


def get_groups(reader: Reader, nlp: Language) -> list[Reader]:
    """Return the shuffle groups of one epoch of `reader`. An ordinary reader is one group."""
    return reader.get_groups(nlp) if isinstance(reader, GroupedReader) else [reader]


def _iter_shuffle_groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Unlike `groupby`, this gives few groups even if `spacy train` has shuffled `examples`."""
    group: list[Example] = []
    max_index = 0
    for example in examples:
        if (index := example.predicted.user_data.get(SHUFFLE_GROUP_KEY, 0)) > max_index:
            yield group
            group, max_index = [], index
        group.append(example)
    yield group


def split_at_random(
    doc: Doc, offsets: NDArray[np.int64], breaks: NDArray[np.int64], max_length: int
) -> list[Window]:
    """Return windows that end at gold sentences of `doc`. The first one has a random length."""
    if doc.has_annotation("SENT_START"):
        breaks = np.minimum(breaks, BreakLevel.LINES)
        breaks[doc.to_array(SENT_START) == 1] = BreakLevel.SENTENCES
    return split_windows(offsets, breaks, max_length, random.randint(max_length // 3, max_length))


def _split_example(
    example: Example,
    offsets: NDArray[np.int64],
    breaks: NDArray[np.int64],
    max_length: int,
    special_count: int,
) -> Iterator[Example]:
    """Split at the reference's tokens, which have the gold tags. `offsets` counts subwords."""
    doc = example.reference
    gold = doc.to_array(_GOLD_ATTRIBUTES)
    windows = split_at_random(doc, offsets, breaks, max_length - special_count)
    keys = (key for key in (CHUNKS_KEY, ENTITIES_KEY) if key in doc.spans)
    groups = {key: sorted(doc.spans[key], key=_get_start) for key in keys}
    is_inside = doc.to_array(ENT_IOB) == IOB_INSIDE
    for span in chain(*groups.values()):
        is_inside[span.start + 1 : span.end] = True
    # A window that would start inside a span starts at the span instead.
    allowed = np.flatnonzero(~is_inside)
    starts = sorted({int(allowed[allowed.searchsorted(w.start, "right") - 1]) for w in windows})
    for start, end in pairwise([*starts, len(doc)]):
        window = example if len(starts) == 1 else _slice_doc(doc, gold, groups, start, end)
        user_data = window.predicted.user_data
        user_data[LENGTH_KEY] = int(offsets[end] - offsets[start]) + special_count
        user_data[SHUFFLE_GROUP_KEY] = example.predicted.user_data.get(SHUFFLE_GROUP_KEY, 0)
        yield window


def _slice_doc(doc: Doc, gold: Any, groups: dict[str, list[Span]], start: int, end: int) -> Example:
    """Replaces `Span.as_doc`, whose time is linear in the length of the whole Doc."""
    tokens = doc[start:end]
    words, spaces = [t.text for t in tokens], [bool(t.whitespace_) for t in tokens]
    predicted = Doc(doc.vocab, words=words, spaces=spaces)
    reference = predicted.copy().from_array(_GOLD_ATTRIBUTES, gold[start:end])
    for key, spans in groups.items():
        first, last = (bisect_left(spans, index, key=_get_start) for index in (start, end))
        reference.spans[key] = [
            Span(reference, s.start - start, s.end - start, s.label) for s in spans[first:last]
        ]
    copy_soft_tags(doc, reference, range(start, end))
    return Example(predicted, reference)
