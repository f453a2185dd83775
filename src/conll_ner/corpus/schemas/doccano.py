"""doccano's JSONL. It exports every text for every member, whether they opened it or not."""

from collections import defaultdict
from typing import Any

from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation, Status, Unit
from .fields import (
    PREDICTION_KEY,
    Record,
    find_span_items,
    find_text,
    parse_prediction,
    parse_spans,
)

_EXPORT_KEYS = ("Comments", "annotation_approver")  # the second is that of releases before 1.3


def matches_record(record: Record) -> bool:
    """Return whether `record` has the keys of an export, or is a pre-annotation for import."""
    has_labels = isinstance(record.get("label"), list) or record.keys() >= {"entities", "relations"}
    has_labels |= "meta" in record and not record.keys().isdisjoint(("labels", "annotations"))
    return _has_browser_offsets(record) or ("id" in record and has_labels)


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the spans of `record`, by user where an old release names the user of each."""
    items, text = _find_items(file, line, record), find_text(file, line, record)
    unit = Unit.UTF16 if _has_browser_offsets(record) else Unit.CHARACTERS
    if PREDICTION_KEY in record and record.keys().isdisjoint(_EXPORT_KEYS):
        return [parse_prediction(file, line, text, items)._replace(unit=unit)]
    if not items:
        is_approved = record.get("annotation_approver")
        return [Annotation(line, text, (), Status.SUBMITTED if is_approved else Status.UNCONFIRMED)]
    items_by_user = defaultdict(list)
    for item in items:
        items_by_user[str(item.get("user", "")) if isinstance(item, dict) else ""].append(item)
    return [
        Annotation(
            line, text, parse_spans(file, line, user_items), annotator=user, is_pass=True, unit=unit
        )
        for user, user_items in items_by_user.items()
    ]


def _find_items(file: InputFile, line: Line, record: Record) -> list[Any]:
    """An export also has each other field of the imported record, which may hold old spans."""
    key = "entities" if "relations" in record or "cats" in record else "label"
    if "Comments" in record and isinstance(record.get(key), list) and not file.options.tag_column:
        record = {name: record.get(name) for name in (key, "relations")}
    return find_span_items(file, line, record) or []


def _has_browser_offsets(record: Record) -> bool:
    """The editor counts UTF-16 units. Scripts imitate the other keys, and count code points."""
    return PREDICTION_KEY in record or not record.keys().isdisjoint(_EXPORT_KEYS)
