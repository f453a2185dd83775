"""One token per line: CoNLL columns, CoNLL-U, TSV and CSV."""

import re
from dataclasses import replace
from itertools import pairwise

from ...runtime.decoding.tag_scheme import is_tag
from ...runtime.errors import quote_value
from ..articles import Article
from ..input_file import InputFile, describe_option
from ..roles import PHRASE_TYPES, TOKEN_NUMBER, Roles, find_roles, is_sentence_name
from ..table import TAG_NAMES, Table, normalize_name, read_table
from ..tagged import TaggedSentence, build_articles

_CONLLU_WIDTH = 10
_TAG_AS_FEATURE = re.compile(r"(?:^|\|)(\w+)=([BILUES]-[^|]+)")  # NE=B-PER|SpaceAfter=No


def matches_file(file: InputFile) -> bool:
    """Return True, since columns have no distinctive suffix or first line."""
    return True


def read_file(file: InputFile) -> list[Article]:
    """Return the articles in `file`."""
    table = read_table(file)
    if len(table.columns) == _CONLLU_WIDTH and (key := _select_feature(file, table)):
        features = (dict(_TAG_AS_FEATURE.findall(cell)) for cell in table.columns[-1])
        table.columns[-1] = [tags.get(key, "O") for tags in features]
        if key == file.options.tag_column:
            file = replace(file, options=replace(file.options, tag_column=str(_CONLLU_WIDTH)))
    roles, row_count = find_roles(file, table), len(table.lines)
    _note_roles(file, table, roles)
    article_starts = table.article_starts | _find_id_changes(table, roles.document)
    starts = _find_id_changes(table, roles.sentence)
    # With a named column of sentence ids, a blank row inside a sentence does not end it.
    if not (
        len(starts) > 1 and table.header and is_sentence_name(table.header[roles.sentence or 0])
    ):
        starts |= table.sentence_starts
    if starts <= {0, row_count} and roles.number is not None:
        numbers = [_parse_number(cell) for cell in table.columns[roles.number]]
        starts = {row for row in range(1, row_count) if numbers[row] < numbers[row - 1]}
    skipped_rows = _find_non_token_rows(file, table, roles)
    # Without a header, the column may number the parts of documents, and repeat its values.
    document_ids = (
        table.columns[roles.document] if table.header and roles.document is not None else []
    )
    sentences, document_id = [], None
    for start, end in pairwise(sorted({0, row_count, *starts, *article_starts})):
        if not (rows := [row for row in range(start, end) if row not in skipped_rows]):
            continue
        words, pos, chunks, *layers = (
            [] if column is None else list(map(table.columns[column].__getitem__, rows))
            for column in (roles.word, roles.pos, roles.chunks, *roles.entity_layers)
        )
        lines = [table.lines[row] for row in rows] if skipped_rows else table.lines[start:end]
        document_id = (document_ids[start] or document_id) if document_ids else None
        sentences.append(
            TaggedSentence(words, lines, layers, pos, chunks, start in article_starts, document_id)
        )
    return build_articles(file, sentences)


def _select_feature(file: InputFile, table: Table) -> str | None:
    """Return the name of the feature in CoNLL-U's last column that holds the tags, if any."""
    labels: dict[str, set[str]] = {}
    for cell in dict.fromkeys(table.columns[-1]):
        for key, tag in _TAG_AS_FEATURE.findall(cell):
            labels.setdefault(key, set()).add(tag[2:])
    if file.options.tag_column in labels:
        return file.options.tag_column
    named = [key for key in labels if normalize_name(key) in TAG_NAMES]
    keys = [key for key in named or labels if not labels[key] <= PHRASE_TYPES] or list(labels)[:1]
    if len(keys) > 1:
        remedy = f"To choose one, {describe_option('tag-column', keys[0])}."
        problem = f"the features {' and '.join(keys)} each hold entity tags."
        raise file.create_error(table.lines[0], problem, remedy)
    return keys[0] if keys else None


def _parse_number(cell: str) -> int:
    return int(match[0]) if (match := re.match(r"\d{1,12}", cell)) else 0


def _note_roles(file: InputFile, table: Table, roles: Roles) -> None:
    descriptions = {
        roles.document: "document ids",
        roles.sentence: "sentence ids",
        roles.number: "numbers",
        roles.pos: "POS tags",
        roles.chunks: "chunk tags",
        roles.word: "words",
    } | dict.fromkeys(roles.entity_layers, "entity tags")
    filled = (i for i, column in enumerate(table.columns) if any(column))
    file.add_note(f"Columns: {', '.join(descriptions.get(i, 'not read') for i in filled)}")


def _find_id_changes(table: Table, column: int | None) -> set[int]:
    """Return the rows with a new id in `column`. An empty cell continues the previous id."""
    if column is None:
        return set()
    filled = ((row, cell) for row, cell in enumerate(table.columns[column]) if cell)
    return {0} | {row for (_, previous), (row, cell) in pairwise(filled) if cell != previous}


def _find_non_token_rows(file: InputFile, table: Table, roles: Roles) -> set[int]:
    """Return the rows of CoNLL-U's multiword tokens, whose parts follow, and its empty nodes."""
    if roles.number is None:
        return set()
    numbers, tags = table.columns[roles.number], table.columns[(roles.entity_layers or [0])[0]]
    ranges = {
        cell for cell in set(numbers) if TOKEN_NUMBER.fullmatch(cell) and not cell.isdecimal()
    }
    if 2 * len(ranges) > len(set(numbers)) and "1" not in numbers:  # 3-14: sentence and token
        return set()
    rows = [row for row, cell in enumerate(numbers) if cell in ranges]
    for row in rows:
        if is_tag(tag := tags[row]) and tag != "O":
            file.add_note("Skipped a tag on a non-token row", table.lines[row], quote_value(tag))
    return set(rows)
