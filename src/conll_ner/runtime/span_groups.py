"""A span group that follows retokenization.

spaCy does not update the token indices in a `SpanGroup` when tokens are merged or split, and has no
hook for it. A plain group then covers the wrong text, or raises E035 when the Doc is serialized.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self
from weakref import ref

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IDX, LENGTH
from spacy.tokens import Doc, Span, SpanGroup

from .batching.doc_batch import DocBatch
from .confidence import realign_scores


class CharSpan(NamedTuple):
    """A span by character offsets, which retokenization does not change."""

    start_char: int
    end_char: int
    label: str
    kb_id: int = 0
    span_id: int = 0

    def to_span(self, doc: Doc, alignment_mode: str = "strict") -> Span | None:
        """Return the span in `doc`, or None if it is misaligned under `alignment_mode`."""
        start_char, end_char, label, kb_id, span_id = self
        options: dict[str, Any] = {"alignment_mode": alignment_mode, "span_id": span_id}
        return doc.char_span(start_char, end_char, label, kb_id, **options)


class AlignedSpanGroup(SpanGroup):
    """Realigns its spans with the Doc's tokens on the first access after a retokenization."""

    def __init__(
        self,
        doc: Doc,
        *,
        name: str = "",
        attrs: dict[str, Any] | None = None,
        spans: Sequence[Span] = (),
    ) -> None:
        super().__init__(doc, name=name, attrs=attrs or {}, spans=spans)
        self._weak_doc = ref(doc)
        # The tokenization to which the stored token indices refer.
        self._token_offsets = get_token_offsets(doc)

    def align_spans(self, doc: Doc, char_spans: list[CharSpan]) -> list[Span]:
        """Drop each span with a boundary inside a token, and its entry in `attrs["scores"]`."""
        spans = [char_span.to_span(doc) for char_span in char_spans]
        if len(scores := self.attrs.get("scores", ())) == len(spans) > 0:
            self.attrs["scores"] = [
                score for score, span in zip(scores, spans, strict=True) if span is not None
            ]
        return [span for span in spans if span is not None]

    def realign(self) -> None:
        """Update the token indices if the tokenization changed. Linear in the Doc's length."""
        if (doc := self._weak_doc()) is None:
            return
        token_offsets = get_token_offsets(doc)
        if np.array_equal(token_offsets, self._token_offsets):
            return
        starts, ends = self._token_offsets.tolist()
        # spaCy reads a span only from a Doc that has all of its token indices.
        placeholder = Doc(doc.vocab, words=["_"] * len(starts))
        char_spans = [
            CharSpan(starts[span.start], ends[span.end - 1], span.label_, span.kb_id, span.id)
            for span in SpanGroup(placeholder).from_bytes(super().to_bytes())
            if len(span)
        ]
        spans = self.align_spans(doc, char_spans)
        super().from_bytes(SpanGroup(doc, name=self.name, attrs=self.attrs, spans=spans).to_bytes())
        self._token_offsets = token_offsets
        realign_scores(doc)

    def __len__(self) -> int:
        self.realign()
        return super().__len__()

    def __iter__(self) -> Iterator[Span]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Span:
        if not (self._has_same_token_count() and self._is_aligned(super().__getitem__(index))):
            self.realign()
        return super().__getitem__(index)

    def __setitem__(self, index: int, span: Span) -> None:
        self._realign_for(span)
        super().__setitem__(index, span)  # type: ignore[misc]

    def __delitem__(self, index: int) -> None:
        self.realign()
        super().__delitem__(index)  # type: ignore[misc]

    def __iadd__(self, spans: Iterable[Span]) -> Self:
        self.extend(spans)
        return self

    def append(self, span: Span) -> None:
        self._realign_for(span)
        super().append(span)

    def extend(self, spans: Iterable[Span]) -> None:
        self.realign()
        if isinstance(spans, AlignedSpanGroup):
            spans.realign()
        super().extend(spans)

    def copy(self, doc: Doc | None = None) -> Self:
        plain_copy = super().copy(doc)
        return type(self)(
            plain_copy.doc, name=self.name, attrs=plain_copy.attrs, spans=list(plain_copy)
        )

    def to_bytes(self) -> bytes:
        self.realign()
        return super().to_bytes()

    def from_bytes(self, bytes_data: bytes) -> Self:
        super().from_bytes(bytes_data)
        self._token_offsets = get_token_offsets(self.doc)
        return self

    def _realign_for(self, span: Span) -> None:
        if not (self._has_same_token_count() and self._is_aligned(span)):
            self.realign()

    def _has_same_token_count(self) -> bool:
        return len(self.doc) == len(self._token_offsets[0])

    def _is_aligned(self, span: Span) -> bool:
        """Check in constant time that `span` has the same indices in the stored tokenization."""
        starts, ends = self._token_offsets
        return bool(
            span.start < span.end <= len(starts)
            and starts[span.start] == span[0].idx
            and ends[span.end - 1] == span[-1].idx + len(span[-1])
        )


def get_token_offsets(doc: Doc) -> NDArray[np.uint64]:
    """Return the start and end character of each token of `doc`, shape (2, token_count)."""
    return DocBatch([doc]).get_columns(IDX, LENGTH).cumsum(axis=0, dtype=np.uint64)
