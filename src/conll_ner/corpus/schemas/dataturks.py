"""Dataturks' JSON, whose ends are inclusive."""

from typing import Any

from ...runtime.errors import quote_value
from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation, OffsetSpan, Status, Unit
from .fields import Record, find_text, list_objects, parse_spans, to_list

_STATE_KEYS = ("status", "evaluation")
_PREDICTED_STATES = ("preTagged", "notDone")
_DISCARDED_STATES = ("skipped", "deleted", "reQueued", "INCORRECT")  # the last is a reviewer's


def matches_record(record: Record) -> bool:
    """Return whether `record` has `content`, and an `annotation` that is empty or has points."""
    if "content" not in record or "annotation" not in record:
        return False
    items = record["annotation"]
    return not items or any("points" in item for item in list_objects(items))


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the one annotation in `record`, which is null for a skipped or unopened text."""
    text, items = find_text(file, line, record), record["annotation"]
    states = [m.get(key) for m in list_objects(record.get("metadata")) for key in _STATE_KEYS]
    if discarded := next((state for state in states if state in _DISCARDED_STATES), None):
        file.add_note("Skipped a record that was not accepted", line, quote_value(discarded))
        return []
    points = [point for item in to_list(items) for point in _list_points(item)]
    spans = [_make_exclusive(text, span) for span in parse_spans(file, line, points)]
    empty_status = Status.UNCONFIRMED if items is None else Status.ASSUMED_EMPTY
    status = Status.SUBMITTED if spans else empty_status
    if any(state in _PREDICTED_STATES for state in states):
        status = Status.PREDICTED if spans else Status.UNCONFIRMED
    return [Annotation(line, text, spans, status, is_pass=True, unit=Unit.UTF16)]


def _list_points(item: Any) -> list[Any]:
    """Return the spans of `item` with its label, or else `item`, for an error that quotes it."""
    points = list_objects(item.get("points")) if isinstance(item, dict) else []
    return [point | {"label": item.get("label")} for point in points] or [item]


def _make_exclusive(text: str, span: OffsetSpan) -> OffsetSpan:
    """An uploaded pre-annotation can already have an exclusive end, as its quoted text shows."""
    is_exclusive = span.text == text[span.start : span.end] and span.end <= len(text)
    return span if is_exclusive else span._replace(end=span.end + 1)
