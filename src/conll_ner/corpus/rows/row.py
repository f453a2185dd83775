"""The sources that the row readers take, and the rows that they yield."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from ...runtime.errors import quote_value
from ..records.json_values import split_members
from ..records.text import format_location

TEXT_FIELD, ENTS_FIELD = "text", "ents"


class RowFormat(StrEnum):
    TEXT = "text"
    LINES = "lines"
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"


@dataclass(frozen=True)
class RowSource:
    name: str  # as messages print it
    path: Path | None  # None for standard input
    format: RowFormat | None  # None for plain text or JSONL, detected from the first line
    column: str | None = None
    encoding: str | None = None

    def format_location(self, line: int | None) -> str:
        """Return the prefix of a message about `line`, or about the source if it is None."""
        unit = "row" if self.format == RowFormat.PARQUET else "line"
        return format_location(self.name, line, unit)

    def find_text_field(self, names: Collection[str]) -> str | None:
        """Return the name in `names` of the field with the text, ignoring case if need be."""
        if (expected := self.column or TEXT_FIELD) in names:
            return expected
        expected = expected.strip().casefold()
        return next((name for name in names if name.strip().casefold() == expected), None)

    def describe_missing_field(self, names: Iterable[str]) -> str:
        """Return the message for a record whose field `names` lack the text field."""
        return (
            f"there is no {quote_value(self.column or TEXT_FIELD)} among "
            f"{quote_value(list(names))}. Name the one that holds the text with --column."
        )


@dataclass
class Row:
    source: RowSource
    line: int
    text: str
    fields: dict[str, Any]  # copied to the output; JSON types only
    json: str | None = None  # the fields, exactly as the file has them
    arrow_row: tuple[Any, int] | None = None  # an Arrow record batch, and the row's index in it
    offset: int | None = None  # in characters, if the row is a plain text or a part of one
    bytes_read: int = 0  # of all the sources so far
    text_field: str = TEXT_FIELD

    def encode_fields(self) -> dict[str, str]:
        """Return each field as JSON. Input JSON is copied, so no number is rounded."""
        if self.json:
            return split_members(self.json)
        return {name: json.dumps(value, ensure_ascii=False) for name, value in self.fields.items()}


@dataclass(frozen=True)
class BadRow:
    source: RowSource
    line: int | None  # None for the whole source, or for its unread remainder
    cause: str

    def __str__(self) -> str:
        return f"{self.source.format_location(self.line)}: {self.cause}"


def build_row(
    source: RowSource,
    line: int,
    fields: dict[str, Any],
    json: str | None = None,
    arrow_row: tuple[Any, int] | None = None,
) -> Row | BadRow:
    """Return the `Row` with `fields`, or a `BadRow` if its text is missing or not a string."""
    if (name := source.find_text_field(fields)) is None:
        return BadRow(source, line, source.describe_missing_field(fields))
    if not isinstance(text := fields[name], str):
        value = "null" if text is None else quote_value(text)
        return BadRow(source, line, f"{quote_value(name)} is {value}. Give a string.")
    return Row(source, line, text, fields, json, arrow_row, text_field=name)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names`, with the column's number added to each empty or repeated one."""
    unique_names: dict[str, None] = {}
    for number, original in enumerate(names, start=1):
        name = original or f"column {number}"
        while name in unique_names:
            name += f" {number}"
        unique_names[name] = None
    return list(unique_names)
