"""Prodigy's `db-out`: a record for each decision, so a text can have many."""

from typing import Any

from ...runtime.errors import quote_value
from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation, Status
from .fields import (
    PREDICTION_KEY,
    Record,
    find_span_items,
    find_text,
    list_objects,
    parse_prediction,
    parse_spans,
)

_BINARY_VIEWS = ("ner", "spans")  # ask about one span, and leave the rest of the text unannotated
_BINARY_SPAN_KEYS = ("rank", "priority")  # of ner.teach and ner.match, in records without a view
# The other views ask about the text, and any spans in them are a model's or a pattern's.
_SPAN_VIEWS = (None, *_BINARY_VIEWS, "ner_manual", "spans_manual", "relations", "blocks")


def matches_record(record: Record) -> bool:
    """Return whether `record` has Prodigy's answer or bookkeeping, or is a task for it."""
    has_keys = "answer" in record or "_input_hash" in record or "_view_id" in record
    return has_keys or _is_pre_annotation(record)


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the decision in `record`, if it is about spans."""
    answer, view = record.get("answer", "accept"), _get_view(record)
    if answer != "accept":
        file.add_note("Skipped a record that was not accepted", line, quote_value(answer))
        if answer != "reject" or view not in _BINARY_VIEWS:
            return []
    items, text = find_span_items(file, line, record) or [], find_text(file, line, record)
    if _is_pre_annotation(record):
        return [parse_prediction(file, line, text, items)]
    if view not in _SPAN_VIEWS:
        file.add_note("Skipped a record of another task", line, quote_value(view))
        return [parse_prediction(file, line, text, items)] if items else []
    if not items and "answer" not in record:  # a task that was never shown
        return [Annotation(line, text, (), Status.UNCONFIRMED)]
    spans = parse_spans(file, line, items)
    if answer == "reject":
        spans = [span._replace(is_rejected=True) for span in spans if len(spans) == 1]
    annotator = record.get("_annotator_id") or record.get("_session_id")
    if not annotator and "_input_hash" in record:
        annotator = file.path  # named, so that equal records of one input are merged
    return [
        Annotation(
            line,
            text,
            spans,
            Status.GROUND_TRUTH if record.get("_view_id") == "review" else Status.SUBMITTED,
            str(annotator) if annotator else None,
            is_pass=True,
            is_complete=view not in _BINARY_VIEWS,
            has_empty_passes=True,
        )
    ]


def _get_view(record: Record) -> Any:
    """Return the interface that showed `record` to its first annotator, or None if unknown."""
    if (view := record.get("_view_id")) is not None:
        return record.get("view_id") if view == "review" else view
    spans = list_objects(record.get("spans"))
    is_suggestion = len(spans) == 1 and not spans[0].keys().isdisjoint(_BINARY_SPAN_KEYS)
    return "ner" if is_suggestion and "tokens" not in record else None


def _is_pre_annotation(record: Record) -> bool:
    """Prodigy adds `answer` when an annotator has seen the task."""
    meta = record.get("meta")
    return "answer" not in record and isinstance(meta, dict) and PREDICTION_KEY in meta
