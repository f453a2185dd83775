"""Distinguishes the line breaks of a list or a table from those of hard-wrapped prose."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IDX, IS_LOWER, LENGTH, SPACY
from spacy.tokens import Doc

from .characters import is_unspaced
from .markup import Role

_WRAP_WIDTHS = range(40, 121)
_FULL_LINE_FRACTION = 0.9  # of the longest line: a PDF's lines are equal in inches, not characters
_MAX_OVERLONG_FRACTION = 0.1  # of the lines; a long URL is not wrapped
_MIN_PROSE_FRACTION = 0.4  # of the line breaks touch a lower-case word, unlike those of a table

_MAX_ITEM_WORDS, _MAX_CASELESS_ITEM_WORDS = 6, 3
_MAX_UNSPACED_ITEM_LENGTH = 12  # characters of a script without spaces
_MAX_ITEM_TOKENS = 200
_NAME_PARTICLE = re.compile(
    r"of|and|de[lnrs]?|della|d[aiou]s?|v[ao]n|te[nr]?|l[ae]|al|el|bin|ibn|y|zu|plc|v\.|[dl]['’].+"
)
_ITEM_PREFIX = re.compile(r"\(?(?:\d{1,3}|[a-z])[.)]|[A-Z][\w-]*:")  # a list number or `Field:`


def find_wrapped_line_breaks(doc: Doc, roles: NDArray[np.int64]) -> list[int]:
    """Return the line breaks of `doc`, by its `roles`, whose next word did not fit on the line."""
    is_line_break = (roles == Role.LINE_BREAK) | (roles == Role.BLANK_LINE)
    breaks = np.flatnonzero(is_line_break[:-1])
    if not breaks.size:
        return []
    starts, lengths, spaced, lower = doc.to_array([IDX, LENGTH, SPACY, IS_LOWER]).astype(int).T
    ends = starts + lengths
    widths = np.append(starts[breaks], ends[-1]) - np.append(0, ends[breaks])
    overlong = widths >= _WRAP_WIDTHS.stop
    if (
        overlong.mean() > _MAX_OVERLONG_FRACTION
        or (wrap_width := int(widths[~overlong].max())) not in _WRAP_WIDTHS
    ):
        return []
    is_blank = (roles >= Role.SPACE) & (roles <= Role.TAB)
    word_ends = np.flatnonzero(spaced | np.append(is_blank[1:], True))
    next_word = ends[word_ends[word_ends.searchsorted(breaks + 1)]] - ends[breaks]
    # A space after the break means a Doc made from bare words, where a line is a sentence.
    is_single = (roles[breaks] == Role.LINE_BREAK) & (spaced[breaks] == 0)
    wrapped = breaks[is_single & (widths[:-1] + 1 + next_word > _FULL_LINE_FRACTION * wrap_width)]
    in_prose = lower[wrapped - 1] | lower[wrapped + 1]
    return wrapped.tolist() if in_prose.sum() >= _MIN_PROSE_FRACTION * len(wrapped) else []


def find_item_line_breaks(doc: Doc, roles: NDArray[np.int64], has_capitals: bool) -> set[int]:
    """Return the line breaks of `doc`, by its `roles`, between list items without bullets.

    An item is a short line without lower-case words, such as a name, or a line that starts with a
    number or with `Field:`. One such line beside prose may be the end of a wrapped paragraph.
    """
    breaks = np.flatnonzero((roles == Role.LINE_BREAK) | (roles == Role.BLANK_LINE)).tolist()
    if not breaks:
        return set()
    edges = [-1, *breaks, len(doc)]
    lines = [_get_line_words(doc, roles, start + 1, end) for start, end in pairwise(edges)]
    is_item = [_is_item(words, has_capitals) for words in lines]
    return {
        token
        for index, token in enumerate(breaks)
        if (is_item[index] and (is_item[index + 1] or (index and is_item[index - 1])))
        or _starts_item(lines[index + 1])
    }


def _get_line_words(doc: Doc, roles: NDArray[np.int64], start: int, end: int) -> list[str]:
    """Return the words of the tokens `start:end` without markup, up to the limit for an item."""
    parts, space_count = [], 0
    for index, role in enumerate(roles[start : min(end, start + _MAX_ITEM_TOKENS)].tolist(), start):
        parts.append(" " if role else doc[index].text_with_ws)
        space_count += parts[-1][1:].endswith(" ")
        if space_count > _MAX_ITEM_WORDS:
            break
    return "".join(parts).split()


def _is_item(words: list[str], has_capitals: bool) -> bool:
    if not 0 < len(words) <= (_MAX_ITEM_WORDS if has_capitals else _MAX_CASELESS_ITEM_WORDS):
        return False
    if sum(map(len, filter(is_unspaced, words))) > _MAX_UNSPACED_ITEM_LENGTH:
        return False
    return not has_capitals or not any(
        word[0].islower() and not _NAME_PARTICLE.fullmatch(word) and "@" not in word
        for word in words
    )


def _starts_item(words: list[str]) -> bool:
    return len(words) > 1 and _ITEM_PREFIX.fullmatch(words[0]) is not None
