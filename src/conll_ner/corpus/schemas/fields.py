"""Finds the text and parses the spans of a record, under the key names that tools use."""

import re
from collections.abc import Iterable
from typing import Any

from ...runtime.errors import quote_value
from ..input_file import InputFile, Line, describe_option
from ..records.literals import decode_list
from ..standoff.annotation import NO_LABEL, Annotation, OffsetSpan, Status

Record = dict[str, Any]

TEXT_KEYS = ("text", "data", "content", "sentence")
PREDICTION_KEY = "predicted_by"  # marks the pre-annotations that `conll-ner tag` writes
SPAN_LIST = re.compile(  # the start of one that is written as a string
    r"""\[\s*(\{[^{}]{0,200}["'](start\w*|begin)["']|[\[(]\s*\d+\s*,\s*\d+\s*,)"""
)

_ID_KEY = re.compile(r"(.*[\W_])?(u?u?id|url|source|lang(uage)?|at)", re.IGNORECASE)
_INTEGER = re.compile(r"(\d{1,12})(\.0)?")  # pandas writes 7.0
_SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
_NON_SPAN_KEY = re.compile(r"^(tokens|sents|sentences|relations)$|predict|suggest|^preds?(_|$)")
_START_KEYS = ("start", "start_offset", "start_char", "begin")
_END_KEYS = ("end", "end_offset", "end_char")
_PAIR_KEYS = ("span", "pos", "offset", "offsets")  # of a list of the start and the end
_LABEL_KEYS = ("label", "labels", "type", "tag", "entity")


def find_text(file: InputFile, line: Line, record: Record, other_keys: Iterable[str] = ()) -> str:
    """Return the text under a usual key of `record`, or else the only one under `other_keys`."""
    if file.options.word_column:
        keys = [file.options.word_column]
    else:
        keys = [key for key in TEXT_KEYS if isinstance(record.get(key), str)][:1]
        keys = keys or [key for key in other_keys if isinstance(record[key], str)]
        keys = [key for key in keys if not _ID_KEY.fullmatch(key)] if len(keys) > 1 else keys
    if len(keys) != 1 or not isinstance(text := record.get(keys[0]), str):
        remedy = f"Put it under 'text', or {describe_option('word-column', 'NAME')}."
        problem = f"no text among {quote_value(list(record))}."
        if len(keys) > 1:
            problem = f"{' and '.join(map(quote_value, keys))} could each be the text."
        raise file.create_error(line, problem, remedy)
    file.check_text(line, text)
    return text


def find_span_items(file: InputFile, line: Line, record: Record) -> list[Any] | None:
    """Return the unparsed spans of `record`, or None if it has no list of them, even empty."""
    if record.get("relations"):
        file.add_note("Relations are not read", line)
    record = record | {
        key: parse_span_list(file, line, value)
        for key in (*_SPAN_KEYS, file.options.tag_column or "")
        if isinstance(value := record.get(key), str) and (value == "[]" or SPAN_LIST.match(value))
    }
    if file.options.tag_column:
        value = record.get(file.options.tag_column)
        return None if value is None else to_list(value)
    keys = [key for key, value in record.items() if _holds_spans(key, value)]
    if key := select_span_key(file, line, keys):
        return to_list(record[key])
    if other_key := next((key for key in _SPAN_KEYS if to_list(record.get(key))), None):
        file.add_note("Skipped a field that holds no spans", line, quote_value(other_key))
    values = (value for key, value in record.items() if not _NON_SPAN_KEY.search(key))
    return [] if any(value is not None and not to_list(value) for value in values) else None


def parse_span_list(file: InputFile, line: Line, source: str) -> list[Any]:
    """Return the list in `source`, written as JSON or as pandas writes Python's."""
    if (items := decode_list(source.strip())) is None:
        problem = f"{quote_value(source)} is not a list of spans."
        raise file.create_error(line, problem, "Write it as JSON.")
    return items


def select_span_key(file: InputFile, line: Line, keys: list[str]) -> str | None:
    """Return the only one of `keys`, the fields that hold spans, or None if there is none."""
    if len(keys) > 1:
        remedy = f"To choose one, {describe_option('tag-column', keys[0])}."
        names = " and ".join(map(quote_value, keys))
        raise file.create_error(line, f"{names} each hold spans.", remedy)
    return keys[0] if keys else None


def parse_spans(file: InputFile, line: Line, items: Iterable[Any]) -> list[OffsetSpan]:
    """Return a span for each label of each of `items`: objects, or lists of start, end, label."""
    return [span for item in items for span in _parse_span(file, line, item)]


def parse_prediction(file: InputFile, line: Line, text: str, items: Iterable[Any]) -> Annotation:
    """Return a model's annotation of `text`. Its `items` are parsed only if they will be used."""
    spans = parse_spans(file, line, items) if file.options.accept_predictions else []
    return Annotation(line, text, spans, Status.PREDICTED)


def is_span_object(item: Any) -> bool:
    """Return whether `item` is an object with a start, an end and a label."""
    all_keys = (_START_KEYS, _END_KEYS, _LABEL_KEYS)
    return isinstance(item, dict) and not any(map(item.keys().isdisjoint, all_keys))


def get_first(record: Record, keys: Iterable[str]) -> Any:
    """Return the value of the first of `keys` that `record` has, or None."""
    for key in keys:
        if key in record:
            return record[key]
    return None


def to_list(value: Any) -> list[Any]:
    """Return the items of `value`. Hugging Face stores a list of objects as an object of lists."""
    if isinstance(value, list):
        return value
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return [] if value is None else [value]


def list_objects(value: Any) -> list[Record]:
    """Return the items of `value` that are objects."""
    return [item for item in to_list(value) if isinstance(item, dict)]


def _holds_spans(key: str, value: Any) -> bool:
    if not isinstance(value, list | dict) or _NON_SPAN_KEY.search(key):
        return False
    if key in _SPAN_KEYS and isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return any(map(is_span_object, to_list(value)))


def _parse_span(file: InputFile, line: Line, item: Any) -> list[OffsetSpan]:
    start = end = label = text = answer = None
    if isinstance(item, dict):
        start, end = get_first(item, _START_KEYS), get_first(item, _END_KEYS)
        label, text = get_first(item, _LABEL_KEYS), get_first(item, ("text", "name"))
        answer = item.get("answer")  # Prodigy's
        if start is None and isinstance(pair := get_first(item, _PAIR_KEYS), list):
            start, end = pair if len(pair) == 2 else (None, None)
    elif isinstance(item, list) and len(item) >= 3:
        start, end, label = item[:3]
        if isinstance(start, str) and not _INTEGER.fullmatch(start):
            label, start, end = item[:3]
    labels = [str(name).strip() for name in to_list(label) if isinstance(name, str | int)]
    offsets = [int(match[1]) for value in (start, end) if (match := _INTEGER.fullmatch(str(value)))]
    if not (len(offsets) == 2 and (label == [] or (labels and all(labels)))):
        remedy = "Give integers as its start and end, and a label."
        raise file.create_error(line, f"{quote_value(item)} is not a span.", remedy)
    if not (joined_labels := "".join(labels)).isascii():
        file.check_text(line, joined_labels)
    text = text if isinstance(text, str) else None
    if is_rejected := answer == "reject":
        file.add_note("Skipped a span that was rejected", line, quote_value(text or item))
    elif not labels or answer == "ignore":
        message = "A span has no label or no decision, so its tokens are unannotated"
        file.add_note(message, line, quote_value(text or item))
        labels = [NO_LABEL]
    return [OffsetSpan(offsets[0], offsets[1], name, text, is_rejected) for name in labels]
