"""Decodes JSON and JSONL."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .text import RecordError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')  # of a file whose suffix does not name its format

_NON_SPACE = re.compile(r"[^\s\ufeff]")  # concatenated files keep their byte order marks
_ARRAY_OF_RECORDS = re.compile(r'\[(?!\s*")')  # a record of spaCy 2 is an array with a text first
_decode = json.JSONDecoder().raw_decode


class JsonValue(NamedTuple):
    line: int
    number: int | None  # counted from 1, if the value is an item of a top-level array
    value: Any
    source: str


def read_json_values(text: str, first_line: int = 1) -> Iterator[JsonValue]:
    """Yield the consecutive values in `text`, and the items of its top-level arrays."""
    offset = _skip_spaces(text, 0)
    line, line_offset, number, in_array = first_line, 0, 0, False
    try:
        while offset < len(text) or in_array:
            if not in_array and _ARRAY_OF_RECORDS.match(text, offset):
                in_array, offset = True, _skip_spaces(text, offset + 1)
            if not (in_array and text.startswith("]", offset)):
                line += text.count("\n", line_offset, offset)
                line_offset, number = offset, number + 1
                value, end = _decode(text, offset)
                yield JsonValue(line, number if in_array else None, value, text[offset:end])
                offset = _skip_spaces(text, end)
            if in_array and not text.startswith((",", "]"), offset):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, offset)
            if in_array:
                in_array, offset = text[offset] == ",", _skip_spaces(text, offset + 1)
    except json.JSONDecodeError as error:
        error_line = first_line + error.lineno - 1
        raise RecordError(
            error_line if in_array else line,
            f"this is not JSON ({error.msg}, at {error_line}:{error.colno}). Correct it, or export "
            "the file again.",
        ) from error
    except (RecursionError, ValueError) as error:
        message = "this JSON is nested too deeply, or has too long a number."
        raise RecordError(line, message) from error


def split_members(source: str) -> dict[str, str]:
    """Return the JSON source of each member of `source`, which must be a valid JSON object."""
    members, offset = {}, _skip_spaces(source, 1)
    while source.startswith('"', offset):
        name, end = _decode(source, offset)
        start = _skip_spaces(source, source.index(":", end) + 1)
        _, end = _decode(source, start)
        members[name] = source[start:end]
        offset = _skip_spaces(source, _skip_spaces(source, end) + 1)
    return members


def _skip_spaces(text: str, offset: int) -> int:
    return match.start() if (match := _NON_SPACE.search(text, offset)) else len(text)
