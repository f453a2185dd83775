"""Finds the separator and the header of CSV and TSV, and splits their lines into records."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .text import BYTE_ORDER_MARK, MAX_ROW_LENGTH, NumberedLine

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\0"  # for one column, where a spreadsheet quotes only the locale's separator
HEADER_SEARCH_LINES = 10

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_NEEDS_QUOTES = re.compile('[",;]')


class Dialect(NamedTuple):
    separator: str
    skips_spaces: bool = False  # after a separator
    column_count: int = 0  # 0 if unknown
    always_quotes: bool = False  # the writer quotes strings that need no quotes


# The number of its first line, its source, and its cells, or None if its quotes are unbalanced.
Record = tuple[int, str, list[str] | None]


class Header(NamedTuple):
    line: int
    source: str
    cells: list[str]
    separator: str


def find_header(
    lines: list[NumberedLine],
    separators: Iterable[str],
    count_names: Callable[[list[str]], int],
    is_data: Callable[[list[str]], bool] | None = None,
) -> Header | None:
    """Return the record in `lines` that names the most columns, under any of `separators`.

    `count_names` counts the expected column names in a record's cells. On a tie, the earliest
    record wins, and then the widest. The search ends at the first record that `is_data`. Without
    that test, a header must be wider than the title rows above it, or it may be a data row.
    """
    candidates = []
    for separator in separators:
        title_width = 0
        for line, source, cells in read_delimited(lines, Dialect(separator, skips_spaces=True)):
            if not cells:
                continue
            if is_data and is_data(cells):
                break
            width = sum(map(bool, cells))
            if (name_count := count_names(cells)) and (is_data or title_width < max(width, 2)):
                rank = (-name_count, line, -len(cells))
                candidates.append((rank, Header(line, source, cells, separator)))
            title_width = max(title_width, width)
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def read_delimited(lines: Iterable[NumberedLine], dialect: Dialect) -> Iterator[Record]:
    """Yield the records in `lines`. A stray quotation mark affects only its line."""
    remaining, pending = iter(lines), deque[NumberedLine]()
    consumed: list[str] = []
    first_line = 0

    def consume_lines() -> Iterator[str]:
        nonlocal first_line
        while numbered := pending.popleft() if pending else next(remaining, None):
            number, line = numbered
            if not consumed:
                first_line, line = number, line.removeprefix(BYTE_ORDER_MARK)
            consumed.append(line)
            yield line

    csv.field_size_limit(MAX_ROW_LENGTH)
    separator, skips_spaces = dialect.separator, dialect.skips_spaces
    is_tsv = separator == "\t"
    while True:
        try:
            for cells in csv.reader(
                consume_lines(), delimiter=separator, skipinitialspace=skips_spaces, strict=True
            ):
                if is_tsv and '"' in consumed[0] and _has_literal_quotes(consumed, cells, dialect):
                    break
                yield first_line, "".join(consumed), cells
                consumed.clear()
            else:
                return
        except csv.Error:
            pass
        # The quotes in the first line are not CSV quoting, so parsing restarts below it.
        line, *following_lines = consumed
        pending.extendleft(reversed(list(enumerate(following_lines, first_line + 1))))
        consumed.clear()
        if is_tsv:
            yield first_line, line, unquote_tsv_cells(line.rstrip("\r\n").split("\t"))
        else:
            yield first_line, line, [line.rstrip("\r\n")] if separator == NO_SEPARATOR else None


def unquote_tsv_cells(cells: list[str]) -> list[str]:
    """Remove the quoting that a spreadsheet adds to `cells`, and keep other quotation marks."""
    matches = [_QUOTED_CELL.fullmatch(cell) for cell in cells]
    all_quoted = all(match for match, cell in zip(matches, cells, strict=True) if cell)
    return [
        match[1].replace('""', '"')
        if match and (all_quoted or _NEEDS_QUOTES.search(match[1]))
        else cell
        for match, cell in zip(matches, cells, strict=True)
    ]


def _has_literal_quotes(lines: list[str], cells: list[str], dialect: Dialect) -> bool:
    """Return whether the quotation marks in `lines` are text, although they parse as `cells`.

    Many TSV writers never quote, so a mark that opens one text can pair with a mark rows later.
    """
    if dialect.always_quotes:
        return False
    counts = [line.count("\t") + 1 for line in lines if line.strip()]
    if len(lines) == 1:
        return '""' not in lines[0] and counts[0] in (len(cells), dialect.column_count)
    is_row = [1 < count <= dialect.column_count for count in counts]
    hides_tabs = any("\t" in cell for cell in cells)
    return hides_tabs and is_row[0] and is_row[-1] and 2 * sum(is_row) > len(is_row)
