"""Writes JSONL and CSV."""

import csv
import json
import re
from bisect import bisect_right
from collections.abc import Container, Mapping
from io import StringIO
from itertools import chain
from typing import Any, BinaryIO

from ...corpus.records.text import LINE_BREAK
from ...corpus.rows.row import ENTS_FIELD, Row
from .formats import Batches

_COLUMNS = ("file", "line", "id", "start", "end", "label", "text", "score")
# The start of a spreadsheet formula: in a cell, or after a separator that a spreadsheet may use.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]{0,100}[=+\-@＝＋－＠])")


def encode_text(text: str) -> bytes:
    """Encode `text` as UTF-8. A lone surrogate in a copied field becomes its JSON escape again."""
    return text.encode(errors="backslashreplace")


def encode_line(line: str) -> bytes:
    """Encode the JSON `line`, with its line ending."""
    # Python's splitlines, and some editors, treat these as line breaks.
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return encode_text(line + "\n")


def dump_json(value: Any) -> str:
    """Serialize `value` without escaping non-ASCII characters."""
    return json.dumps(value, ensure_ascii=False)


def join_members(members: Mapping[str, str]) -> str:
    """Return the JSON object of `members`, whose values are JSON already."""
    return f"{{{', '.join(f'{dump_json(name)}: {value}' for name, value in members.items())}}}"


def dump_other_fields(row: Row) -> str:
    """Return the fields of `row`, except its text, as a JSON object."""
    return join_members({k: v for k, v in row.encode_fields().items() if k != row.text_field})


def choose_result_field(key: str, input_fields: Container[str]) -> str:
    """Return `key`, prefixed with `predicted_` as often as needed to avoid `input_fields`."""
    while key in input_fields:
        key = f"predicted_{key}"
    return key


def write_jsonl(batches: Batches, file: BinaryIO, result_field: str = ENTS_FIELD) -> None:
    """Write each row to `file`, with its results as a last member. Input JSON is copied."""
    for row, spans, _ in chain.from_iterable(batches):
        member = f"{dump_json(choose_result_field(result_field, row.fields))}: {dump_json(spans)}"
        line = f"{(row.json or dump_json(row.fields))[:-1]}, {member}}}"
        file.write(encode_line(line))


def write_csv(batches: Batches, file: BinaryIO) -> None:
    """Write a row for each entity to `file`. Excel needs the byte order mark to detect UTF-8."""
    file.write(encode_text(f"\ufeff{','.join(_COLUMNS)}\r\n"))
    for batch in batches:
        writer = csv.DictWriter(text := StringIO(), _COLUMNS)
        for row, entities, _ in batch:
            row_id, offset = _get_row_id(row), row.offset or 0
            # In a text file, `line` is the entity's line. Elsewhere it identifies the record.
            line_breaks = () if row.offset is None else LINE_BREAK.finditer(row.text)
            line_starts = [line_break.end() for line_break in line_breaks]
            for entity in entities:
                cells = entity | {
                    "file": row.source.name,
                    "line": row.line + bisect_right(line_starts, entity["start"]),
                    "start": entity["start"] + offset,
                    "end": entity["end"] + offset,
                }
                writer.writerow({k: _escape_formula(v) for k, v in cells.items()} | {"id": row_id})
        file.write(encode_text(text.getvalue()))


def _get_row_id(row: Row) -> str | None:
    """Return the cell for the field `id` of `row`. A JSON number keeps its digits."""
    name = "id" if "id" in row.fields else next((n for n in row.fields if n.lower() == "id"), None)
    if name is None or (value := row.fields[name]) is None:
        return None
    text = value if isinstance(value, str) else row.encode_fields()[name]
    return text if isinstance(value, int | float) else _FORMULA.sub("'", text)


def _escape_formula(value: Any) -> Any:
    return value if isinstance(value, int | float | None) else _FORMULA.sub("'", str(value))
