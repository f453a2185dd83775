"""The layout of a Doc: its words, the spaces and breaks between them, and where spans must end.

It is computed from the tokens alone, so training and prediction agree on it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import LOWER, ORTH, SPACY
from spacy.tokens import Doc

from .characters import is_blank, is_unspaced
from .lines import find_item_line_breaks, find_wrapped_line_breaks
from .markup import Role
from .roles import Spacing, classify_tokens, get_blank_role

_STOPS = frozenset(".!?…。！？")
_CLOSERS = frozenset("\"')]”’»」』）")
_UNSPACED_LANGUAGES = frozenset({"ja", "zh", "ko", "th"})


# These are not enums, because NumPy compares an array with an enum member slowly.
class TokenKind:
    """What the encoder reads for a token. From `SPACE` on, that is not the token's text."""

    WORD = 0
    STOP = 1
    CLOSER = 2
    SPACE = 3  # nothing
    SEPARATOR = 4  # a semicolon, between two cells
    LINE_BREAK = 5
    BLANK_LINE = 6
    ITEM_BREAK = 7  # a semicolon that ends a line, between two list items


class BreakLevel:
    """What a window that ends before a token would separate, from the worst to the best."""

    WORDS = 0
    LINES = 1  # in hard-wrapped text, this can be the middle of a name
    SENTENCES = 2


class SpanBoundary:
    """Whether a span may continue from the previous word to a token."""

    NONE = 0
    LAYOUT = 1  # a new cell or list item: only a label that crosses those in its training data
    HARD = 2  # a new paragraph or sentence: no span


class Layout(NamedTuple):
    """Each field has a value for each token."""

    kinds: NDArray[np.int8]  # a `TokenKind` for white space and markup; otherwise `WORD`
    is_spaced: NDArray[np.int8]  # whether the encoder reads a space before it
    is_wrapped: NDArray[np.int8]  # a line break of hard-wrapped text
    is_markup: NDArray[np.int8]
    boundaries: NDArray[np.int8]  # on white space or markup: the `SpanBoundary` that it is


_BLANK_KINDS = {Role.LINE_BREAK: TokenKind.LINE_BREAK, Role.BLANK_LINE: TokenKind.BLANK_LINE}
_layout_cache: WeakKeyDictionary[Doc, tuple[bytes, Layout]] = WeakKeyDictionary()


def get_layout(docs: Sequence[Doc]) -> Layout:
    """Return the layout of the concatenated tokens of `docs`. Its arrays must not be modified."""
    layouts = [_get_doc_layout(doc) for doc in docs if len(doc)]
    if len(layouts) < 2:
        return layouts[0] if layouts else Layout(*np.zeros((len(Layout._fields), 0), np.int8))
    return Layout(*map(np.concatenate, zip(*layouts, strict=True)))


def _get_doc_layout(doc: Doc) -> Layout:
    orths: Any = doc.to_array(ORTH)
    entry = _layout_cache.get(doc)
    if entry is None or entry[0] != orths.tobytes():  # a pipe may have retokenized the Doc
        entry = _layout_cache[doc] = orths.tobytes(), _LayoutBuilder(doc, orths).build_layout()
    return entry[1]


def get_token_kind(text: str) -> int:
    """Return the `TokenKind` of a token's `text`, without regard to markup."""
    if is_blank(text):
        return _BLANK_KINDS.get(get_blank_role(text), TokenKind.SPACE)
    if _STOPS.issuperset(text):
        return TokenKind.STOP
    return TokenKind.CLOSER if text in _CLOSERS else TokenKind.WORD


class _LayoutBuilder:
    """Computes the layout of one Doc that has tokens."""

    def __init__(self, doc: Doc, orths: NDArray[np.uint64]) -> None:
        self.doc = doc
        self.layout = Layout(*np.zeros((len(Layout._fields), len(doc)), dtype=np.int8))
        space_flags, lower = doc.to_array([SPACY, LOWER]).T
        self.has_space = space_flags != 0
        self.has_capitals = bool((orths != lower).any())
        self.uses_spaces = doc.lang_ not in _UNSPACED_LANGUAGES
        self.roles, self.spacing = classify_tokens(doc, orths.tolist(), self.has_space)
        if self.uses_spaces:
            self.roles[self.spacing == Spacing.FULL_WIDTH_STOP] = Role.CELL

    def build_layout(self) -> Layout:
        doc, layout, roles = self.doc, self.layout, self.roles
        layout.is_spaced[0] = not is_unspaced(doc[0].text)
        layout.is_spaced[1:] = self.has_space[:-1]
        words = np.flatnonzero(roles == Role.TEXT)
        if len(words) < len(doc):
            layout.kinds[roles != Role.TEXT] = TokenKind.SPACE
            layout.is_markup[:] = roles >= Role.INLINE
            layout.is_wrapped[find_wrapped_line_breaks(doc, roles)] = True
            item_breaks = find_item_line_breaks(doc, roles, self.has_capitals)
            edges = np.concatenate([[-1], words, [len(doc)]])
            for index in np.flatnonzero(np.diff(edges) > 1).tolist():
                self._reduce_gap(int(edges[index]) + 1, int(edges[index + 1]), item_breaks)
        if self.uses_spaces:
            _add_natural_spaces(layout.is_spaced, words, self.spacing)
        return layout

    def _reduce_gap(self, start: int, end: int, item_breaks: set[int]) -> None:
        """Reduce a run of white space and markup to the one thing that the encoder reads for it."""
        layout, has_space, roles = self.layout, self.has_space, self.roles[start:end].tolist()
        line_breaks = [index for index, role in enumerate(roles, start) if role in _BLANK_KINDS]
        is_inner = start > 0 and end < len(self.doc)
        joins_words = is_inner and all(self.spacing[i] & Spacing.WORD for i in (start - 1, end))
        # The space before a link's end, as in reStructuredText, belongs to the link.
        first_space = start if roles[0] == Role.FIELD_END else max(start - 1, 0)
        is_spaced = min(roles) <= Role.TAB or has_space[first_space:end].any()
        # A tokenizer never puts a space after white space. In a Doc of bare words one follows
        # every token, and a line is a sentence.
        ends_sentence = any(has_space[index] for index in line_breaks)
        ends_line = bool(line_breaks) or (is_inner and Role.BLOCK in roles)
        separates_items = not ends_sentence and (
            Role.BLOCK in roles
            or _separates_values(roles, is_spaced)
            or not item_breaks.isdisjoint(line_breaks)
        )

        marker = line_breaks[0] if line_breaks else start
        if separates_items and joins_words:
            layout.kinds[marker] = TokenKind.ITEM_BREAK if ends_line else TokenKind.SEPARATOR
        elif ends_line:
            layout.kinds[marker] = _BLANK_KINDS.get(roles[marker - start], TokenKind.BLANK_LINE)

        if ends_sentence or Role.BLANK_LINE in roles:
            layout.boundaries[marker] = SpanBoundary.HARD
        elif separates_items or Role.PICTOGRAPH in roles:
            layout.boundaries[marker] = SpanBoundary.LAYOUT
        if layout.boundaries[marker]:
            layout.is_wrapped[start:end] = False

        if end == len(self.doc):
            return
        if (start == 0 or ends_line) and not has_space[end - 1]:
            layout.is_spaced[end] = not is_unspaced(self.doc[end].text)
        else:
            layout.is_spaced[end] = is_spaced or (self.uses_spaces and joins_words)


def _separates_values(gap_roles: list[int], is_spaced: bool) -> bool:
    """Return whether the gap has a cell separator, or the end of an element and a start."""
    if Role.CELL in gap_roles or Role.TAB in gap_roles:
        return True
    ends, starts = [Role.FIELD_END], [Role.FIELD_START]
    if not is_spaced:
        ends, starts = [*ends, Role.STYLE_END], [*starts, Role.STYLE_START]
    return any(role in ends for role in gap_roles) and any(role in starts for role in gap_roles)


def _add_natural_spaces(
    is_spaced: NDArray[np.int8], words: NDArray[np.intp], spacing: NDArray[np.int64]
) -> None:
    """Add the spaces around punctuation that standard typography has and the text lacks."""
    for index in np.flatnonzero(is_spaced[words[1:]] == 0).tolist():
        left, right = spacing[words[index : index + 2]].tolist()
        next_is_spaced = index + 2 >= len(words) or is_spaced[words[index + 2]]
        is_spaced[words[index + 1]] = bool(
            (left & Spacing.SPACE_AFTER and right & (Spacing.WORD | Spacing.SPACE_BEFORE))
            or (left & Spacing.WORD and right & Spacing.SPACE_BEFORE)
            or (left | right) & Spacing.WORD == Spacing.LATIN_WORD | Spacing.OTHER_WORD
            or (right & Spacing.HYPHEN and next_is_spaced)
            or (left & Spacing.HYPHEN and is_spaced[words[index]])
        )


def find_line_starts(
    kinds: NDArray[np.int64], is_doc_start: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return the mask of the tokens of `kinds` that start a line or a Doc, apart from spaces."""
    previous = np.empty_like(kinds)
    previous[1:] = kinds[:-1]
    previous[is_doc_start] = TokenKind.LINE_BREAK
    last_nonspace = np.maximum.accumulate(np.arange(len(kinds)) * (previous != TokenKind.SPACE))
    mask: NDArray[np.bool_] = previous[last_nonspace] >= TokenKind.LINE_BREAK
    return mask


def compute_break_levels(
    kinds: NDArray[np.int64], is_doc_start: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """Return the `BreakLevel` before each token of `kinds`. `is_doc_start` defaults to one Doc."""
    is_doc_start = np.arange(len(kinds)) == 0 if is_doc_start is None else is_doc_start
    is_word = kinds == TokenKind.WORD
    is_end = (kinds == TokenKind.STOP) | (kinds == TokenKind.BLANK_LINE)
    # Closing quotes and white space may follow the end of a sentence, so they are skipped.
    last_relevant = np.maximum.accumulate(np.arange(len(kinds)) * (is_end | is_word | is_doc_start))
    follows_end = is_doc_start.copy()
    follows_end[1:] |= is_end[last_relevant[:-1]]
    starts_line = find_line_starts(kinds, is_doc_start) & (kinds < TokenKind.SPACE)
    starts_sentence = follows_end & (starts_line | is_word)
    return np.where(starts_sentence, BreakLevel.SENTENCES, starts_line * BreakLevel.LINES)
