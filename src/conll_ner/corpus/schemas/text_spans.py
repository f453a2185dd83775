"""A text with a list of spans, from any tool or script."""

from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation, Status
from .fields import Record, find_span_items, find_text, get_first, is_span_object, parse_spans


def matches_record(record: Record) -> bool:
    """Return True, since this schema has no distinctive key."""
    return True


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the one annotation in `record`. Without even an empty list, it is unconfirmed."""
    items, text = find_span_items(file, line, record), find_text(file, line, record)
    if items and is_span_object(items[0]) and items[0].get("score") is not None:
        file.add_note("The spans have scores, so they may be model-labelled")
    empty_status = Status.UNCONFIRMED if items is None else Status.ASSUMED_EMPTY
    annotator = get_first(record, ("annotator", "annotator_id"))
    return [
        Annotation(
            line,
            text,
            parse_spans(file, line, items or ()),
            Status.SUBMITTED if items else empty_status,
            None if annotator is None else str(annotator),
            is_pass=True,
        )
    ]
