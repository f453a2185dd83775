"""The base of `ner` on any head: `doc.ents`, each with the probability that it is correct."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from spacy.attrs import ENT_IOB
from spacy.language import Language
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.vocab import Vocab

from ..annotations import IOB_MISSING, ScoredSpan, get_all_entities
from ..batching.doc_batch import DocBatch
from ..calibration import (
    apply_calibration,
    apply_label_calibration,
    build_features,
    compute_calibration_error,
    hash_entity_name,
    match_reference,
)
from ..confidence import (
    SCORE_DIGITS,
    get_score,
    register_score_extension,
    set_scores,
    validate_threshold,
)
from ..decoding.decoder import DecodedSpans
from ..tokenization.layout import SpanBoundary
from .head import Head, HeadPipe, Scorer, has_same_tokens
from .protocols import EntityPrediction

Crossings = list[tuple[str, bool]]

# Format 1 had one more calibration feature: whether a table of hashes of the training entities
# has the entity. A pipe uses that table while it is in memory, and never stores it. The stored
# calibration replaces the feature by this constant, which was chosen on dev data.
_NAME_FEATURE_MEAN = 0.4
# In `cfg`, by label: how many training entities crossed a layout boundary, and how many there were.
_CROSSINGS_KEY = "layout_crossings"
# In `cfg`, for each label added to a base: a slope and an intercept that replace `calibration`.
_LABEL_CALIBRATION_KEY = "label_calibration"
_MARKUP_CHECK_EXAMPLES = 200
_MIN_CROSSING_FRACTION = 0.02  # fewer are artifacts of hard-wrapped text


class EntityPipe(HeadPipe):
    """Calibrates, filters and stores the entities that a subclass decodes."""

    no_labels_message = "The training data has no entities. Check its last column of tags."
    transient_cfg: ClassVar[dict[str, Any]] = {"names": {}, "name_weight": 0.0}
    nested = False
    initialization_note = ""

    def __init__(
        self,
        vocab: Vocab,
        model: Head,
        name: str,
        scorer: Scorer | None,
        loss_weight: float,
        threshold: float,
    ) -> None:
        super().__init__(vocab, model, name, scorer, loss_weight)
        self.threshold = threshold
        self.set_calibration(None)
        register_score_extension()

    @property
    def threshold(self) -> float:
        """The minimum score of an entity. It is not in `cfg`, so that it can change at load."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._threshold = validate_threshold(value)

    @property
    def multiline_labels(self) -> set[str]:
        """The labels that cross in the training data. Format 1 has no counts, so all may cross."""
        counts = self.cfg.get(_CROSSINGS_KEY, {})
        return set(self.labels) - {
            label
            for label, (crossing_count, entity_count) in counts.items()
            if crossing_count < _MIN_CROSSING_FRACTION * entity_count
        }

    def add_label(self, label: str) -> int:
        added_count = super().add_label(label)
        if self.cfg["calibration"]:
            self.cfg["calibration"] += [0.0] * added_count
        return added_count

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        """Also look in `get_examples()` for gold entities that start or end with markup."""
        super().initialize(get_examples, nlp=nlp, labels=labels)
        affected: list[Span] = []
        for example in islice(get_examples(), _MARKUP_CHECK_EXAMPLES):
            is_markup = DocBatch([example.reference]).layout.is_markup
            entities = self.get_gold_entities(example.reference)
            affected += [e for e in entities if is_markup[e.start] or is_markup[e.end - 1]]
        if affected:
            self.initialization_note = (
                f"Gold entities such as {affected[0].text!r:.60} ({affected[0].label_}) start or "
                "end with markup or an emoji, which a predicted entity excludes"
            )

    def set_calibration(self, weights: list[float] | None) -> None:
        """Set the `weights` of the features from `build_features`. None turns calibration off."""
        self.cfg.update(deepcopy(self.transient_cfg), calibration=weights)
        self.cfg[_LABEL_CALIBRATION_KEY] = {}

    def set_label_calibration(self, label: str, slope: float, intercept: float) -> None:
        """Calibrate the log-odds of `label` separately. The other labels keep their scores."""
        self.cfg[_LABEL_CALIBRATION_KEY][label] = [slope, intercept]

    def predict_entities(self, docs: Sequence[Doc]) -> EntityPrediction:
        """Return the entities to add to those that `docs` already have."""
        raise NotImplementedError

    def build_prediction(self, batch: DocBatch, decoded: DecodedSpans) -> EntityPrediction:
        """Return the `decoded` spans of `batch` as `Span`s, with their calibration features."""
        starts, ends, label_ids, compute_probabilities = decoded
        by_doc = batch.split_spans(starts, ends, label_ids, self.labels)
        entities = [[Span(doc, *s) for s in by_doc[index]] for index, doc in enumerate(batch.docs)]
        features = build_features(compute_probabilities(), label_ids, len(self.labels))
        return EntityPrediction(entities, features)

    def calibrate_entities(self, prediction: EntityPrediction) -> list[list[ScoredSpan]]:
        """Return the entities of `prediction` with their calibrated scores."""
        entities, features = prediction
        offsets: ArrayLike = 0.0
        if name_weight := self.cfg["name_weight"]:
            names = (hash_entity_name(span) for spans in entities for span in spans)
            is_known = [name in self.cfg["names"] for name in names]
            offsets = name_weight * (np.array(is_known) - _NAME_FEATURE_MEAN)
        probabilities = apply_calibration(features, self.cfg["calibration"], offsets)
        by_label = self.cfg[_LABEL_CALIBRATION_KEY].items()
        apply_label_calibration(
            features, probabilities, {self.labels.index(k): v for k, v in by_label}
        )
        scores = iter(probabilities.round(SCORE_DIGITS).tolist())
        return [[ScoredSpan(span, next(scores)) for span in spans] for spans in entities]

    def set_annotations(self, docs: Iterable[Doc], scores: list[list[ScoredSpan]]) -> None:
        """Add to `docs` the entities in `scores` that reach the threshold."""
        for doc, entities in zip(docs, scores, strict=True):
            self.add_entities(doc, [e for e in entities if e.score >= self.threshold])

    def add_entities(self, doc: Doc, entities: list[ScoredSpan]) -> None:
        """Add `entities` to `doc.ents`, and store their scores."""
        doc.set_ents([*doc.ents, *(entity.span for entity in entities)])
        set_scores(doc, entities)

    def update(self, examples: Iterable[Example], **options: Any) -> dict[str, float]:
        """Train on `examples`, and count their layout crossings."""
        examples = list(examples)
        losses: dict[str, float] = super().update(examples, **options)
        self.add_crossings(self.measure_crossings(examples))
        return losses

    def add_crossings(self, crossings: Crossings) -> None:
        """Add `crossings` to the counts behind `multiline_labels`."""
        for label, is_crossing in crossings:
            counts = self.cfg.setdefault(_CROSSINGS_KEY, {}).setdefault(label, [0, 0])
            counts[0] += is_crossing
            counts[1] += 1

    def measure_crossings(self, examples: Iterable[Example]) -> Crossings:
        """Return the label of each gold entity of `examples`, and whether it crosses a boundary."""
        crossings = []
        for example in examples:
            # The predicted Doc's layout is cached.
            doc = example.predicted if has_same_tokens(example) else example.reference
            boundaries = DocBatch([doc]).get_word_boundaries().tolist()
            for entity in self.get_gold_entities(example.reference):
                is_crossing = SpanBoundary.LAYOUT in boundaries[entity.start + 1 : entity.end]
                crossings.append((entity.label_, is_crossing))
        return crossings

    def get_gold_entities(self, reference: Doc) -> Sequence[Span]:
        """Return the entities of `reference` that this pipe trains on."""
        return get_all_entities(reference) if self.nested else reference.ents

    def get_gold_labels(self, reference: Doc) -> set[str]:
        return {entity.label_ for entity in self.get_gold_entities(reference)}

    def migrate_cfg(self, cfg: dict[str, Any]) -> dict[str, Any]:
        if cfg["format"] == 1 and cfg["calibration"]:
            slope, intercept, name_weight, *label_weights = cfg["calibration"]
            intercept += _NAME_FEATURE_MEAN * name_weight
            cfg |= {"calibration": [slope, intercept, *label_weights], "name_weight": name_weight}
        return {_LABEL_CALIBRATION_KEY: {}} | cfg


def align_entities(example: Example) -> tuple[Sequence[Span], NDArray[np.bool_]]:
    """Return the gold entities of `example` on its predicted tokens, and the annotated tokens."""
    if has_same_tokens(example):
        return example.reference.ents, example.reference.to_array(ENT_IOB) != IOB_MISSING
    entities, tags = example.get_aligned_ents_and_ner()
    return entities, np.array([tag not in (None, "-") for tag in tags], dtype=bool)


def make_ner_scorer() -> Scorer:
    """Return the scorer of `ner` on a tag head."""
    return score_entities


def score_entities(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    """Return spaCy's NER scores on `examples`, and `ents_ece`: the expected calibration error."""
    examples = list(examples)
    pairs = []
    for example in examples:
        entities = get_all_entities(example.predicted)
        outcomes = zip(map(get_score, entities), match_reference(example, entities), strict=True)
        pairs += [pair for pair in outcomes if None not in pair]
    error = compute_calibration_error(*map(np.array, zip(*pairs, strict=True))) if pairs else None
    return get_ner_prf(examples) | {"ents_ece": error}
