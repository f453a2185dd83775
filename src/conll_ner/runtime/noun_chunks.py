"""`doc.noun_chunks` from the NP chunks, without a dependency parse.

No token gets a DEP label. spaCy treats a Doc with one as parsed: it refuses `is_sent_start`
assignments, and recomputes the sentence starts from the heads after each merge or deserialization.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spacy.attrs import HEAD
from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from .chunks import NOUN_PHRASE, ChunkedText, RootRule, align_chunks, find_root_index, get_chunks
from .errors import UserError

_POSSESSIVES = ("'s", "’s", "'", "’")

_TokenRange = tuple[int, int, int]  # start, end, label


@dataclass(frozen=True)
class NounChunkIterator:
    """Yields a Doc's NP chunks. A Doc without chunks gets `fallback`, which needs a parser."""

    fallback: Callable[[Doc], Iterator[_TokenRange]] | None
    root: RootRule
    # `Span.as_doc` passes the iterator on, and without `copy_user_data` nothing else of ours.
    source: ChunkedText | None = None

    def __call__(self, doc: Doc) -> Iterator[_TokenRange]:
        if (chunks := self.find_chunks(doc)) is not None:
            phrases = _get_noun_phrases(chunks)
            set_roots(doc, phrases, self.root)
            return ((phrase.start, phrase.end, phrase.label) for phrase in phrases)
        if self.fallback is None:
            raise UserError("This Doc has no chunks. Keep 'chunker' enabled.")
        return self.fallback(doc)

    def find_chunks(self, doc: Doc) -> list[Span] | None:
        """Return the chunks of `doc`, or None if it has none."""
        if (chunks := get_chunks(doc)) is not None or self.source is None:
            return chunks
        chunkings = self.source.find_excerpt_chunks(doc)
        if len(chunkings) == 1:
            return align_chunks(doc, chunkings.pop())
        if doc.has_annotation("DEP"):
            return None
        raise UserError(
            "The text of this Doc does not identify its chunks in the Doc that it was copied "
            "from. Copy the span with as_doc(copy_user_data=True)."
        )


def install_noun_chunk_iterator(vocab: Vocab, root: RootRule) -> NounChunkIterator:
    """Set the iterator of the Docs that are created with `vocab`, such as deserialized ones."""
    current: Any = vocab.get_noun_chunks
    fallback = current.fallback if isinstance(current, NounChunkIterator) else current
    iterator = NounChunkIterator(fallback, root)
    vocab.get_noun_chunks = iterator  # type: ignore[assignment]
    return iterator


def attach_noun_chunk_iterator(doc: Doc, source: ChunkedText, root: RootRule) -> None:
    """Make `doc.noun_chunks` yield the NP chunks, also in excerpts of `source`."""
    # After `source=`, the Doc's vocabulary is not the one that the chunker was created with.
    iterator = replace(install_noun_chunk_iterator(doc.vocab, root), source=source)
    doc.noun_chunks_iterator = iterator  # type: ignore[attr-defined]


def _get_noun_phrases(chunks: list[Span]) -> list[Span]:
    """CoNLL splits `Britain` from `'s economy`. spaCy's noun chunks keep them together."""
    phrases: list[Span] = []
    for chunk in chunks:
        if chunk.label_ != NOUN_PHRASE:
            continue
        if phrases and phrases[-1].end == chunk.start and chunk[0].lower_ in _POSSESSIVES:
            chunk = Span(chunk.doc, phrases.pop().start, chunk.end, chunk.label)
        phrases.append(chunk)
    return phrases


def set_roots(doc: Doc, phrases: Iterable[Span], rule: RootRule) -> None:
    """Set HEAD inside each phrase, because `Span.root` is the first token with a HEAD of 0.

    The chunker must not do this: a later parser would leave a sentence root's HEAD as it finds it.
    """
    if doc.has_annotation("DEP"):
        return
    heads = [0] * len(doc)
    for phrase in phrases:
        if (start := phrase.start) + 1 < (end := phrase.end):
            root = find_root_index(phrase, rule)
            heads[start:end] = range(root - start, root - end, -1)
    head_column: Any = np.array(heads, dtype=np.int64).view(np.uint64)
    doc.from_array([HEAD], head_column)
