"""Label Studio: tasks in its JSON export, and one annotation a record in JSON-MIN and CSV."""

import re
from typing import Any

from ...runtime.errors import quote_value
from ..input_file import InputFile, Line
from ..standoff.annotation import Annotation, OffsetSpan, Status
from ..standoff.boundaries import is_inside_word
from .fields import (
    TEXT_KEYS,
    Record,
    find_text,
    get_first,
    list_objects,
    parse_spans,
    to_list,
)

_FLAT_KEYS = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "id"}
_OTHER_OFFSET_KEYS = ("hypertextlabels", "paragraphlabels", "startOffset")
_LINK = re.compile(r"((https?|s3|gs|azure-blob)://|/data/)\S+")
_UNANNOTATED_NOTE = "Skipped a task that was canceled or has no annotation"

_Region = tuple[str, Record]  # the name of the annotated field, and the span


def matches_record(record: Record) -> bool:
    """Return whether `record` is a task, an annotation with its task, or a flattened one."""
    return (
        isinstance(record.get("data"), dict)
        or ("annotation_id" in record and "annotator" in record)
        or ("result" in record and isinstance(record.get("task"), dict))
    )


def parse_record(file: InputFile, line: Line, record: Record) -> list[Annotation]:
    """Return the submitted annotations of `record`, or else its last prediction."""
    data, items = _get_task(record)
    items, status = [item for item in items if _is_submitted(item)], Status.SUBMITTED
    if not items:
        items, status = list_objects(record.get("predictions"))[-1:], Status.PREDICTED
    if not items:
        file.add_note(_UNANNOTATED_NOTE, line)
        return []
    is_used = status == Status.SUBMITTED or file.options.accept_predictions
    all_regions = [_find_regions(file, line, item) if is_used else [] for item in items]
    regions_by_name: dict[str, list[Record]] = {}
    for name, region in (pair for regions in all_regions for pair in regions):
        regions_by_name.setdefault(name, []).append(region)
    texts = {
        name: _find_annotated_text(file, line, data, name, regions)
        for name, regions in (regions_by_name or {"": []}).items()
    }
    return [
        Annotation(
            line,
            text,
            [
                _repair_span(file, line, text, span, is_old="completions" in record)
                for span in parse_spans(file, line, (r for n, r in regions if texts[n] == text))
            ],
            Status.GROUND_TRUTH if item.get("ground_truth") is True else status,
            _get_annotator(item),
            _get_revision(item),
        )
        for text in dict.fromkeys(texts.values())
        for item, regions in zip(items, all_regions, strict=True)
    ]


def _repair_span(
    file: InputFile, line: Line, text: str, span: OffsetSpan, is_old: bool
) -> OffsetSpan:
    """Return `span` with the faults of particular releases corrected, as its quoted text shows."""
    if not span.text or span.text == (covered := text[span.start : span.end]):
        return span
    if is_old and not file.options.offsets and span.text == text[span.start : span.end + 1]:
        file.add_note("Repaired: the end of a span is inclusive, as in the first releases", line)
        return span._replace(end=span.end + 1)
    # With granularity="word", release 1.4 quotes the selection before it extends it to words.
    before, found, after = covered.partition(span.text)
    is_aligned = not (is_inside_word(text, span.start) or is_inside_word(text, span.end))
    if found and (before + after).isalnum() and is_aligned and span.end <= len(text):
        file.add_note(
            "Repaired: a span quotes only a part of its words", line, quote_value(covered)
        )
        return span._replace(text=covered)
    return span


def _get_task(record: Record) -> tuple[Record, list[Record]]:
    """Return the data and the annotations of `record`, as the JSON export has them."""
    if isinstance(record.get("data"), dict):
        return record["data"], list_objects(get_first(record, ("annotations", "completions")))
    if "annotation_id" not in record:  # a file of a target storage
        data = record["task"].get("data")
        return data if isinstance(data, dict) else {}, [record]
    data = {key: value for key, value in record.items() if key not in _FLAT_KEYS}
    annotation = record | {
        "id": record["annotation_id"],
        "completed_by": record["annotator"],
        "result": [
            {"from_name": key, "value": value}
            for key, values in data.items()
            for value in list_objects(values)
            if "start" in value
            and not value.keys().isdisjoint(("labels", "taxonomy", "startOffset"))
        ],
    }
    return data, [] if record["annotation_id"] in (None, "") else [annotation]


def _is_submitted(item: Record) -> bool:
    is_rejected = item.get("last_action") == "rejected"
    return not (item.get("was_cancelled") or item.get("skipped") or is_rejected)


def _get_annotator(item: Record) -> str | None:
    user = item.get("completed_by")
    user = get_first(user, ("id", "email")) if isinstance(user, dict) else user
    return None if user in (None, "") else str(user)


def _get_revision(item: Record) -> tuple[str, int]:
    number = re.match(r"\d{1,18}", str(item.get("id")))
    time = item.get("updated_at") or item.get("created_at") or ""
    return str(time), int(number[0]) if number else 0


def _find_regions(file: InputFile, line: Line, item: Record) -> list[_Region]:
    regions = []
    for result in to_list(item.get("result")):
        value: Any = result.get("value") if isinstance(result, dict) else None
        if isinstance(value, dict) and not value.keys().isdisjoint(_OTHER_OFFSET_KEYS):
            problem = "its offsets refer to HTML or to paragraphs, and not to one text."
            raise file.create_error(line, problem, "Annotate with the <Text> tag.")
        if isinstance(value, dict) and "start" in value and "labels" not in value:
            if paths := value.get("taxonomy"):
                value = value | {
                    "labels": [n for path in to_list(paths) for n in to_list(path)[-1:]]
                }
            elif result.get("type") == "labels":
                value = value | {"labels": []}
        if not (isinstance(value, dict) and "labels" in value):
            file.add_note("Skipped a result that is not a span", line, quote_value(value or result))
        elif file.options.tag_column in (None, result.get("from_name")):
            regions.append((str(result.get("to_name", "")), value))
    return regions


def _find_annotated_text(
    file: InputFile, line: Line, data: Record, name: str, regions: list[Record]
) -> str:
    """Return the string in `data` that `regions` quote. Only the project's config names its key."""
    strings = {key: value for key, value in data.items() if isinstance(value, str)}
    if len(strings) > 1 and not file.options.word_column:
        quotes = [(r["text"], r.get("start")) for r in regions if isinstance(r.get("text"), str)]

        def rank_key(key: str) -> tuple[int, bool, bool, bool, int]:
            text = strings[key]
            located = (text.startswith(q, i) for q, i in quotes if isinstance(i, int) and q != text)
            has_quotes = all(quote in text for quote, _ in quotes)  # at offsets in another unit
            return sum(located), has_quotes, bool(name) and key == name, key in TEXT_KEYS, len(text)

        data = {"text": strings[max(strings, key=rank_key)]}
    text = find_text(file, line, data, data)
    if _LINK.fullmatch(text) and not any(str(r.get("text")) in text for r in regions):
        problem = f"the task has a link instead of its text: {quote_value(text)}."
        raise file.create_error(line, problem, "Replace each link with the text of its file.")
    return text
