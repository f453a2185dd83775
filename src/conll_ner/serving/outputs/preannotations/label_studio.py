"""Writes tasks for Label Studio, and the labeling config that displays them."""

from collections.abc import Callable, Iterable
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ....runtime.errors import UserError, quote_value
from ...results import SpanDict
from ..formats import Batches
from ..records import dump_json, encode_line, join_members
from .tasks import iter_tasks

# A project shows only the predictions that have the model version of its first import.
_MODEL_VERSION = "conll-ner"
_LABELS_NAME, _TEXT_NAME = "label", "text"  # as in Label Studio's template for named entities


def write_label_studio(
    batches: Batches, file: BinaryIO, labels: Iterable[str], on_config: Callable[[str], None]
) -> None:
    """Write a JSON array of tasks, whose offsets count code points.

    Then call `on_config` with the labeling config for `labels` and for any other predicted label.
    """
    config_labels, separator, has_words = dict.fromkeys(labels), "", True
    _validate_labels(config_labels)
    file.write(b"[\n")
    for task in iter_tasks(batches):
        config_labels |= dict.fromkeys(entity["label"] for entity in task.entities)
        has_words = task.doc.vocab.writing_system.get("has_letters", True)
        results = [_build_result(index, entity) for index, entity in enumerate(task.entities)]
        prediction = _add_score({"model_version": _MODEL_VERSION, "result": results}, task.score)
        data = task.dump_with_fields({_TEXT_NAME: task.row.text})
        record = join_members({"data": data, "predictions": dump_json([prediction])})
        file.write(encode_line(separator + record))
        separator = ","
    file.write(b"]\n")
    _validate_labels(config_labels)
    on_config(_build_labeling_config(config_labels, "word" if has_words else "symbol"))


def _build_result(index: int, entity: SpanDict) -> dict[str, Any]:
    value = {"start": entity["start"], "end": entity["end"], "text": entity["text"]}
    result = {
        "id": f"entity-{index}",
        "from_name": _LABELS_NAME,
        "to_name": _TEXT_NAME,
        "type": "labels",
        "value": value | {"labels": [entity["label"]]},
    }
    return _add_score(result, entity["score"])


def _add_score(members: dict[str, Any], score: float | None) -> dict[str, Any]:
    return members if score is None else members | {"score": score}


def _validate_labels(labels: Iterable[str]) -> None:
    for label in labels:
        if "$" in label or not label.isprintable():
            raise UserError(
                f"Label Studio's labeling config cannot contain the label {quote_value(label)}: "
                "'$' starts a variable, and control characters are invalid. Rename the label."
            )


def _build_labeling_config(labels: Iterable[str], granularity: str) -> str:
    """`granularity` is the unit to which the editor extends a selection."""
    view = Element("View")
    control = SubElement(view, "Labels", name=_LABELS_NAME, toName=_TEXT_NAME)
    for label in labels:
        SubElement(control, "Label", value=label)
    SubElement(view, "Text", name=_TEXT_NAME, value=f"${_TEXT_NAME}", granularity=granularity)
    indent(view)
    return f"{tostring(view, encoding='unicode')}\n"
