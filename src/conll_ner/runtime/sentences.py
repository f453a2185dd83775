"""Sentence starts: from a head's decision for each word to `SENT_START` for each token."""

import re

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ENT_IOB, SENT_START
from spacy.tokens import Doc

from .annotations import IOB_INSIDE
from .batching.doc_batch import DocBatch
from .chunks import get_chunks
from .tokenization.layout import SpanBoundary, TokenKind

# The values of spaCy's `SENT_START`.
INSIDE, UNSET, START = -1, 0, 1

_END_TAG_PREFIXES = ("</", "[/")
_LIST_NUMBER = re.compile(r"\(?(?:\d{1,3}|[a-z])[.)]")
_MAX_LIST_NUMBER_TOKENS = 3


def get_word_starts(batch: DocBatch, values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return one Doc's `SENT_START` `values`, with each start on a blank moved to the next word.

    Blank tokens, which are white space and markup, become `UNSET`.
    """
    words = batch.word_indices
    word_values = np.where(batch.is_blank, UNSET, values)
    word_values[words[_reduce_to_words(values == START, words)]] = START
    return word_values


def decode_sentence_starts(batch: DocBatch, is_predicted: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return `START` or `INSIDE` for each token, given the words that a head predicts as starts.

    The values that are set stay. A paragraph, list item or table row always starts a sentence,
    and none starts inside an entity or a chunk, or directly after the number of a list item.
    """
    existing, iob = batch.get_columns(SENT_START, ENT_IOB).view(np.int64)
    words, layout = batch.word_indices, batch.layout
    values: NDArray[np.int64] = np.where(existing == UNSET, INSIDE, existing)
    has_start = existing == START
    for offset, doc in zip(batch.offsets, batch.docs, strict=False):
        if len(doc):
            has_start[offset] = True
            values[offset] = existing[offset] or START
    is_free = (existing == UNSET) & (iob != IOB_INSIDE) & ~_get_chunk_continuations(batch)
    ends_block = (layout.boundaries != SpanBoundary.NONE) & (layout.kinds >= TokenKind.LINE_BREAK)
    is_start = is_predicted[words] | _reduce_to_words(ends_block, words)
    is_start &= is_free[words] & ~_reduce_to_words(has_start, words)
    is_start[_find_list_item_texts(batch, is_start)] = False
    starts = words[is_start]
    # No start is the first word of its Doc, so the gap before it is in the same Doc.
    for index in np.flatnonzero(_reduce_to_words(layout.is_markup, words)[is_start]).tolist():
        word = int(starts[index])
        gap_start = int(words[words.searchsorted(word) - 1]) + 1
        doc_index = batch.get_doc_index(word)
        offset = batch.offsets[doc_index]
        first = offset + _find_opening_markup(
            batch.docs[doc_index], gap_start - offset, word - offset
        )
        if is_free[first]:
            starts[index] = first
    values[starts] = START
    return values


def _reduce_to_words(mask: NDArray[np.generic], words: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return whether `mask` is true on each of `words`, or on a blank token directly before it."""
    result = np.zeros(len(words) + 1, dtype=bool)
    result[words.searchsorted(mask.nonzero()[0])] = True
    return result[:-1]


def _find_list_item_texts(batch: DocBatch, is_start: NDArray[np.bool_]) -> list[int]:
    """Return the words in `is_start` that follow a list number such as `2.` on the same line."""
    words, kinds = batch.word_indices, batch.layout.kinds
    line_ends = (kinds >= TokenKind.LINE_BREAK).nonzero()[0]
    # Both are indices into `words`. A line starts after each of `line_ends`, and with each Doc.
    line_starts = np.sort(words.searchsorted([*line_ends.tolist(), *batch.offsets[:-1]]))
    starts = is_start.nonzero()[0]
    firsts = line_starts[line_starts.searchsorted(starts, "right") - 1]
    is_near = (starts > firsts) & (starts - firsts <= _MAX_LIST_NUMBER_TOKENS)
    result = []
    for first, start in zip(firsts[is_near].tolist(), starts[is_near].tolist(), strict=True):
        doc_index = batch.get_doc_index(words[start])
        first_token, last_token = words[[first, start - 1]] - batch.offsets[doc_index]
        if _LIST_NUMBER.fullmatch(batch.docs[doc_index][first_token : last_token + 1].text):
            result.append(start)
    return result


def _get_chunk_continuations(batch: DocBatch) -> NDArray[np.bool_]:
    """Return the mask of the tokens that are in a chunk, and not its first."""
    mask = np.zeros(batch.token_count, dtype=bool)
    for offset, doc in zip(batch.offsets, batch.docs, strict=False):
        for chunk in get_chunks(doc) or ():
            mask[offset + chunk.start + 1 : offset + chunk.end] = True
    return mask


def _find_opening_markup(doc: Doc, gap_start: int, word: int) -> int:
    """Return the first of the blank tokens `gap_start:word` that belongs to the sentence of `word`.

    That is markup on the word's own line, a start tag, or a delimiter that touches only the word.
    """
    gap = list(doc[gap_start:word])
    line_start = max((t.i + 1 for t in gap if t.is_space and "\n" in t.text), default=None)
    has_space = any(token.is_space or token.whitespace_ for token in doc[gap_start - 1 : word])
    first = word
    for token in reversed(gap[(line_start or gap_start) - gap_start :]):
        if token.is_space:
            continue
        touches_word = has_space and token.i + 1 == first and not token.whitespace_
        is_opening = line_start is not None or touches_word or token.text[0] == "<"
        if not is_opening or token.text.startswith(_END_TAG_PREFIXES):
            break
        first = token.i
    return first
