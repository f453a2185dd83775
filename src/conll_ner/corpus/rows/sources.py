"""Lists the input files, and dispatches each to its row reader."""

import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ...extras import require_extra
from ...files import READ_ERRORS, get_format_suffix, walk_directory
from ...runtime.errors import UserError, get_error_reason
from ..records.json_values import JSON_START, JSON_SUFFIXES
from ..records.text import UNSUPPORTED_FORMATS, RecordError, TextReader, validate_encoding
from .readers import Rows, read_csv_rows, read_json_rows, read_line_rows, read_text_rows
from .row import BadRow, Row, RowFormat, RowSource

STANDARD_INPUT = "-"

_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".txt", ".md"), RowFormat.TEXT),
    **dict.fromkeys(JSON_SUFFIXES, RowFormat.JSONL),
    **dict.fromkeys((".csv", ".tsv"), RowFormat.CSV),
    ".parquet": RowFormat.PARQUET,
}
# In a directory, a .json file is usually metadata.
_DIRECTORY_SUFFIXES = [suffix for suffix in _FORMAT_BY_SUFFIX if suffix != ".json"]
_READERS = {
    RowFormat.TEXT: read_text_rows,
    RowFormat.LINES: read_line_rows,
    RowFormat.JSONL: read_json_rows,
    RowFormat.CSV: read_csv_rows,
}


def find_sources(
    names: Sequence[str | Path],
    row_format: RowFormat | None = None,
    column: str | None = None,
    encoding: str | None = None,
    suffixes: Collection[str] = _DIRECTORY_SUFFIXES,
) -> tuple[list[RowSource], list[Path]]:
    """Return the sources at `names`, unopened, and the files skipped in their directories.

    A directory gives its visible files with one of `suffixes` or, with `row_format`, all of them.
    """
    validate_encoding(encoding)
    sources, skipped = [], []
    for name in names:
        if name == STANDARD_INPUT:
            sources.append(RowSource("standard input", None, row_format, column, encoding))
            continue
        if not (path := Path(name)).exists():
            raise UserError(f"There is no file or directory {path}. Check the path.")
        files = walk_directory(path, lambda entry: entry[0] == ".") if path.is_dir() else [path]
        for file in files:
            suffix = get_format_suffix(file)
            if file != path and not (file.is_file() and (row_format or suffix in suffixes)):
                skipped.append(file)
            elif not row_format and (remedy := UNSUPPORTED_FORMATS.get(suffix)):
                raise UserError(f"{file}: this format is not read. {remedy}.")
            else:
                file_format = row_format or _FORMAT_BY_SUFFIX.get(suffix)
                sources.append(RowSource(str(file), file.absolute(), file_format, column, encoding))
    if any(source.format == RowFormat.PARQUET for source in sources):
        require_extra("parquet", "Parquet")
    if not sources:
        raise UserError(
            f"There is no text in {', '.join(map(str, names))}. Give files whose names end in "
            f"{', '.join(suffixes)}."
        )
    return sources, skipped


def get_total_bytes(sources: Sequence[RowSource]) -> int | None:
    """Return the size of `sources`, or None if one is a stream, which can be read only once."""
    files = [source.path for source in sources if source.path and source.path.is_file()]
    return sum(file.stat().st_size for file in files) if len(files) == len(sources) else None


def read_rows(sources: Sequence[RowSource]) -> Iterator[Row | BadRow]:
    """Yield the rows of `sources`. An error in one source ends only that source."""
    bytes_read = 0
    for source in sources:
        try:
            with open(source.path or sys.stdin.fileno(), "rb", closefd=bool(source.path)) as file:
                is_seekable, start = file.seekable(), bytes_read
                for row in _read_source(source, file):
                    if isinstance(row, Row):
                        row.bytes_read = bytes_read = start + (file.tell() if is_seekable else 0)
                    yield (
                        BadRow(source, row.line, str(row)) if isinstance(row, RecordError) else row
                    )
        except UserError as error:
            yield BadRow(source, None, str(error))
        except READ_ERRORS as error:
            reason = get_error_reason(error)
            yield BadRow(source, None, f"cannot read it to its end: {reason}. Check the file.")


def _read_source(source: RowSource, file: BinaryIO) -> Rows:
    if source.format == RowFormat.PARQUET:
        from .parquet import read_parquet_rows

        yield from read_parquet_rows(source, file)
        return
    reader = TextReader(file, source.path, source.encoding, "give tag and ask its --encoding")
    detected_format = RowFormat.JSONL if JSON_START.match(reader.head) else RowFormat.TEXT
    with reader.stream:
        yield from _READERS[source.format or detected_format](source, reader)
