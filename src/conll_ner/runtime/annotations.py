"""Span types, and where the pipes store spans in a Doc."""

from collections.abc import Sequence
from typing import NamedTuple

from spacy.tokens import Doc, Span

# Keys in `doc.spans`. If entities may nest, `ENTITIES_KEY` has all of them.
CHUNKS_KEY, ENTITIES_KEY, OPEN_NER_KEY = "chunks", "entities", "open_ner"

# The values of spaCy's `ENT_IOB`.
IOB_MISSING, IOB_INSIDE, IOB_OUTSIDE, IOB_BEGIN = range(4)


class LabeledSpan(NamedTuple):
    """The tokens `start:end`, with a label."""

    start: int
    end: int
    label: str

    def shift(self, offset: int) -> "LabeledSpan":
        """Return this span, moved by `offset` tokens."""
        return LabeledSpan(self.start + offset, self.end + offset, self.label)


class ScoredSpan(NamedTuple):
    """A span, and the probability that it is correct."""

    span: Span
    score: float


def get_all_entities(doc: Doc) -> Sequence[Span]:
    """Return the entities of `doc`, including nested ones, from left to right."""
    if ENTITIES_KEY not in doc.spans:
        return doc.ents
    spans = filter(len, (*doc.spans[ENTITIES_KEY], *doc.ents))
    distinct = {(span.start, -span.end, span.label_): span for span in spans}
    return [distinct[key] for key in sorted(distinct)]
