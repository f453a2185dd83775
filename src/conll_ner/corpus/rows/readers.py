"""Reads rows from plain text, JSON and CSV. Line endings inside a text are not translated."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from ...runtime.errors import UserError
from ..limits import MAX_DOCUMENT_LENGTH, find_split_offset
from ..records import delimited
from ..records.delimited import SEPARATORS, Dialect, read_delimited
from ..records.json_values import read_json_values
from ..records.text import BYTE_ORDER_MARK, LINE_BREAK, RecordError, TextReader
from .row import TEXT_FIELD, BadRow, Row, RowSource, build_row, deduplicate_names

_NOT_JSONL_START = re.compile(r"\s*(\[\s*(\{|\Z)|\{\s*\Z)")
_INDENTATION = re.compile(r"\n[ \t]*")
_QUOTING = 'Put a cell that has a separator or a " between two ", and write each " in it as "".'

Rows = Iterator[Row | BadRow | RecordError]


def read_text_rows(source: RowSource, reader: TextReader) -> Rows:
    """Yield the text as one row, or as several if it exceeds the length of a document."""
    buffer, line, offset = reader.head, 1, 0
    is_empty_file = source.path and not buffer
    while True:
        buffer += reader.stream.read(max(MAX_DOCUMENT_LENGTH + 1 - len(buffer), 0))
        if not (buffer or is_empty_file):
            return
        end = find_split_offset(buffer, 0, MAX_DOCUMENT_LENGTH)
        end -= buffer.startswith("\r\n", end - 1)
        text, buffer, is_empty_file = buffer[:end], buffer[end:], False
        fields = {"file": source.name, "offset": offset, TEXT_FIELD: text}
        yield reader.find_error(line, text) or Row(source, line, text, fields, offset=offset)
        line, offset = line + len(LINE_BREAK.findall(text)), offset + end


def read_line_rows(source: RowSource, reader: TextReader) -> Rows:
    """Yield a row for each line, without its ending."""
    for number, line in reader.read_lines():
        text = line.rstrip("\r\n").removeprefix(BYTE_ORDER_MARK)
        fields = {"file": source.name, "line": number, TEXT_FIELD: text}
        yield reader.find_error(number, line) or Row(source, number, text, fields)


def read_json_rows(source: RowSource, reader: TextReader) -> Rows:
    """Yield a row for each object. JSONL is streamed; an array or indented JSON is read whole."""
    if _NOT_JSONL_START.match(reader.head):
        yield from _decode_rows(source, reader, 1, reader.read_all(), " The rest is not read.")
        return
    for number, line in reader.read_lines():
        try:
            if error := reader.find_error(number, line):
                yield error
                continue
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        if isinstance(fields, dict):  # the usual line, for which `_decode_rows` is slower
            yield build_row(source, number, fields, line.strip())
        else:
            yield from _decode_rows(source, reader, number, line.rstrip("\r\n"))


def read_csv_rows(source: RowSource, reader: TextReader) -> Rows:
    """Yield a row for each record below the header, except blank ones and repeated headers."""
    if not reader.head:
        return
    lines = reader.read_lines()
    head = list(islice(lines, delimited.HEADER_SEARCH_LINES))
    header = delimited.find_header(head, SEPARATORS, lambda row: bool(source.find_text_field(row)))
    if header is None:
        first_line = reader.head.strip()
        cells = max((first_line.split(separator) for separator in SEPARATORS), key=len)
        raise UserError(source.describe_missing_field(cell.strip(' "') for cell in cells))
    if error := reader.find_error(header.line, header.source):
        raise error
    separator, width = header.separator, len(header.cells)
    dialect = Dialect(
        separator if width > 1 else delimited.NO_SEPARATOR,
        skips_spaces=separator != "\t" and 0 < width - 1 <= header.source.count(f"{separator} "),
        column_count=width,
        always_quotes=header.source.startswith('"') or header.source.rstrip().endswith('"'),
    )
    name_count = max(number for number, cell in enumerate(header.cells, start=1) if cell.strip())
    names = deduplicate_names(cell.strip() for cell in header.cells[:name_count])
    text_field = source.find_text_field(names) or ""
    text_index = names.index(text_field)
    body = head[header.line + len(LINE_BREAK.findall(header.source.rstrip("\r\n"))) :]
    for line, record, row in read_delimited(chain(body, lines), dialect):
        if error := reader.find_error(line, record):
            yield error
        elif row is None:
            yield BadRow(source, line, f"its quotation marks do not pair up. {_QUOTING}")
        elif not record.strip() or (
            width > 1 and (row == header.cells or not "".join(row).strip())
        ):
            continue
        elif len(row) <= text_index or "".join(row[name_count:]).strip():
            cause = f"{len(row)} cell(s), where the header has {name_count}. {_QUOTING}"
            yield BadRow(source, line, cause)
        else:
            fields = dict(zip_longest(names, row[:name_count], fillvalue=""))
            yield Row(source, line, row[text_index], fields, text_field=text_field)


def _decode_rows(
    source: RowSource, reader: TextReader, first_line: int, text: str, consequence: str = ""
) -> Rows:
    try:
        for line, _, value, record in read_json_values(text, first_line):
            if error := reader.find_error(line, record):
                yield error
            elif isinstance(value, dict):
                yield build_row(source, line, value, _INDENTATION.sub(" ", record))
            else:
                yield BadRow(source, line, 'this is not an object. Give {"text": "..."}.')
    except RecordError as error:
        yield BadRow(source, error.line, f"{error}{consequence}")
