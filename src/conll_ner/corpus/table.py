"""Splits a CSV, TSV or space-separated file with one token per line into columns."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import mode
from sys import intern

from ..runtime.decoding.tag_scheme import is_tag
from ..runtime.errors import quote_value
from .input_file import MAX_LINE_LENGTH, InputFile
from .invalid_records import check_error_rate
from .records import delimited
from .records.delimited import Dialect, find_header, read_delimited, unquote_tsv_cells
from .tag_names import UNKNOWN_TAGS

DOCSTART = "-DOCSTART-"
WORD_NAMES = ("word", "words", "token", "tokens", "form", "text")
TAG_NAMES = (
    *("nertags", "nertag", "ner", "nerlabel", "ne", "netag", "biotag", "iobtag", "bio", "iob"),
    *("entity", "entitytag", "label", "labels", "tag", "tags"),
)

_SAMPLE_SIZE = 1000  # rows, from which the header and the column count are inferred
_SEPARATOR_SAMPLE_SIZE = 200
_TAG_CELL = re.compile(r' *"?(O|[BILUES]-.+)"? *')
_PREFIXED_TAG = re.compile(r'(?:^|[\s,;|"])[BILUES]-\S')
_NEW_DOCUMENT = re.compile(r"#\s*(newdoc|begin document)\b")
_FIELD_COMMENT = re.compile(r"# [\w.:-]+( id)? =")
_SEPARATOR_HINT = re.compile(r"sep=.\W*")  # Excel's
_INNER_BYTE_ORDER_MARK = re.compile("\n\ufeff(?![ \t])")  # from concatenated files

_LABEL_STUDIO_COLUMNS = " -X- _ "  # between a word and its tag, whose label may have spaces
_SPACED_LABEL = re.compile(r"(\S+) (-X-) (_) ([BI]-(?!.* (?:O$|[BI]-)).+)")

_Row = tuple[int, list[str]]  # a line number and its cells


@dataclass
class Table:
    header: list[str] = field(default_factory=list)
    columns: list[list[str]] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("L"))  # the line number of each row
    sentence_starts: set[int] = field(default_factory=set)  # the rows after a blank line
    article_starts: set[int] = field(default_factory=set)  # the rows after a document marker


def normalize_name(name: str) -> str:
    """Return the column `name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_table(file: InputFile) -> Table:
    """Return the token rows of `file`, without its title, header and comments."""
    lines = _INNER_BYTE_ORDER_MARK.sub("\n", file.text).split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        number = next(i for i, line in enumerate(lines, 1) if len(line) > MAX_LINE_LENGTH)
        message = f"more than {MAX_LINE_LENGTH:,} characters. Write one token per line."
        raise file.create_error(number, message)
    separator, header_line = _detect_layout(file, lines)
    rows = _read_plain_rows(lines) if separator == "\t" else _read_csv_rows(file, lines, separator)
    sample, table = list(islice(rows, _SAMPLE_SIZE)), Table()
    header = dict(sample).get(header_line, [])
    # `#` can name a column of numbers, or start a comment.
    if header and (header[0] != "#" or len(header) == _infer_width(sample)):
        for number, cells in sample:
            if (
                number < header_line
                and any(cells)
                and not _SEPARATOR_HINT.fullmatch(lines[number - 1])
            ):
                file.add_note(
                    "Skipped a row above the header", number, quote_value(" ".join(cells))
                )
        table.header, sample = header, [row for row in sample if row[0] > header_line]
    elif separator == "\t" and _mixes_tabs_and_spaces(sample):
        rows = _read_plain_rows([line.replace("\t", " ") for line in lines])
        sample = list(islice(rows, _SAMPLE_SIZE))
    width = len(table.header) or _infer_width(sample)
    all_cells: list[str] = []
    for number, cells in chain(sample, rows):
        if not any(cells) or cells == table.header or (len(cells) == 1 and cells[0].isspace()):
            table.sentence_starts.add(len(table.lines))
        elif DOCSTART in cells[:3]:
            table.article_starts.add(len(table.lines))
        elif cells[0][:1] == "#" and _is_comment(cells, width, table):
            if _NEW_DOCUMENT.match(" ".join(cells)):
                table.article_starts.add(len(table.lines))
        else:
            row = cells if len(cells) == width else _fit_row(file, number, cells, width, table)
            all_cells += map(intern, row)
            table.lines.append(number)
    check_error_rate(file, len(file.invalid_records), len(table.lines))
    remedy = "Write a word and its tag on each line, separated by a tab, spaces or a comma."
    if not all_cells:
        raise file.create_error(None, f"it has no tokens. {remedy}")
    if width < 2:
        raise file.create_error(table.lines[0], f"one column. {remedy}")
    table.columns = [all_cells[i::width] for i in range(width)]
    return table


def _detect_layout(file: InputFile, lines: list[str]) -> tuple[str, int]:
    """Return the separator, a tab for both tabs and spaces, and the header's line number or 0."""
    options = file.options
    chosen_names = (n for n in (options.word_column, options.tag_column) if n and not n.isdecimal())
    known_names = {*WORD_NAMES, *TAG_NAMES, *map(normalize_name, chosen_names)}
    has_prefixes = any(map(_PREFIXED_TAG.search, lines[:_SAMPLE_SIZE]))

    def count_names(cells: list[str]) -> int:
        if sum(map(bool, cells)) < 2 or any(c.isdecimal() or c in UNKNOWN_TAGS for c in cells):
            return 0
        count = sum(normalize_name(cell) in known_names for cell in cells)
        # One known name could be a word that has a label without a prefix, or be in a comment.
        return count if count > 1 or (has_prefixes and cells[0] != "#") else 0

    filled = [(i, line) for i, line in enumerate(lines[:_SAMPLE_SIZE], 1) if line.strip(" \t,;")]
    head = [row for row in filled if not _FIELD_COMMENT.match(row[1])]
    head = head[: delimited.HEADER_SEARCH_LINES]
    data_lines = (line for line in lines if line.strip(" \t,;") and line[0] != "#")
    sample = list(islice(data_lines, _SEPARATOR_SAMPLE_SIZE))
    candidates = [
        separator
        for separator in ("" if options.format == "columns" else delimited.SEPARATORS)
        if separator != "\t" and 2 * sum(separator in line for line in sample) > len(sample)
    ]
    if header := find_header(head, ["\t", *candidates], count_names, _has_tag):
        return header.separator, header.line
    if (separator := _infer_separator(file, sample, candidates)) != "\t":
        return separator, 0
    head = [(number, line.replace("\t", " ")) for number, line in head]
    header = find_header(head, " ", count_names, _has_tag)
    return "\t", header.line if header else 0


def _has_tag(cells: list[str]) -> bool:
    return any(map(is_tag, cells))


def _infer_separator(file: InputFile, sample: list[str], candidates: list[str]) -> str:
    """Return the one of `candidates` that splits the most lines into words and tags, or a tab."""
    is_csv = file.options.format == "csv" or ".csv" in file.path.name.lower()
    line_counts = {"\t": sum("\t" in line.strip() for line in sample)}
    for separator in candidates:
        rows = [line.split(separator) for line in sample if separator in line]
        tagged_count = sum(
            len(row) - row.count("") > 1 and any(map(_TAG_CELL.fullmatch, row)) for row in rows
        )
        line_counts[separator] = len(rows) if is_csv or 4 * tagged_count > len(rows) else 0
    return max(line_counts, key=line_counts.__getitem__)


def _read_csv_rows(file: InputFile, lines: list[str], separator: str) -> Iterator[_Row]:
    stripped_lines = enumerate((line.rstrip(" \t") + "\n" for line in lines), start=1)
    remedy = 'Write a quotation mark that is a token as """".'
    for number, source, cells in read_delimited(stripped_lines, Dialect(separator, True)):
        if cells is None:
            file.add_invalid_record(number, "its quotation marks do not pair up.", remedy)
            cells = source.rstrip("\n").split(separator)
        elif '"' in source and any("\n" in cell.strip() for cell in cells):
            raise file.create_error(number, f"a quoted cell continues on the next line. {remedy}")
        yield number, [cell.strip(" \t") for cell in cells]


def _read_plain_rows(lines: list[str]) -> Iterator[_Row]:
    for number, line in enumerate(lines, start=1):
        content = line.strip(" \t")
        if "\t" not in content and (" " in content or "\t" not in line):
            if _LABEL_STUDIO_COLUMNS in content and (match := _SPACED_LABEL.fullmatch(content)):
                yield number, list(match.groups())
            else:
                yield number, _split_at_spaces(content)
            continue
        cells = [cell.strip(" ") for cell in line.split("\t")]
        yield number, unquote_tsv_cells(cells) if '"' in line else cells


def _split_at_spaces(line: str) -> list[str]:
    return list(filter(None, line.split(" ")))  # str.split() would drop a no-break space token


def _select_token_rows(rows: list[_Row]) -> list[list[str]]:
    token_rows = [cells for _, cells in rows if any(cells) and DOCSTART not in cells]
    return [cells for cells in token_rows if cells[0][:1] != "#"] or token_rows


def _mixes_tabs_and_spaces(rows: list[_Row]) -> bool:
    """Return whether the spaces between two tabs separate columns, not the words of one token."""
    token_rows = _select_token_rows(rows)
    counts = {sum(len(_split_at_spaces(cell)) - 1 for cell in row if cell) for row in token_rows}
    return len(token_rows) > 1 and len(counts) == 1 and counts != {0}


def _infer_width(rows: list[_Row]) -> int:
    """Return the column count. Empty cells count only if all rows have equally many cells."""
    token_rows = _select_token_rows(rows)
    if len(set(map(len, token_rows))) == 1:
        return len(token_rows[0])
    return mode([sum(map(bool, cells)) for cells in token_rows] or [0])


def _is_comment(cells: list[str], width: int, table: Table) -> bool:
    """Return whether a row that starts with `#` is a comment, rather than a token or hashtag.

    An ambiguous row counts as a token, so that an error in it is reported.
    """
    line, filled_count = " ".join(cells), sum(map(bool, cells))
    if _FIELD_COMMENT.match(line) or _NEW_DOCUMENT.match(line):
        return True
    if _has_tag(cells[1:]):
        return filled_count > width
    if filled_count == width:
        return not cells[-1].isdecimal() and line.startswith(("# ", "##"))
    row = len(table.lines)
    is_between_sentences = not row or row in table.sentence_starts or row in table.article_starts
    return is_between_sentences or filled_count > width


def _fit_row(file: InputFile, line: int, cells: list[str], width: int, table: Table) -> list[str]:
    """Return `width` cells. An invalid row stays as a placeholder, so its sentence is known."""
    if len(filled := [cell for cell in cells if cell]) == width:
        return filled
    is_padded = len(cells) > width and not any(cells[width:])
    is_reported = file.invalid_records and file.invalid_records[-1].line == line
    if not (is_padded or is_reported or (table.header and len(cells) < width)):
        file.add_invalid_record(
            line,
            f"{len(filled)} column(s) where the other lines have {width}: "
            f"{quote_value(' '.join(filled))}.",
            "Give each token a line with every column. A token with a space needs tabs between "
            "the columns, and in CSV a token with a comma needs quotes.",
        )
    return [*cells, *[""] * width][:width]
