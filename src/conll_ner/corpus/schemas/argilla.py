"""Argilla 1 and 2. Responses are annotations, and suggestions are predictions."""

import re
from itertools import zip_longest
from typing import Any, NamedTuple

from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation
from .fields import (
    Record,
    find_text,
    is_span_object,
    list_objects,
    parse_prediction,
    parse_spans,
    select_span_key,
    to_list,
)

_FLAT_KEY = re.compile(r"(.+)(\.responses|[.-]suggestion)")
_NON_TEXT_KEY = re.compile(r"(_server_|external_)?id|status|metadata|.+[.-]suggestion.*|.+_at")


class _Response(NamedTuple):
    value: Any
    user: Any
    status: Any


class _Question(NamedTuple):
    responses: list[_Response]
    suggestion: Any


def matches_record(record: Record) -> bool:
    """Return whether `record` has responses or suggestions, in any of Argilla's layouts."""
    return (
        ("annotation" in record and "prediction" in record)
        or "_server_id" in record
        or ("fields" in record and "responses" in record)
        or any(key.endswith((".responses", "suggestion")) for key in record if _FLAT_KEY.match(key))
    )


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the submitted responses to the span question of `record`, or else its suggestion."""
    question = _select_question(file, line, _list_questions(record))
    responses = [response for response in question.responses if response.value is not None]
    submitted = [r for r in responses if r.status in (None, "submitted", "Validated")]
    if len(submitted) < len(responses):
        file.add_note("Skipped a response that is not known to be submitted", line)
    if not submitted and question.suggestion is None:
        file.add_note("Skipped a record that has no submitted response", line)
        return []
    fields = record["fields"] if isinstance(record.get("fields"), dict) else record
    text = find_text(file, line, fields, (k for k in fields if not _NON_TEXT_KEY.fullmatch(k)))
    if not submitted:
        return [parse_prediction(file, line, text, to_list(question.suggestion))]
    return [
        Annotation(
            line, text, parse_spans(file, line, to_list(value)), annotator=str(user or index)
        )
        for index, (value, user, _) in enumerate(submitted)
    ]


def _list_questions(record: Record) -> dict[str, _Question]:
    if "annotation" in record and "prediction" in record:  # Argilla 1's token classification
        response = _Response(
            record["annotation"], record.get("annotation_agent"), record.get("status")
        )
        return {"annotation": _Question([response], record["prediction"])}
    if isinstance(record.get("fields"), dict):
        return _list_nested_questions(record)
    questions = {}
    for name in dict.fromkeys(m[1] for m in map(_FLAT_KEY.fullmatch, record) if m):
        columns = (to_list(record.get(f"{name}.responses{s}")) for s in ("", ".users", ".status"))
        responses = [_Response(*row) for row in zip_longest(*columns)]
        responses += [_parse_response(item, None) for item in list_objects(record.get(name))]
        suggestion = record.get(f"{name}.suggestion", record.get(f"{name}-suggestion"))
        questions[name] = _Question(responses, suggestion)
    return questions


def _list_nested_questions(record: Record) -> dict[str, _Question]:
    """`to_json` omits the status of a response, so one of a pending record may be a draft."""
    responses, suggestions = (
        value if isinstance(value := record.get(key), dict) else {}
        for key in ("responses", "suggestions")
    )
    status = "draft" if record.get("status") == "pending" else None
    return {
        name: _Question(
            [_parse_response(item, status) for item in list_objects(responses.get(name))],
            next((item.get("value") for item in list_objects(suggestions.get(name))), None),
        )
        for name in responses | suggestions
    }


def _parse_response(item: Record, default_status: str | None) -> _Response:
    return _Response(item.get("value"), item.get("user_id"), item.get("status", default_status))


def _select_question(file: InputFile, line: Line, questions: dict[str, _Question]) -> _Question:
    """Return the question that has spans, or else one that is answered with an empty list."""
    all_items = {
        name: [to_list(v) for v in (suggestion, *(r.value for r in responses)) if v is not None]
        for name, (responses, suggestion) in questions.items()
    }
    names = [
        name
        for name, lists in all_items.items()
        if any(isinstance(item, list) or is_span_object(item) for v in lists for item in v)
    ]
    empty_names = (name for name, lists in all_items.items() if lists and not any(lists))
    name = file.options.tag_column or select_span_key(file, line, names) or next(empty_names, "")
    return questions.get(name, _Question([], None))
