"""Converts offsets in other units to code points."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import regex

from .annotation import OffsetSpan, Unit

UNIT_DESCRIPTIONS = {
    Unit.CHARACTERS: "each emoji as one character",
    Unit.UTF16: "each emoji as two characters (UTF-16)",
    Unit.BYTES: "bytes of UTF-8",
    Unit.GRAPHEMES: "each grapheme cluster as one character",
    Unit.COMPOSED: "CR LF, or a letter and its accent, as one",
    Unit.COMPOSED_UTF16: "CR LF, or a letter and its accent, as one, and each emoji as two",
    Unit.CRLF: "each line break as CR LF",
}

_ASTRAL, _COMPOSABLE = "[\U00010000-\U0010ffff]", "\r\n|.[\u0300-\u036f]+"
# The segments whose length in a unit can differ from their length in code points, and that length.
_SEGMENTS: dict[Unit, tuple[Any, Callable[[str], int]]] = {
    Unit.UTF16: (re.compile(_ASTRAL), lambda _: 2),
    Unit.BYTES: (re.compile("[^\0-\x7f]"), lambda segment: len(segment.encode())),
    Unit.GRAPHEMES: (regex.compile(r"\X"), lambda _: 1),
    Unit.COMPOSED: (re.compile(_COMPOSABLE), lambda _: 1),
    Unit.COMPOSED_UTF16: (
        re.compile(f"{_COMPOSABLE}|{_ASTRAL}"),
        lambda segment: len(segment[0].encode("utf-16-le")) // 2,
    ),
    Unit.CRLF: (re.compile("(?<!\r)\n"), lambda _: 2),
}
_CLUSTER_PART = regex.compile(r"[^\p{GCB=Other}\p{GCB=LF}\p{GCB=Control}\p{GCB=LV}\p{GCB=LVT}]")


def convert_spans(text: str, spans: Sequence[OffsetSpan], unit: Unit) -> Sequence[OffsetSpan]:
    """Return `spans`, which count `unit`, in code points. An offset inside a character is -1."""
    if unit == Unit.CHARACTERS or (unit == Unit.GRAPHEMES and not _CLUSTER_PART.search(text)):
        return spans
    pattern, get_length = _SEGMENTS[unit]
    starts, ends, excesses = [], [], [0]  # in `unit`; `excesses[i]` applies after `i` segments
    for match in pattern.finditer(text):
        if (length := get_length(match[0])) != len(match[0]):
            starts.append(match.start() + excesses[-1])
            ends.append(starts[-1] + length)
            excesses.append(excesses[-1] + length - len(match[0]))
    if not starts:
        return spans

    def convert_offset(offset: int) -> int:
        index = bisect_right(ends, offset)
        return -1 if index < len(starts) and starts[index] < offset else offset - excesses[index]

    return [s._replace(start=convert_offset(s.start), end=convert_offset(s.end)) for s in spans]
