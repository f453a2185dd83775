"""What the standoff formats return: each annotator's version of a text."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import NamedTuple

from ..input_file import Line

NO_LABEL = ""  # of a span whose tokens are left unannotated: neither learned nor scored


class Unit(StrEnum):
    """What an offset counts. The values are those of --offsets."""

    CHARACTERS = "characters"  # code points
    UTF16 = "utf-16"
    BYTES = "bytes"
    GRAPHEMES = "graphemes"
    COMPOSED = "composed"  # CR LF, or a letter and its accent, is one
    COMPOSED_UTF16 = "composed-utf-16"  # and an emoji is two
    CRLF = "crlf"  # LF is two


class Status(IntEnum):
    """Of the annotations of one text, only those with the highest status are merged."""

    UNCONFIRMED = 0  # no spans, from a tool that also exports texts that nobody has opened
    PREDICTED = 1
    ASSUMED_EMPTY = 2  # an empty list of spans, in a format that records no submission
    UNFINISHED = 3  # spans in a text that the annotator has not marked as finished
    SUBMITTED = 4
    GROUND_TRUTH = 5
    INVALID = 6  # the others would lack its spans, so the whole text is omitted


class OffsetSpan(NamedTuple):
    start: int
    end: int
    label: str
    text: str | None = None  # the text that the file says it covers
    is_rejected: bool = False
    line: Line | None = None  # if it differs from the annotation's


class Annotation(NamedTuple):
    line: Line
    text: str
    spans: Sequence[OffsetSpan]
    status: Status = Status.SUBMITTED
    annotator: str | None = None  # by default, the file
    revision: tuple[str, int] | None = None  # the time and id, where the latest decides a tie
    is_pass: bool = False  # whether it may cover only some of the labels
    is_complete: bool = True  # whether the rest of the text is known to have no entities
    unit: Unit = Unit.CHARACTERS  # as the format defines it
    has_empty_passes: bool = False  # whether the format also records a pass that found no spans
    layer: str | None = None  # the source of the labels, where each file can have another
