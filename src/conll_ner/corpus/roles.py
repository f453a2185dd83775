"""Infers the role of each column of a table from its header and cells."""

import re
from collections import Counter
from itertools import compress, islice, pairwise
from typing import NamedTuple

from ..runtime.decoding.tag_scheme import is_tag
from ..runtime.errors import quote_value
from .input_file import InputFile, describe_option
from .table import TAG_NAMES, WORD_NAMES, Table, normalize_name

TOKEN_NUMBER = re.compile(r"\d+([-.]\d+)?")  # CoNLL-U also has ranges, and empty nodes such as 8.1

PHRASE_TYPES = {
    *("NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"),
    *("NC", "VC", "PC"),  # CoNLL-2003's German
}
_POS_NAMES = ("xpos", "pos", "postag", "postags", "upos")
_MAX_POS_TAG_COUNT = 200
_SAMPLE_SIZE = 5000  # rows


class Roles(NamedTuple):
    """The index of the column that has each role."""

    word: int
    entity_layers: list[int]  # none if only chunks are annotated; several for nested entities
    pos: int | None
    chunks: int | None
    number: int | None  # of the token in its sentence
    sentence: int | None
    document: int | None


def find_roles(file: InputFile, table: Table) -> Roles:
    """Return the roles of the columns of `table`, as the options of `file` set them or inferred."""
    names = [normalize_name(name) for name in table.header]
    counts = _count_cells(file, table)
    if (word := _resolve_column(file, table, file.options.word_column)) is None:
        word = _find_name(names, WORD_NAMES)
    layers, chunks = _find_tag_columns(file, table, names, counts, word)
    unused = [i for i, cells in enumerate(counts) if i not in (*layers, chunks) and any(cells)]
    numeric = [i for i in unused if all(TOKEN_NUMBER.fullmatch(cell) for cell in counts[i] if cell)]
    # An id is repeated, or omitted, until the next one.
    run_counts = {i: _count_runs(table.columns[i]) for i in unused}
    id_like = [i for i in unused if 2 * run_counts[i] <= min(len(table.lines), _SAMPLE_SIZE)]
    if word is None:
        named = [i for i, name in enumerate(names) if name in _POS_NAMES or is_sentence_name(name)]
        candidates = (i for i in unused if i not in named)
        word = min(candidates, key=lambda i: (i in numeric, i in id_like), default=None)
    if word is None or 2 * counts[word][""] > len(table.lines):
        raise file.create_error(table.lines[0], "no column holds words. Give a word and its tag.")
    id_columns = sorted((i for i in id_like if i < word), key=lambda i: -run_counts[i])
    if names:
        others = [i for i in unused if i != word]
        document = next((i for i in others if re.match("doc|article|file", names[i])), None)
        named = [i for i in others if is_sentence_name(names[i])]
        sentence = next(iter(named or [i for i in id_columns if i != document]), None)
        pos = _find_name(names, _POS_NAMES)
    else:
        sentence, document, *_ = [*id_columns, None, None]
        between = (i for i in unused if word < i < max(*layers[:1], chunks or 0, 0))
        pos = next((i for i in between if _holds_pos_tags(table, i, word, counts[i])), None)
    number = next((i for i in numeric if i < word and i not in (sentence, document)), None)
    return Roles(word, layers, pos, chunks, number, sentence, document)


def _count_cells(file: InputFile, table: Table) -> list[Counter[str]]:
    """Count the cells of each column, without those of invalid rows, which are displaced."""
    if not (invalid_lines := {error.line for error in file.invalid_records}):
        return [Counter(column) for column in table.columns]
    is_valid = [line not in invalid_lines for line in table.lines]
    return [Counter(compress(column, is_valid)) for column in table.columns]


def is_sentence_name(name: str) -> bool:
    """Return whether `name` is the header of a column of sentence ids."""
    return normalize_name(name).startswith(("sent", "sid")) and "sentiment" not in name.lower()


def _resolve_column(file: InputFile, table: Table, choice: str | None) -> int | None:
    """Return the index of `choice`, a column's name or its number from 1."""
    if choice is None:
        return None
    width, names = len(table.columns), [normalize_name(name) for name in table.header]
    if choice.isdecimal() and 1 <= int(choice) <= width:
        return int(choice) - 1
    if normalize_name(choice) in names:
        return names.index(normalize_name(choice))
    raise file.create_error(
        table.lines[0],
        f"there is no column {quote_value(choice)}. Give a number from 1 to {width}"
        + (f", or one of {quote_value(table.header)}." if names else "."),
    )


def _find_name(names: list[str], expected: tuple[str, ...]) -> int | None:
    return next((names.index(name) for name in expected if name in names), None)


def _find_tag_columns(
    file: InputFile, table: Table, names: list[str], counts: list[Counter[str]], word: int | None
) -> tuple[list[int], int | None]:
    """Return the indices of the columns of entity tags, and the index of the chunk tags."""
    others = [i for i, cells in enumerate(counts) if i != word and any(cells)] or [len(counts) - 1]
    tag_counts = {i: sum(n for cell, n in counts[i].items() if is_tag(cell)) for i in others}
    tagged = [i for i in others if 2 * tag_counts[i] > counts[i].total()]
    labels = {i: {cell[2:] for cell in counts[i] if is_tag(cell)} - {""} for i in tagged}
    phrases = [i for i in tagged if 2 * len(labels[i] & PHRASE_TYPES) > len(labels[i])]
    chunks = next((i for i in phrases if i < others[-1] or labels[i] & {"NP", "NC"}), None)
    if (entities := _resolve_column(file, table, file.options.tag_column)) is not None:
        return [entities], None if chunks == entities else chunks
    candidates = [i for i in tagged if i != chunks]
    layers = [i for i in candidates if labels[i]] or [i for i in candidates if len(counts[i]) > 1]
    if len(layers) > 1 and not file.options.nested:
        raise file.create_error(
            table.lines[0],
            f"columns {' and '.join(str(i + 1) for i in layers)} each hold entity tags. "
            f"To choose one, {describe_option('tag-column', str(layers[0] + 1))}. If they are "
            f"layers of nested entities, {describe_option('nested', 'true')}.",
        )
    if candidates or chunks == others[-1]:
        return layers or candidates[-1:], chunks
    named = _find_name(names, TAG_NAMES)
    return [others[-1] if named is None or named == chunks else named], chunks


def _count_runs(column: list[str]) -> int:
    return 1 + sum(bool(b) and a != b for a, b in pairwise(islice(column, _SAMPLE_SIZE)))


def _holds_pos_tags(table: Table, column: int, word_column: int, counts: Counter[str]) -> bool:
    """Return whether `column` holds POS tags, rather than lemmas, features or placeholders."""
    pairs = list(
        zip(table.columns[column][:_SAMPLE_SIZE], table.columns[word_column], strict=False)
    )
    tag_count = sum(
        cell[:1].isalpha() and cell.lower() not in (word.lower(), "o") for cell, word in pairs
    )
    return len(counts) <= _MAX_POS_TAG_COUNT and 2 * tag_count > len(pairs)
