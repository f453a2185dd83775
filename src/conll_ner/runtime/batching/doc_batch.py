"""The tokens of several Docs as flat arrays, so that one array operation serves a whole batch."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ENT_IOB, SENT_START
from spacy.tokens import Doc

from ..annotations import IOB_BEGIN, IOB_INSIDE, LabeledSpan
from ..tokenization.layout import Layout, SpanBoundary, TokenKind, get_layout

MAX_BATCH_TOKENS = 100_000  # bounds the memory of one batch

_NO_TOKENS = np.zeros(0, dtype=np.uint64)


class DocBatch:
    """Doc `i` has the token indices `offsets[i]:offsets[i + 1]` in each array.

    A batch is valid until one of its Docs is retokenized, so each pipe builds its own. That is
    cheap: the layout is computed once for each Doc, and all pipes share it.
    """

    def __init__(self, docs: Iterable[Doc]) -> None:
        self.docs = list(docs)
        self.offsets = list(accumulate(map(len, self.docs), initial=0))
        self.token_count = self.offsets[-1]

    @cached_property
    def layout(self) -> Layout:
        """The white space, markup and span boundaries at each token."""
        return get_layout(self.docs)

    @cached_property
    def is_blank(self) -> NDArray[np.bool_]:
        """The mask of white space and markup, which no span starts or ends with."""
        return self.layout.kinds >= TokenKind.SPACE

    @cached_property
    def is_hard_boundary(self) -> NDArray[np.bool_]:
        """The mask of the white space that no span contains, such as a blank line."""
        mask: NDArray[np.bool_] = self.layout.boundaries == SpanBoundary.HARD
        return mask

    @cached_property
    def word_indices(self) -> NDArray[np.intp]:
        """The indices of the tokens that are not blank."""
        return (~self.is_blank).nonzero()[0]

    def get_columns(self, *attributes: int) -> NDArray[np.uint64]:
        """Return the token `attributes`, shape (attribute_count, token_count)."""
        attribute_ids: Any = list(attributes)
        tables: list[Any] = [doc.to_array(attribute_ids) for doc in self.docs]
        table = tables[0] if len(tables) == 1 else np.concatenate(tables or [_NO_TOKENS])
        return table.reshape(-1, len(attributes)).T

    def get_entity_mask(self) -> NDArray[np.bool_]:
        """Return the mask of the tokens in `doc.ents`. A ruler's `O` on the others is ignored."""
        (iob,) = self.get_columns(ENT_IOB)
        mask: NDArray[np.bool_] = (iob == IOB_BEGIN) | (iob == IOB_INSIDE)
        return mask

    def get_word_boundaries(self) -> NDArray[np.int8]:
        """Return the `SpanBoundary` before each word, and `NONE` for blank tokens.

        A sentence start that the caller or an earlier pipe has set is a hard boundary.
        """
        (sentence_starts,), words = self.get_columns(SENT_START), self.word_indices
        hard = np.int8(SpanBoundary.HARD)
        boundaries = np.where(sentence_starts == 1, hard, self.layout.boundaries)
        if len(words) == self.token_count:
            return boundaries
        word_boundaries = np.zeros_like(boundaries)
        if words.size:
            gap_starts = np.append(0, words[:-1] + 1)
            word_boundaries[words] = np.maximum.reduceat(boundaries[: words[-1] + 1], gap_starts)
        return word_boundaries

    def get_doc_index(self, token_index: int) -> int:
        """Return the index of the Doc that has `token_index`."""
        return bisect_right(self.offsets, token_index) - 1

    def split_by_doc(self, values: Any) -> list[Any]:
        """Slice `values`, an array or a list with an item for each token, into one for each Doc."""
        return [values[start:end] for start, end in pairwise(self.offsets)]

    def split_spans(
        self, starts: Any, ends: Any, label_ids: Any, labels: Sequence[str]
    ) -> list[list[LabeledSpan]]:
        """Convert the sorted `starts`, `ends` and `label_ids` to each Doc's spans with `labels`."""
        rows = list(zip(starts.tolist(), ends.tolist(), label_ids.tolist(), strict=True))
        ranges = pairwise(starts.searchsorted(self.offsets).tolist())
        return [
            [
                LabeledSpan(start - offset, end - offset, labels[i])
                for start, end, i in rows[low:high]
            ]
            for offset, (low, high) in zip(self.offsets, ranges, strict=False)
        ]


def iter_batches[Item: Sized](
    stream: Iterable[Item],
    max_items: int,
    max_length: int,
    is_last: Callable[[Item], bool] = lambda _: False,
) -> Iterator[list[Item]]:
    """Yield lists that end with the Doc or text that reaches a limit, or that `is_last`."""
    batch: list[Item] = []
    length = 0
    for item in stream:
        batch.append(item)
        length += len(item)
        if len(batch) >= max_items or length >= max_length or is_last(item):
            yield batch
            batch, length = [], 0
    if batch:
        yield batch
