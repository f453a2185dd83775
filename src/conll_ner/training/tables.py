"""Augmentation that sets the entities of a Doc in a table or a list, where they have no context."""

import random
from collections.abc import Sequence
from itertools import chain

from ..runtime.decoding.tag_scheme import parse_tags
from .words import Sentence, Word

_MAX_COLUMN_COUNT, _MAX_ROW_COUNT, _MAX_RECORD_COUNT = 4, 8, 2
_LAYOUT_WEIGHTS = {"rows": 2, "header": 4, "json": 2, "fields": 2}
_MAX_PLAIN_CELL_WORDS = 3
_CURRENCY_SYMBOLS = frozenset("$€£¥")


def build_table(sentences: list[Sentence]) -> list[Sentence]:
    """Return tab-separated rows, JSON lines or fields; none if `sentences` have few entities.

    A column has entities of one label, or else chunks without entities, which also serve as the
    headers. Uses Python's `random`.
    """
    words = list(chain.from_iterable(sentences))
    plain_cells = _find_plain_cells(words)
    columns = [*_find_entity_cells(words), plain_cells]
    columns = [column for column in columns if len(column) > 1]
    if not columns:
        return []
    columns = random.sample(columns, random.randint(1, min(len(columns), _MAX_COLUMN_COUNT)))
    row_count = random.randint(1, min(_MAX_ROW_COUNT, *map(len, columns)))
    rows: list[Sequence[Sentence]] = [
        *zip(*(random.sample(column, row_count) for column in columns), strict=True)
    ]
    layout = random.choices([*_LAYOUT_WEIGHTS], [*_LAYOUT_WEIGHTS.values()])[0]
    if layout == "rows" or len(plain_cells) < len(columns):
        return list(map(_format_row, rows))
    keys = [cell[-1:] for cell in random.sample(plain_cells, len(columns))]
    if layout == "header":
        return list(map(_format_row, [keys, *rows]))
    rows = rows[: random.randint(1, _MAX_RECORD_COUNT)]
    if layout == "json":
        return [_format_json(keys, cells) for cells in rows]
    return [line for cells in rows for line in _format_fields(keys, cells)]


def _find_entity_cells(words: list[Word]) -> list[list[Sentence]]:
    """Return the distinct entities of each label, except those that only context identifies."""
    cells: dict[str, dict[str, Sentence]] = {}
    for start, end, label in parse_tags([word.entity or "O" for word in words]):
        text = "".join(word.text for word in words[start:end])
        is_amount = start > 0 and words[start - 1].text in _CURRENCY_SYMBOLS
        if any(map(str.isalpha, text)) and "\n" not in text and not is_amount:
            cells.setdefault(label, {})[text] = words[start:end]
    return [list(column.values()) for column in cells.values()]


def _find_plain_cells(words: list[Word]) -> list[Sentence]:
    """Return the distinct short noun chunks of `words` that are lower-case and have no entity."""
    cells = {}
    for start, end, label in parse_tags([word.chunk or "O" for word in words]):
        cell = words[start:end]
        is_plain = all(w.entity == "O" and w.text.isalpha() and w.text.islower() for w in cell)
        if label == "NP" and is_plain and 1 < len(cell) <= _MAX_PLAIN_CELL_WORDS:
            cells[cell[-1].text] = cell[1:]  # the first word is usually a determiner
    return list(cells.values())


def _format_row(cells: Sequence[Sentence]) -> Sentence:
    row = [word for cell in cells for word in (*_copy_cell(cell), _make_symbol("\t"))]
    return [*row[:-1], _make_symbol("\n")]


def _format_fields(keys: Sequence[Sentence], cells: Sequence[Sentence]) -> list[Sentence]:
    """Return a line `Key: value` for each of `cells`."""
    return [
        [*_copy_cell(key), _make_symbol(":", True), *_copy_cell(cell), _make_symbol("\n")]
        for key, cell in zip(keys, cells, strict=True)
    ]


def _format_json(keys: Sequence[Sentence], cells: Sequence[Sentence]) -> Sentence:
    row, quote = [_make_symbol("{")], _make_symbol('"')
    for key, cell in zip(keys, cells, strict=True):
        row += [quote, *_copy_cell(key, capitalize=False), quote, _make_symbol(":", True)]
        row += [quote, *_copy_cell(cell), quote, _make_symbol(",", True)]
    return [*row[:-1], _make_symbol("}"), _make_symbol("\n")]


def _copy_cell(cell: Sentence, *, capitalize: bool = True) -> Sentence:
    """The copy has no chunks and no soft tags, which depend on the context."""
    words = [Word(word.text, word.space, word.entity, "", word.grammar) for word in cell]
    if capitalize and words[0].entity == "O":
        words[0] = words[0]._replace(text=words[0].text.capitalize())
    return [*words[:-1], words[-1]._replace(space=False)]


def _make_symbol(text: str, has_space: bool = False) -> Word:
    return Word(text, has_space, "O", "")
