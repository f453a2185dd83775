"""Converts predicted spans to their JSON form."""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

from spacy.glossary import GLOSSARY
from spacy.tokens import Doc, Span

from ..runtime.annotations import get_all_entities
from ..runtime.confidence import get_score

# The labels of CoNLL-2003 and OntoNotes whose names do not explain them.
_GLOSSARY_LABELS = ("CARDINAL", "FAC", "GPE", "MISC", "NORP", "ORG", "PER", "QUANTITY")
_DESCRIPTIONS = {label: GLOSSARY[label] for label in _GLOSSARY_LABELS}
_DESCRIPTIONS["LOC"] = "Locations, except any that have the label GPE or FAC"


class SpanDict(TypedDict):
    start: int
    end: int
    label: NotRequired[str]  # an answer has none
    text: str
    score: float | None


def serialize_entities(doc: Doc, span_keys: Iterable[str] = ()) -> list[SpanDict]:
    """Return all entities of `doc` and its groups `span_keys`, by start, the outer span first."""
    spans = [*(span for key in span_keys for span in doc.spans[key]), *get_all_entities(doc)]
    distinct = {(span.start, span.end, span.label): span for span in spans}.values()
    return [serialize_span(span) for span in sorted(distinct, key=lambda s: (s.start, -s.end))]


def describe_label(label: str) -> str:
    """Return the description of the entity label `label`, or an empty string."""
    return _DESCRIPTIONS.get(label, "")


def serialize_span(span: Span, *, with_label: bool = True) -> SpanDict:
    """Return the character offsets, label, text and score of `span`."""
    result = SpanDict(
        start=span.start_char,
        end=span.end_char,
        label=span.label_,
        text=span.text,
        score=get_score(span),
    )
    if not with_label:
        del result["label"]
    return result
