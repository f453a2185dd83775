"""Divides the labels that a user requests into the pipeline's labels and open types."""

from collections.abc import Collection
from difflib import get_close_matches

from spacy.language import Language
from spacy.pipeline import SpanRuler
from spacy.tokens import Doc
from spacy.util import filter_spans

from ..runtime.annotations import ENTITIES_KEY, get_all_entities
from ..runtime.errors import UserError, quote_value
from ..runtime.prompts.labels import Labels, normalize_label

# The nearest labels in the other scheme, of CoNLL-2003 and OntoNotes. `open_ner` reads a label as
# words, so it cannot find these abbreviations.
_ABBREVIATIONS = {
    "PER": ("PERSON",),
    "MISC": ("NORP", "EVENT", "PRODUCT", "WORK_OF_ART", "LANGUAGE", "LAW"),
    "GPE": ("LOC",),
    "FAC": ("LOC",),
    "NORP": ("MISC",),
}
_FULL_NAMES = {
    "PERSON": ("PER",),
    "ORGANIZATION": ("ORG",),
    "ORGANISATION": ("ORG",),
    "LOCATION": ("GPE", "LOC"),
}
_MIN_TYPO_SIMILARITY = 0.8


def list_entity_labels(nlp: Language) -> list[str]:
    """Return the sorted labels of the enabled pipes of `nlp` that set `doc.ents`."""
    names = [
        name
        for name, pipe in nlp.pipeline
        if "doc.ents" in nlp.get_pipe_meta(name).assigns
        or (isinstance(pipe, SpanRuler) and pipe.annotate_ents)
    ]
    labels = nlp.pipe_labels
    return sorted({label for name in names for label in labels.get(name, ())})


def split_labels(requested: Labels, available: Collection[str]) -> tuple[frozenset[str], Labels]:
    """Return the labels of `available` that `requested` names in any case, and the open types.

    A label with a description is an open type. Raise for a probable mistake for an available label.
    """
    by_words: dict[str, list[str]] = {}
    for label in available:
        by_words.setdefault(normalize_label(label), []).append(label)
    selected: set[str] = set()
    open_types: Labels = {}
    for label, description in requested.items():
        matches = [label] if label in available else by_words.get(normalize_label(label))
        if matches and not description:
            selected.update(matches)
        else:
            open_types[label] = description
    for label in (label for label, description in open_types.items() if not description):
        if similar := _find_similar_labels(label, available, is_filter=bool(selected)):
            raise UserError(
                f"The pipeline has no label {quote_value(label)}. Did you mean "
                f"{' or '.join(similar)}? Its labels are {', '.join(available)}. To find another "
                "type with open_ner, name it in lowercase words."
            )
    return frozenset(selected), open_types


def filter_entities(doc: Doc, labels: Collection[str]) -> None:
    """Remove each entity of `doc`, nested or not, whose label is not in `labels`."""
    entities = [span for span in get_all_entities(doc) if span.label_ in labels]
    doc.set_ents(filter_spans(entities))
    if ENTITIES_KEY in doc.spans:
        doc.spans[ENTITIES_KEY] = entities


def _find_similar_labels(label: str, available: Collection[str], *, is_filter: bool) -> list[str]:
    """With `is_filter`, the request also names a label of the pipeline."""
    candidates = _ABBREVIATIONS.get(label.upper(), ())
    if label in _FULL_NAMES:
        candidates = _FULL_NAMES[label] if is_filter else ()
    elif label.isupper() and not candidates:
        return get_close_matches(label, available, cutoff=_MIN_TYPO_SIMILARITY)
    return [candidate for candidate in candidates if candidate in available]
