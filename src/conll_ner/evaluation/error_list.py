"""Presents the ranked errors: in their sentences for the report, and as lines for the terminal."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..runtime.errors import replace_control_characters
from .evaluate import Evaluation
from .matching import Entity
from .suspects import RankedError

_MAX_CONTEXT = 200  # characters on each side
_MAX_PRINTED_SUSPECTS = 5
_MAX_PRINTED_LENGTH = 60  # characters of an entity

Segment = tuple[str, str | None, bool]  # a text, its label, and whether it is part of the error


def list_errors(evaluation: Evaluation, errors: list[RankedError]) -> list[dict[str, Any]]:
    """Return each of `errors` with its sentence, as gold and as predicted segments."""
    entities = evaluation.matching.group_by_doc()

    @cache
    def read_doc(index: int) -> tuple[str, list[int]]:
        doc = evaluation.predictions.examples[index].reference
        text = doc.text
        return text, [*(sentence.start_char for sentence in doc.sents), len(text)]

    def describe_error(error: RankedError) -> dict[str, Any]:
        mismatch, involved = error.mismatch, error.mismatch.entities
        text, bounds = read_doc(index := involved[0].doc_index)
        first, last = min(e.start for e in involved), max(e.end for e in involved)
        start = max(bounds[bisect_right(bounds, first) - 1], first - _MAX_CONTEXT)
        end = min(bounds[bisect_left(bounds, last, hi=len(bounds) - 1)], last + _MAX_CONTEXT)
        return {
            "kind": mismatch.kind,
            "labels": sorted({entity.label for entity in involved}),
            "score": max(
                (e.score for e in mismatch.predicted if e.score is not None), default=None
            ),
            "isSuspect": error.is_suspect,
            "document": index + 1,
            "gold": _split_segments(text, start, end, entities[index][0], involved),
            "predicted": _split_segments(text, start, end, entities[index][1], involved),
        }

    return list(map(describe_error, errors))


def format_suspects(evaluation: Evaluation, errors: list[RankedError]) -> Iterator[str]:
    """Yield a heading and a line for each of the first suspects in `errors`, if there are any."""

    def format_entities(entities: list[Entity]) -> str:
        parts = []
        for entity in entities:
            text = evaluation.predictions.examples[entity.doc_index].reference.text
            name = " ".join(text[entity.start : entity.end].split())
            parts.append(f"[{name[:_MAX_PRINTED_LENGTH]} {entity.label}]")
        return replace_control_characters(" ".join(parts)) or "no entity"

    suspects = [error.mismatch for error in errors if error.is_suspect]
    if len(suspects) > _MAX_PRINTED_SUSPECTS:
        yield f"Annotations that are most likely wrong (--report shows {len(suspects)}):"
    elif suspects:
        yield "Annotations that are most likely wrong:"
    for mismatch in suspects[:_MAX_PRINTED_SUSPECTS]:
        gold, predicted = map(format_entities, mismatch)
        yield f"  Document {mismatch.entities[0].doc_index + 1} has {gold}; predicted: {predicted}"


def _split_segments(
    text: str, start: int, end: int, entities: list[Entity], involved: list[Entity]
) -> list[Segment]:
    """Split `text[start:end]` at flat `entities`, and append the nested ones in `involved`."""
    segments: list[Segment] = []
    nested: list[Segment] = []
    first, last = (bisect_left(entities, offset, key=lambda e: e.start) for offset in (start, end))
    for entity in entities[first:last]:
        segment = text[entity.start : entity.end], entity.label, entity in involved
        if entity.is_flat:
            segments += [(text[start : entity.start], None, False), segment]
            start = entity.end
        elif entity in involved:
            nested += [(" + ", None, False), segment]
    return [*segments, (text[start:end], None, False), *nested]
