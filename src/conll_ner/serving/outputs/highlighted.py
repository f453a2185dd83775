"""Writes texts with highlighted entities, as HTML or plain text, and answers as lines."""

import os
import re
from collections.abc import Callable
from html import escape
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from ...corpus.records.text import LINE_BREAK
from ...corpus.rows.row import Row
from ...runtime.errors import replace_control_characters
from ..results import SpanDict, describe_label
from .formats import Batches
from .records import encode_text

_STYLE_PATH = Path(__file__).parent.parent / "http" / "page" / "marks.css"
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Entities</title>
<style>{}</style>
"""
_LINE_CONTENT = re.compile(r"[^\r\n]+")
_COLORS = (36, 32, 33, 35, 34, 31)

_MarkFactory = Callable[[SpanDict, int], tuple[str, str]]  # label index to opening and closing


def write_html(batches: Batches, file: BinaryIO) -> None:
    """Write one self-contained HTML page to `file`."""

    def create_mark(entity: SpanDict, label_index: int) -> tuple[str, str]:
        direction = ' dir="auto"' * any(map(str.isalpha, entity["text"]))
        description = escape(describe_label(entity["label"]))
        title = f' title="{description}"' * bool(description)
        return (
            f'<mark style="--label: {label_index}"{direction}{title}>',
            f'<small dir="ltr">{escape(_format_badge(entity))}</small></mark>',
        )

    file.write(encode_text(_HEAD.format(_STYLE_PATH.read_text("utf-8"))))
    label_indices: dict[str, int] = {}
    for row, spans, _ in chain.from_iterable(batches):
        text = _mark_entities(row.text, spans, label_indices, create_mark, escape)
        heading = escape(_format_location(row))
        file.write(encode_text(f'<h2>{heading}</h2>\n<p class="text" dir="auto">{text}</p>\n'))
    file.write(b"</html>\n")


def write_text(batches: Batches, file: BinaryIO) -> None:
    """Write each text to `file` with its entities in brackets, in color on a terminal."""
    is_terminal = file.isatty()
    has_color = is_terminal and not os.environ.get("NO_COLOR")

    def apply_style(text: str, code: int) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if has_color else text

    def create_mark(entity: SpanDict, label_index: int) -> tuple[str, str]:
        color = _COLORS[label_index % len(_COLORS)]
        opening = f"\x1b[1;{color}m[" if has_color else "["
        return opening, apply_style(f" {replace_control_characters(_format_badge(entity))}]", 22)

    def sanitize_text(text: str) -> str:
        if is_terminal:  # where a lone carriage return would overwrite its line
            return replace_control_characters(LINE_BREAK.sub("\n", text))
        return _LINE_CONTENT.sub(lambda match: replace_control_characters(match[0]), text)

    label_indices: dict[str, int] = {}
    for row, spans, _ in chain.from_iterable(batches):
        if row.source.path:
            heading = apply_style(replace_control_characters(_format_location(row)), 2)
            file.write(encode_text(f"{heading}\n"))
        text = _mark_entities(row.text, spans, label_indices, create_mark, sanitize_text)
        file.write(encode_text(text.removesuffix("\n") + "\n"))


def write_answers(batches: Batches, file: BinaryIO, *, with_location: bool) -> None:
    """Write a line for each answer to `file`. `with_location` prefixes it with its source."""
    for row, spans, _ in chain.from_iterable(batches):
        offset = row.offset or 0
        lines = [
            f"{' '.join(span['text'].split())}  (score {_format_score(span['score'] or 0)}, "
            f"characters {offset + span['start']} to {offset + span['end']})"
            for span in spans
        ]
        prefix = f"{_format_location(row)}: " if with_location or row.offset != 0 else ""
        for line in lines or ["No answer."]:
            file.write(encode_text(f"{replace_control_characters(prefix + line)}\n"))


def _format_location(row: Row) -> str:
    return row.source.format_location(None if row.offset == 0 else row.line)


def _format_badge(entity: SpanDict) -> str:
    score = entity["score"]
    return entity["label"] + ("" if score is None else f" {_format_score(score)}")


def _format_score(score: float) -> str:
    """Round down, so that a score that is shown as 0.90 passes a threshold of 0.90."""
    return f"{round(score * 10_000) // 100 / 100:.2f}"


def _mark_entities(
    text: str,
    entities: list[SpanDict],
    label_indices: dict[str, int],
    create_mark: _MarkFactory,
    escape_text: Callable[[str], str],
) -> str:
    """Return `text` with nested marks. An entity that crosses another is marked in two parts."""
    parts: list[str] = []
    open_marks: list[tuple[int, str, str]] = []  # end offset, opening, closing
    offset = 0

    def advance_to(target: int) -> None:
        nonlocal offset
        while open_marks and (end := min(mark[0] for mark in open_marks)) <= target:
            parts.append(escape_text(text[offset:end]))
            offset = end
            first = next(index for index, mark in enumerate(open_marks) if mark[0] == end)
            parts.extend(closing for _, _, closing in reversed(open_marks[first:]))
            open_marks[first:] = [mark for mark in open_marks[first:] if mark[0] > end]
            parts.extend(opening for _, opening, _ in open_marks[first:])
        parts.append(escape_text(text[offset:target]))
        offset = target

    for entity in entities:
        advance_to(entity["start"])
        label_index = label_indices.setdefault(entity["label"], len(label_indices))
        open_marks.append((entity["end"], *create_mark(entity, label_index)))
        parts.append(open_marks[-1][1])
    advance_to(len(text))
    return "".join(parts)
