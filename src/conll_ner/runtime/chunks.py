"""Stores a Doc's chunks so that they survive retokenization and `Span.as_doc`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ORTH, SPACY
from spacy.tokens import Doc, Span, SpanGroup

from .annotations import CHUNKS_KEY, LabeledSpan
from .batching.doc_batch import DocBatch
from .span_groups import AlignedSpanGroup, CharSpan, get_token_offsets

NOUN_PHRASE = "NP"

# `Span.as_doc` copies no span group, but it shifts the offset in a `user_data` key of this form.
# The offset in the key is therefore where the original text starts, relative to the Doc's text.
_KEY_PREFIX = ("._.", "conll_ner_chunks")
_NOUN_POS = ("NOUN", "PROPN", "PRON")

RootRule = Literal["last_noun", "last_token"]
ChunkOffsets = tuple[int, int, str]  # start_char, end_char, label


class ChunkGroup(AlignedSpanGroup):
    """`attrs` repeats the offsets, because spaCy deserializes any group as a plain `SpanGroup`."""

    def align_spans(self, doc: Doc, char_spans: list[CharSpan]) -> list[Span]:
        chunks = align_chunks(doc, [char_span[:3] for char_span in char_spans])
        offsets = [(chunk.start_char, chunk.end_char, chunk.label_) for chunk in chunks]
        self.attrs.update(tokens=len(doc), offsets=offsets)
        return chunks

    def __getitem__(self, index: int) -> Span:
        chunk = super().__getitem__(index)
        if chunk.label_ != NOUN_PHRASE:
            return chunk
        ids: dict[str, Any] = {"kb_id": chunk.kb_id, "span_id": chunk.id}
        phrase = _NounPhrase(chunk.doc, chunk.start, chunk.end, chunk.label, **ids)
        phrase.root_rule = self.attrs.get("root", "last_noun")
        return phrase


class _NounPhrase(Span):
    root_rule: RootRule

    @property
    def root(self) -> Any:
        if self[0].has_dep():
            return super().root
        return self.doc[find_root_index(self, self.root_rule)]


@dataclass(frozen=True, eq=False)
class ChunkedText:
    """A Doc's text and chunks, without a reference to the Doc."""

    token_table: NDArray[np.uint64]  # ORTH and SPACY, shape (2, token_count)
    offsets: list[ChunkOffsets]

    def find_excerpt_chunks(self, excerpt: Doc) -> set[tuple[ChunkOffsets, ...]]:
        """Return the distinct chunkings of the occurrences of `excerpt` in this text."""
        orths, spaces = self.token_table.tolist()
        source = Doc(excerpt.vocab, words=orths, spaces=spaces)
        starts, ends = map(set, get_token_offsets(source).tolist())
        text, excerpt_text = source.text, excerpt.text
        length = _get_end_char(excerpt)
        chunkings = set()
        start = -1
        while (start := text.find(excerpt_text, start + 1)) >= 0:
            if start in starts and start + length in ends:
                chunkings.add(_slice_offsets(self.offsets, start, length))
        return chunkings


def set_chunks(doc: Doc, chunks: Sequence[LabeledSpan], root: RootRule) -> ChunkedText:
    """Store `chunks`, which are sorted and disjoint, in `doc.spans` and `doc.user_data`."""
    spans = [Span(doc, *chunk) for chunk in chunks]
    offsets = [(span.start_char, span.end_char, span.label_) for span in spans]
    attrs = {"tokens": len(doc), "offsets": offsets, "root": root}
    doc.spans[CHUNKS_KEY] = ChunkGroup(doc, name=CHUNKS_KEY, attrs=attrs, spans=spans)
    for key in _find_user_data_keys(doc):
        del doc.user_data[key]
    user_data: dict[Any, Any] = doc.user_data
    user_data[(*_KEY_PREFIX, 0, None)] = offsets
    return ChunkedText(DocBatch([doc]).get_columns(ORTH, SPACY), offsets)


def get_chunks(doc: Doc) -> list[Span] | None:
    """Return the chunks on the current tokens, or None if the Doc has no record of them."""
    if (group := doc.spans.get(CHUNKS_KEY)) is not None:
        if isinstance(group, ChunkGroup):  # its own `__getitem__` checks each span's alignment
            return [SpanGroup.__getitem__(group, index) for index in range(len(group))]
        if group.attrs.get("tokens", len(doc)) == len(doc):
            return list(group)
        return align_chunks(doc, group.attrs["offsets"])
    keys = _find_user_data_keys(doc)
    if len(keys) != 1:  # the records of concatenated excerpts overlap
        return None
    return align_chunks(
        doc, _slice_offsets(doc.user_data[keys[0]], -keys[0][2], _get_end_char(doc))
    )


def align_chunks(doc: Doc, offsets: Iterable[ChunkOffsets]) -> list[Span]:
    """Expand each chunk to whole tokens. Chunks that then overlap are joined, as NP if one is."""
    chunks: list[Span] = []
    for start_char, end_char, label in sorted(offsets, key=itemgetter(0)):
        if (chunk := CharSpan(start_char, end_char, label).to_span(doc, "expand")) is None:
            continue
        if chunks and chunk.start < chunks[-1].end:
            previous = chunks.pop()
            joined_label = label if label == NOUN_PHRASE else previous.label_
            chunk = Span(doc, previous.start, max(previous.end, chunk.end), joined_label)
        chunks.append(chunk)
    return chunks


def find_root_index(phrase: Span, rule: RootRule) -> int:
    """Return the index of the root. A `last_noun` may be a pronoun or, without either, any word."""
    if rule == "last_token":
        return phrase.end - 1
    words = [token for token in phrase if not (token.is_punct or token.is_space)] or list(phrase)
    nouns = [token for token in words if token.pos_ in _NOUN_POS]
    return (nouns or words)[-1].i


def _find_user_data_keys(doc: Doc) -> list[Any]:
    keys: Iterable[Any] = doc.user_data
    return [key for key in keys if isinstance(key, tuple) and key[:2] == _KEY_PREFIX]


def _get_end_char(doc: Doc) -> int:
    return doc[-1].idx + len(doc[-1]) if len(doc) else 0


def _slice_offsets(
    offsets: Sequence[ChunkOffsets], start_char: int, length: int
) -> tuple[ChunkOffsets, ...]:
    """Return the chunks that lie wholly in a range of characters, relative to its start."""
    first = bisect_left(offsets, start_char, key=itemgetter(0))
    last = bisect_right(offsets, start_char + length, key=itemgetter(1))
    return tuple(
        (start - start_char, end - start_char, label) for start, end, label in offsets[first:last]
    )
