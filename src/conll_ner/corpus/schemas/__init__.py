"""The schemas of records, whether these come from JSON, CSV, Parquet or Arrow.

Each annotation tool is a module that is a `RecordSchema`, listed in `SCHEMAS`.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Protocol

from ..articles import Article
from ..input_file import InputError, InputFile, Line
from ..standoff.annotation import Annotation, Status
from . import argilla, dataturks, doccano, label_studio, prodigy, text_spans
from .fields import Record
from .tokens import parse_tokenized_records


class RecordSchema(Protocol):
    def matches_record(self, record: Record) -> bool:
        """Return whether `record` has the keys that identify this schema."""

    def parse_record(self, file: InputFile, line: Line, record: Record) -> list[Annotation]:
        """Return each annotator's version of the text in `record`, or its predictions."""


# The first that matches parses a record. `text_spans` parses those that no tool claims.
SCHEMAS: tuple[RecordSchema, ...] = (label_studio, argilla, dataturks, prodigy, doccano)


def parse_records(
    file: InputFile, records: Iterable[tuple[Line, Record]]
) -> Sequence[Article | Annotation]:
    """Return the content of `records`, the first of which determines whether they are tokenized."""
    remaining = iter(records)
    if (first := next(remaining, None)) is None:
        if not file.invalid_records and file.is_only_file:
            raise file.create_error(None, "it has no records. Give one for each sentence or text.")
        file.add_note("No records")
        return []
    remaining = chain([first], remaining)
    # The tokens and tags in a tool's export are data that was imported, and not its annotations.
    is_export = "Comments" in first[1] or any(
        s.matches_record(first[1]) for s in (label_studio, argilla)
    )
    if (
        not is_export
        and (articles := parse_tokenized_records(file, first[1], remaining)) is not None
    ):
        return articles
    annotations = []
    for line, record in remaining:
        schema = next((schema for schema in SCHEMAS if schema.matches_record(record)), text_spans)
        try:
            annotations += schema.parse_record(file, line, record)
        except InputError as error:
            file.invalid_records.append(error)
            if isinstance(text := record.get("text"), str):
                annotations.append(Annotation(line, text, (), Status.INVALID))
    return annotations
