"""Reads the unlabeled text that a model is trained on."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

from ..runtime.errors import UserError, validate_text
from .limits import find_split_offset
from .records.text import LINE_BREAK
from .rows.row import BadRow
from .rows.sources import find_sources, read_rows

MAX_WORD_COUNT = 20_000_000  # for `read_texts`

_MAX_TEXT_LENGTH = 10_000  # characters


def iter_texts(paths: Sequence[Path]) -> Iterator[str]:
    """Yield the distinct texts in the files and directories `paths`, with long ones split."""
    sources, _ = find_sources(paths, suffixes=(".txt", ".jsonl", ".ndjson"))
    for source in sources:
        if source.format is None:
            remedy = "Give .txt, .jsonl, .csv or .parquet files."
            raise UserError(f"The suffix of {source.name} names no known format. {remedy}")
    # A database without a name is a temporary file, so the hashes need no memory.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE texts (hash BLOB PRIMARY KEY) WITHOUT ROWID")
        for row in read_rows(sources):
            if isinstance(row, BadRow):
                raise UserError(str(row))
            validate_text(row.text, f"{row.source.format_location(row.line)}: its text")
            for text in filter(None, _split_text(LINE_BREAK.sub("\n", row.text))):
                key = blake2b(text.encode(), digest_size=16).digest()
                if seen.execute("INSERT OR IGNORE INTO texts VALUES (?)", [key]).rowcount:
                    yield text
        if not seen.total_changes:
            raise UserError(f"There is no text in {', '.join(map(str, paths))}. Give other files.")


def read_texts(paths: Sequence[Path]) -> list[str]:
    """Return `iter_texts(paths)` as a list, which may have `MAX_WORD_COUNT` words."""
    texts, word_count = [], 0
    for text in iter_texts(paths):
        texts.append(text)
        if (word_count := word_count + len(text.split())) > MAX_WORD_COUNT:
            raise UserError(
                f"There is too much text in {', '.join(map(str, paths))}. It is held in memory, "
                f"so give at most {MAX_WORD_COUNT:,} words."
            )
    return texts


def _split_text(text: str) -> Iterator[str]:
    end = 0
    while (start := end) < len(text):
        end = find_split_offset(text, start, _MAX_TEXT_LENGTH)
        yield text[start:end].strip()
