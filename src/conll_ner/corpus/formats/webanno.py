"""WebAnno TSV 3, which INCEpTION exports too: a token on each line, and a column per feature."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ...runtime.annotations import LabeledSpan
from ...runtime.errors import quote_value
from ..input_file import InputError, InputFile, describe_option
from ..overlaps import SpanIndex
from ..standoff.annotation import NO_LABEL, Annotation, OffsetSpan, Status, Unit
from ..standoff.units import convert_spans
from .inception import find_status
from .webanno_layers import Layers, select_layers

_START = re.compile(r'\s*"?#FORMAT=WebAnno TSV 3')
_TOKEN_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})\t([^\t]*)")
_STACKED_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d{1,12})\])?")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CONTROL_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}
_WHITESPACE = re.compile(r"\s*")


@dataclass
class _Sentence:
    line: int
    text_lines: list[str] = field(default_factory=list)
    rows: list[tuple[int, str]] = field(default_factory=list)  # line numbers and lines
    start: int = 0  # in the document
    text: str = ""
    is_valid: bool = True


_SpanTable = dict[tuple[int, str], OffsetSpan]  # by id and label


def matches_file(file: InputFile) -> bool:
    """Return whether `file` starts with the format's declaration."""
    return _START.match(file.text) is not None


def read_file(file: InputFile) -> list[Annotation]:
    """Return `file` as one text or, if it is the only file of its split, one for each sentence."""
    lines = file.text.split("\n")
    layers, sentences = select_layers(file, lines), _group_sentences(lines)
    span_table: _SpanTable = {}
    start = 0
    for sentence in sentences:  # the format omits what lies between them, so a line break does
        sentence.start = start
        for cell, unit in _read_tokens(file, sentence, layers):
            _add_spans(file, span_table, cell, unit)
        start += len(sentence.text) + 1
    spans = sorted(span_table.values(), key=lambda span: span.start)
    status = find_status(file.path, bool(spans))
    is_split = file.options.documents == "sentences"
    if not file.options.documents and file.is_only_file and len(sentences) > 1:
        remedy = f"If the file is one document, {describe_option('documents', 'marks')}"
        file.add_note(f"Only one file, so each sentence is a document. {remedy}")
        is_split = True
    annotations = _build_annotations(file, sentences, spans, status, is_split)
    return [annotation._replace(layer=layers.name) for annotation in annotations]


def _group_sentences(lines: list[str]) -> list[_Sentence]:
    sentences: list[_Sentence] = []
    for number, line in enumerate(lines, start=1):
        if line.startswith("#Text="):
            if not sentences or sentences[-1].rows:
                sentences.append(_Sentence(number))
            sentences[-1].text_lines.append(_unescape(line.removeprefix("#Text=").rstrip("\t")))
        elif line.strip() and not line.startswith(("#", '"#')):
            if not sentences:
                sentences.append(_Sentence(number))
            sentences[-1].rows.append((number, line))
    return sentences


def _read_tokens(
    file: InputFile, sentence: _Sentence, layers: Layers
) -> Iterator[tuple[str, OffsetSpan]]:
    """Yield each annotated cell with its position and default label, and set `sentence.text`.

    The text is built from the tokens, and `#Text` supplies only the whitespace between them.
    """
    source, parts, length = "\n".join(sentence.text_lines), list[str](), 0
    token, token_start, token_end = "", 0, 0  # the last full token, with its offsets in the file
    for number, line in sentence.rows:
        row, cells = _TOKEN_ROW.match(line), line.split("\t")
        if not row or len(cells) <= max(layers.default_labels, default=0):
            remedy = "Give its number, offsets, text and each feature, separated by tabs."
            file.add_invalid_record(number, f"{quote_value(line)} is not a token.", remedy)
            sentence.is_valid = False
            continue
        start, end = int(row[2]), int(row[3])
        if not row[1]:  # not a sub-token
            token = row[4] if len(row[4]) <= end - start else _unescape(row[4])
            gap = match[0] if (match := _WHITESPACE.match(source, length)) else ""
            if not source.startswith(token, length + len(gap)):
                gap = " " * (bool(parts) and start > token_end)
            parts += [gap, token]
            length, token_start, token_end = length + len(gap) + len(token), start, end
        if not (columns := [i for i in layers.default_labels if cells[i] != "_"]):
            continue
        unit = OffsetSpan(0, len(token), NO_LABEL, line=number)
        if row[1]:
            unit = unit._replace(start=start - token_start, end=end - token_start)
            (unit,) = convert_spans(token, [unit], Unit.UTF16)
        if unit.start < unit.end:
            offset = sentence.start + length - len(token)
            unit = unit._replace(start=offset + unit.start, end=offset + unit.end)
            yield from ((cells[i], unit._replace(label=layers.default_labels[i])) for i in columns)
    sentence.text = "".join(parts)


def _add_spans(file: InputFile, span_table: _SpanTable, cell: str, unit: OffsetSpan) -> None:
    """Add the stacked values of `cell`. The rows of a span of several tokens share its id."""
    for value, span_id in _STACKED_VALUE.findall(cell.strip()):
        label = unit.label if value == "*" else _unescape(value).strip()
        key = (int(span_id) if span_id else -1 - len(span_table), label)
        if previous := span_table.get(key):
            span_table[key] = previous._replace(end=unit.end)
            continue
        span_table[key] = unit._replace(label=label)
        if label == NO_LABEL:
            file.add_note("A span has no label, so its tokens are unannotated", unit.line)


def _build_annotations(
    file: InputFile,
    sentences: list[_Sentence],
    spans: list[OffsetSpan],
    status: Status,
    is_split: bool,
) -> Iterator[Annotation]:
    """Yield the document or, if it `is_split`, each sentence. No span is split."""
    span_index = SpanIndex(LabeledSpan(*span[:3]) for span in spans)
    span_starts = [span.start for span in spans]
    first_indices = [
        index
        for index, s in enumerate(sentences)
        if not index
        or (is_split and not span_index.overlaps(LabeledSpan(s.start - 1, s.start, "")))
    ]
    for first, last in pairwise([*first_indices, len(sentences)]):
        group = sentences[first:last]
        line, start, text = group[0].line, group[0].start, "\n".join(s.text for s in group)
        try:
            file.check_text(line, text)
        except InputError as error:
            file.invalid_records.append(error)
            continue
        low, high = bisect_left(span_starts, start), bisect_left(span_starts, start + len(text))
        shifted = (s._replace(start=s.start - start, end=s.end - start) for s in spans[low:high])
        quoted = [span._replace(text=text[span.start : span.end]) for span in shifted]
        is_valid = all(sentence.is_valid for sentence in group)
        yield Annotation(line, text, quoted, status if is_valid else Status.INVALID)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: _CONTROL_CHARACTERS.get(match[1], match[1]), text)
