"""JSON and JSONL, whose records may have any schema."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...runtime.errors import quote_value
from ..articles import Article
from ..input_file import InputFile, Line
from ..records.json_values import JSON_START, JSON_SUFFIXES, JsonValue, read_json_values
from ..records.text import RecordError
from ..schemas import parse_records
from ..schemas.fields import Record
from ..schemas.tokens import WORD_KEYS
from ..standoff.annotation import Annotation

_SPACY_2_START = re.compile(r'\s*(\[\s*)?\[\s*"[^\t\n]*",')
_RECORD_LINE = re.compile(r'\ufeff?(\{|\[\s*")')
_WRAPPER_KEYS = ("data", "annotations", "examples", "documents", "records")


def matches_file(file: InputFile) -> bool:
    """Return whether `file` has a JSON suffix or starts with a record."""
    has_suffix = any(suffix.lower() in JSON_SUFFIXES for suffix in file.path.suffixes)
    return has_suffix or any(start.match(file.text) for start in (JSON_START, _SPACY_2_START))


def read_file(file: InputFile) -> Sequence[Article | Annotation]:
    """Return the content of the records in `file`."""
    return parse_records(file, select_records(file, _read_items(file)))


def select_records(
    file: InputFile, items: Iterable[tuple[Line, Any]]
) -> Iterator[tuple[Line, Record]]:
    """Yield the records among `items`, and report the other values."""
    for line, value in items:
        match value:
            case dict():
                yield line, value
            case [str(text), dict(annotations)]:  # spaCy 2
                yield line, annotations | {"text": text}
            case None:
                file.add_note("Skipped a null record, which marks a skipped text", line)
            case _:
                problem = f"{quote_value(value)} is not a record."
                file.add_invalid_record(line, problem, "Give an object: {...}.")


def _read_items(file: InputFile) -> Iterator[tuple[Line, Any]]:
    """Yield each top-level value, or the values that a top-level object wraps in a list."""
    for line_number, number, value, _ in _read_values(file):
        line = f"{line_number}, record {number}" if number else line_number
        is_wrapper = (
            isinstance(value, dict)
            and value.keys().isdisjoint(("text", "id", *WORD_KEYS))
            and not isinstance(value.get("data"), dict | str)
        )
        keys = [key for key in _WRAPPER_KEYS if is_wrapper and isinstance(value.get(key), list)]
        if not keys:
            yield line, value
        for number, item in enumerate(value[keys[0]] if keys else [], start=1):
            yield f"{line}, record {number}", item


def _read_values(file: InputFile) -> Iterator[JsonValue]:
    """Yield the values in `file`. In JSONL, a syntax error invalidates only its line."""
    try:
        yield from read_json_values(file.text)
    except RecordError as first_error:
        lines = list(enumerate(file.text.split("\n"), start=1))
        filled = [line for _, line in lines if line.strip()]
        is_array = filled[0].lstrip().startswith("[") and not _RECORD_LINE.match(filled[0])
        if is_array or 2 * sum(bool(_RECORD_LINE.match(line)) for line in filled) <= len(filled):
            raise file.create_error(first_error.line, str(first_error)) from first_error
        for number, line in lines[(first_error.line or 1) - 1 :]:
            try:
                yield from list(read_json_values(line, number))
            except RecordError as error:
                file.add_invalid_record(number, str(error))
