"""Matches predicted entities with gold entities, by exact character offsets."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from spacy.attrs import ENT_IOB
from spacy.tokens import Span
from spacy.training import Example

from ..runtime.annotations import IOB_MISSING, get_all_entities
from ..runtime.calibration import hash_entity_name
from ..runtime.confidence import get_score

ERROR_KINDS = ("missed", "spurious", "wrong label", "wrong border")  # keys in the JSON output
MISSED, SPURIOUS, WRONG_LABEL, WRONG_BOUNDARY = ERROR_KINDS

_MIN_RESAMPLED_DOCUMENTS = 30  # with fewer, the resampling unit is the sentence

EntityKey = tuple[int, int, int, str]


class Entity(NamedTuple):
    doc_index: int
    start: int  # in characters
    end: int
    label: str
    unit_index: int  # the document or sentence with which it is resampled
    name_hash: str
    score: float | None
    is_flat: bool  # in `doc.ents`, and not only among the nested entities

    @property
    def key(self) -> EntityKey:
        return self[:4]


class Mismatch(NamedTuple):
    """One error: unmatched entities that overlap."""

    gold: list[Entity]
    predicted: list[Entity]

    @property
    def entities(self) -> list[Entity]:
        return self.gold + self.predicted

    @property
    def kind(self) -> str:
        if not (self.gold and self.predicted):
            return MISSED if self.gold else SPURIOUS
        offsets = {(entity.start, entity.end) for entity in self.entities}
        return WRONG_LABEL if len(offsets) == 1 else WRONG_BOUNDARY


@dataclass(frozen=True)
class Matching:
    gold: list[Entity]
    predicted: list[Entity]
    unit_count: int
    unit_name: str

    @cached_property
    def entities(self) -> list[Entity]:
        return self.gold + self.predicted

    @cached_property
    def correct(self) -> list[Entity]:
        gold_keys = {entity.key for entity in self.gold}
        return [entity for entity in self.predicted if entity.key in gold_keys]

    def select(self, predicate: Callable[[Entity], bool]) -> "Matching":
        """Return the matching of the entities that satisfy `predicate`."""
        gold, predicted = filter(predicate, self.gold), filter(predicate, self.predicted)
        return replace(self, gold=list(gold), predicted=list(predicted))

    def group_by_doc(self) -> dict[int, tuple[list[Entity], list[Entity]]]:
        """Return the gold and the predicted entities, by Doc index."""
        groups: dict[int, tuple[list[Entity], list[Entity]]] = defaultdict(lambda: ([], []))
        for side, entities in enumerate((self.gold, self.predicted)):
            for entity in entities:
                groups[entity.doc_index][side].append(entity)
        return groups

    def find_inner_keys(self) -> set[EntityKey]:
        """Return the keys of the gold or predicted entities inside a longer gold entity."""
        gold_offsets, inner_keys = {entity[:3] for entity in self.gold}, set()
        outer = (-1, 0, 0)  # doc_index, end and -start of the gold entity that ends last so far
        for entity in sorted(self.entities, key=lambda e: (e.doc_index, e.start, -e.end)):
            if (extent := (entity.doc_index, entity.end, -entity.start)) < outer:
                inner_keys.add(entity.key)
            elif entity[:3] in gold_offsets:
                outer = extent
        return inner_keys

    def find_mismatches(self) -> list[Mismatch]:
        """Return the errors, in the order of the corpus."""
        correct_keys = {entity.key for entity in self.correct}
        sides = enumerate((self.gold, self.predicted))
        unmatched = [(e, side) for side, group in sides for e in group if e.key not in correct_keys]
        mismatches: list[Mismatch] = []
        max_end = (-1, 0)
        for entity, side in sorted(unmatched, key=lambda pair: pair[0].key):
            if (entity.doc_index, entity.start) >= max_end:
                mismatches.append(Mismatch([], []))
            mismatches[-1][side].append(entity)
            max_end = max(max_end, (entity.doc_index, entity.end))
        return mismatches


def match_entities(examples: list[Example], label_map: Mapping[str, str]) -> Matching:
    """Return the entities of `examples`, with the predicted labels renamed by `label_map`."""
    by_sentence = len(examples) < _MIN_RESAMPLED_DOCUMENTS
    starts = [[s.start_char for s in eg.reference.sents] if by_sentence else [0] for eg in examples]
    unit_offsets = list(accumulate(map(len, starts), initial=0))
    docs = (doc for example in examples for doc in (example.reference, example.predicted))
    flat_spans = {doc: {(e.start, e.end, e.label) for e in doc.ents} for doc in docs}

    def convert(index: int, spans: Iterable[Span], mapping: Mapping[str, str]) -> Iterator[Entity]:
        for span in spans:
            label, score = mapping.get(span.label_, span.label_), get_score(span)
            yield Entity(
                index,
                span.start_char,
                span.end_char,
                label,
                unit_index=unit_offsets[index] + bisect_right(starts[index], span.start_char) - 1,
                name_hash=hash_entity_name(span, label),
                score=score if isinstance(score, float) and 0 <= score <= 1 else None,
                is_flat=(span.start, span.end, span.label) in flat_spans[span.doc],
            )

    gold: list[Entity] = []
    predicted: list[Entity] = []
    for index, example in enumerate(examples):
        gold += convert(index, get_all_entities(example.reference), {})
        predicted += convert(index, _select_scorable_entities(example), label_map)
    return Matching(gold, predicted, unit_offsets[-1], "sentences" if by_sentence else "documents")


def _select_scorable_entities(example: Example) -> Iterator[Span]:
    """Omit the predictions on unannotated tokens, which are neither correct nor incorrect."""
    is_missing = example.reference.to_array(ENT_IOB) == IOB_MISSING
    alignment = example.alignment.x2y if is_missing.any() else None
    for span in get_all_entities(example.predicted):
        if alignment is None or not is_missing[alignment[span.start : span.end]].any():
            yield span
