"""CSV or TSV with a text in each row and its spans in one cell, as Label Studio exports them."""

import re
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import chain, islice, repeat
from typing import Any

from ..articles import Article
from ..input_file import InputError, InputFile, Line
from ..records import delimited
from ..records.delimited import Dialect, Header, find_header, read_delimited
from ..schemas import parse_records
from ..schemas.fields import SPAN_LIST, TEXT_KEYS, Record, parse_span_list
from ..standoff.annotation import Annotation

_SAMPLE_LENGTH = 1_000_000  # characters
_SPAN_CELL = re.compile(rf"""(^|[,;\t|]) *"?{SPAN_LIST.pattern}""", re.MULTILINE)
_NULL_CELLS = ("", "nan", "none", "null")
_LABEL_STUDIO_COLUMN = "annotation_id"


def matches_file(file: InputFile) -> bool:
    """Return whether `file` has a header that names a text, and a cell with a list of spans."""
    sample = file.text[:_SAMPLE_LENGTH]
    if not (header := _find_header(file, sample)):
        return False
    is_label_studio = {_LABEL_STUDIO_COLUMN, "annotator", "lead_time"} <= {*_get_names(header)}
    return is_label_studio or _SPAN_CELL.search(sample) is not None


def read_file(file: InputFile) -> Sequence[Article | Annotation]:
    """Return the annotations in the rows of `file`."""
    return parse_records(file, _read_records(file))


def _get_names(header: Header) -> list[str]:
    return [cell.strip() for cell in header.cells]


def _find_header(file: InputFile, text: str) -> Header | None:
    names = {*TEXT_KEYS, _LABEL_STUDIO_COLUMN, (file.options.word_column or "text").lower()}
    lines = enumerate(StringIO(text, newline=""), start=1)
    return find_header(
        list(islice(lines, delimited.HEADER_SEARCH_LINES)),
        delimited.SEPARATORS,
        lambda cells: sum(cell.strip().lower() in names for cell in cells) * (len(cells) > 1),
    )


def _read_records(file: InputFile) -> Iterator[tuple[Line, Record]]:
    text = file.read_verbatim(file.path)
    if not (header := _find_header(file, text[:_SAMPLE_LENGTH])):
        raise file.create_error(None, "it has no header. Name the column of the texts 'text'.")
    chosen_names, names = (file.options.word_column, file.options.tag_column), _get_names(header)
    # An imported column `Label` must not replace Label Studio's `label`.
    names = [n if n in chosen_names or n.lower() in names else n.lower() for n in names]
    has_spaces = f"{header.separator} " in header.source
    dialect = Dialect(header.separator, has_spaces, len(names), always_quotes=True)
    lines = islice(enumerate(StringIO(text, newline=""), start=1), header.line, None)
    rows = []
    for line, _, cells in read_delimited(lines, dialect):
        if cells is None:
            remedy = "Quote the cell, and double each quotation mark in it."
            file.add_invalid_record(line, "its quotation marks do not pair up.", remedy)
        elif any(cells[len(names) :]):
            problem = f"{len(cells)} cells where the header has {len(names)}."
            file.add_invalid_record(line, problem, "Quote each cell that has a separator.")
        elif any(map(str.strip, cells)) and cells != header.cells:
            rows.append((line, dict(zip(names, chain(cells, repeat("")), strict=False))))
    span_names = {n for _, row in rows for n, cell in row.items() if SPAN_LIST.match(cell.strip())}
    span_names -= {*TEXT_KEYS, file.options.word_column, "history"}
    for line, row in rows:
        try:
            yield line, row | {name: _parse_list(file, line, row[name]) for name in span_names}
        except InputError as error:
            file.invalid_records.append(error)


def _parse_list(file: InputFile, line: Line, cell: str) -> Any:
    return None if cell.strip().lower() in _NULL_CELLS else parse_span_list(file, line, cell)
