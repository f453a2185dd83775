"""Copies a pipeline's annotations to other tokens of the same text, by character offsets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from spacy.attrs import ENT_IOB, IDX, IS_SPACE, LENGTH, SENT_START
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ..runtime.annotations import CHUNKS_KEY, IOB_INSIDE
from ..runtime.batching.doc_batch import DocBatch
from ..runtime.tokenization.layout import TokenKind
from ..training.words import GRAMMAR_ATTRIBUTES


def project_annotations(source: Doc, target: Doc) -> None:
    """Copy the entities, tags, POS, morphology and noun chunks that `source` has to `target`."""
    target.set_ents(_project_spans(source.ents, target))
    if source.has_annotation("DEP") and source.vocab.get_noun_chunks:
        target.spans[CHUNKS_KEY] = _project_spans(source.noun_chunks, target)
    if not len(source):
        return
    # A token has tags only if `source` has the same token.
    source_ranges, ranges = (doc.to_array([IDX, LENGTH]) for doc in (source, target))
    indices = source_ranges[:, 0].searchsorted(ranges[:, 0]).clip(max=len(source) - 1)
    is_same = (source_ranges[indices] == ranges).all(axis=1, keepdims=True)
    table: Any = source.to_array(GRAMMAR_ATTRIBUTES)[indices] * is_same
    strings: Any = target.vocab.strings
    for key in np.unique(table).tolist():
        strings.add(source.vocab.strings[key], allow_transient=False)
    target.from_array(GRAMMAR_ATTRIBUTES, table)


def project_sentence_starts(source: Doc, target: Doc) -> None:
    """Copy the sentence starts of `source` to `target`, except those inside its entities."""
    offsets, values = source.to_array([IDX, SENT_START]).T
    is_start = _mark_next_words(target, offsets[values == 1])
    is_start &= target.to_array(ENT_IOB) != IOB_INSIDE
    is_start &= ~_mark_next_words(target, [0])  # white space before it is no sentence
    is_start[0] = True
    target.from_array([SENT_START], np.where(is_start, 1, -1).astype(np.uint64))


def mark_line_starts(source: Doc, target: Doc) -> None:
    """Start a sentence in `target` after each line of `source`, unless the text is hard-wrapped.

    Otherwise a parser joins a headline or a chat message to the next line.
    """
    layout = DocBatch([source]).layout
    ends_line = (layout.kinds >= TokenKind.LINE_BREAK) & (layout.is_wrapped == 0)
    is_start = _mark_next_words(target, source.to_array(IDX)[ends_line])
    target.from_array([SENT_START], np.maximum(target.to_array(SENT_START), is_start))


def _mark_next_words(doc: Doc, offsets: Any) -> Any:
    """Return the mask of the first token at or after each of `offsets` that is not white space."""
    token_offsets, is_space = doc.to_array([IDX, IS_SPACE]).T
    words = np.append(np.flatnonzero(is_space == 0), len(doc))
    mask = np.zeros(len(doc) + 1, dtype=bool)
    mask[words[token_offsets[words[:-1]].searchsorted(offsets)]] = True
    return mask[:-1]


def _project_spans(spans: Iterable[Span], doc: Doc) -> list[Span]:
    projected = (
        doc.char_span(span.start_char, span.end_char, span.label_, alignment_mode="expand")
        for span in spans
    )
    return filter_spans(filter(None, projected))
