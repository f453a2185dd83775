"""The `ner` pipe on a span head. With `nested`, it also fills `doc.spans["entities"]`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.scorer import Scorer as SpacyScorer
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import logger

from ..annotations import ENTITIES_KEY, ScoredSpan, get_all_entities
from ..batching.doc_batch import DocBatch
from ..confidence import set_scores
from ..decoding.decoder import get_boundary_limits
from ..decoding.softmax import compute_cross_entropy
from ..decoding.span_scores import (
    NO_ENTITY,
    SpanScores,
    compute_tag_probabilities,
    decode_span_scores,
    overlaps_mask,
)
from ..decoding.span_selection import select_max_weight_spans
from ..decoding.tag_scheme import get_tag_scheme
from ..span_groups import AlignedSpanGroup
from .entities import EntityPipe, align_entities, score_entities
from .head import Head, Scorer, has_same_tokens
from .protocols import EntityPrediction


def make_span_ner(
    nlp: Language,
    name: str,
    model: Head,
    scorer: Scorer | None,
    threshold: float,
    loss_weight: float,
    nested: bool,
) -> "SpanClassifier":
    """Create the pipe of the factory `conll_ner_span_ner`."""
    pipe = SpanClassifier(nlp.vocab, model, name, scorer, loss_weight, threshold)
    pipe.nested = nested
    return pipe


class SpanClassifier(EntityPipe):
    """A candidate span is an entity if a label outscores no entity. It gets one label."""

    @property
    def tags(self) -> tuple[str, ...]:
        return get_tag_scheme(self.labels).tags

    @property
    def output_count(self) -> int:
        return 1 + len(self.labels)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        """Also count the gold spans in `get_examples()` that are too long to be candidates."""
        super().initialize(get_examples, nlp=nlp, labels=labels)
        lengths = []
        for doc in (example.reference for example in get_examples()):
            is_word = ~DocBatch([doc]).is_blank
            lengths += [int(is_word[e.start : e.end].sum()) for e in self.get_gold_entities(doc)]
        max_words = self.model.attrs["longest"]
        excess_count = sum(length > max_words for length in lengths)
        note = (
            f"{excess_count:,} of {len(lengths):,} gold spans exceed the limit of {max_words} words"
        )
        if excess_count:
            note += (
                f", and cannot be predicted. The longest has {max(lengths)}: raise "
                f"components.{self.name}.model.longest"
            )
        self.initialization_note = ". ".join(filter(None, [self.initialization_note, note]))
        logger.info("%s.", note)  # for `spacy train --verbose`

    def predict(self, docs: Iterable[Doc]) -> list[list[ScoredSpan]]:
        """Return the new entities of each of `docs`, for `set_annotations`."""
        return self.calibrate_entities(self.predict_entities(list(docs)))

    def predict_entities(self, docs: Sequence[Doc]) -> EntityPrediction:
        batch, scores = DocBatch(docs), self.predict_span_scores(docs)
        limits = get_boundary_limits(self.labels, self.multiline_labels)
        return self.build_prediction(
            batch, decode_span_scores(batch, scores, limits, nested=self.nested)
        )

    def predict_span_scores(self, docs: Sequence[Doc]) -> SpanScores:
        """Return the head's scores of the likely candidates in `docs`."""
        self.require_initialized()
        scores: SpanScores = self.model.predict(list(docs))
        return scores

    def predict_tag_probabilities(self, docs: Sequence[Doc]) -> NDArray[np.float32]:
        """Return the probabilities of the BILOU tags in `docs`, for a student on a tag head."""
        scheme, token_count = get_tag_scheme(self.labels), sum(map(len, docs))
        return compute_tag_probabilities(self.predict_span_scores(docs), scheme, token_count)

    def add_entities(self, doc: Doc, entities: list[ScoredSpan]) -> None:
        """If they nest, `doc.ents` gets the outer ones and, of two that cross, the more likely."""
        if self.nested:
            existing = {(span.start, span.end): span for span in doc.ents}
            entities = [e for e in entities if (e.span.start, e.span.end) not in existing]
            spans = [*existing.values(), *(entity.span for entity in entities)]
            spans.sort(key=lambda span: (span.start, -span.end))
            doc.spans[ENTITIES_KEY] = AlignedSpanGroup(doc, name=ENTITIES_KEY, spans=spans)
            set_scores(doc, entities)
            entities = [e for e in entities if not any(token.ent_type for token in e.span)]
            starts, ends = (
                np.array([(s.start, s.end) for s, _ in entities], np.intp).reshape(-1, 2).T
            )
            # The length is squared, so that a span outweighs its parts at any scores.
            weights = (ends - starts) ** 2 * (1 + np.array([score for _, score in entities]))
            entities = [entities[i] for i in select_max_weight_spans(starts, ends, weights)]
        super().add_entities(doc, entities)

    def get_loss(self, examples: Iterable[Example], scores: SpanScores) -> tuple[float, Any]:
        """Return the cross-entropy of `scores`, and its gradient. Two labels get 0.5 each."""
        examples = list(examples)
        self.require_known_labels(examples)
        batch, (starts, ends, table) = DocBatch(eg.predicted for eg in examples), scores
        targets, is_annotated = np.zeros_like(table), ~batch.is_blank
        for example, offset in zip(examples, batch.offsets, strict=False):
            entities, is_known = self._align_entities(example)
            is_annotated[offset : offset + len(is_known)] &= is_known
            for entity in entities:
                start, end = offset + entity.start, offset + entity.end
                if (words := start + (~batch.is_blank[start:end]).nonzero()[0]).size:
                    low, high = starts.searchsorted([words[0], words[0] + 1])
                    rows = low + (ends[low:high] == words[-1] + 1).nonzero()[0]
                    targets[rows, 1 + self.labels.index(entity.label_)] = 1
        # One annotated word is enough to make a candidate a negative example.
        targets[overlaps_mask(is_annotated, starts, ends) & ~targets.any(axis=1), NO_ENTITY] = 1
        targets /= targets.sum(axis=1, keepdims=True).clip(1)
        return compute_cross_entropy(table, targets, self.get_loss_scale(batch))

    def _align_entities(self, example: Example) -> tuple[Sequence[Span], NDArray[np.bool_]]:
        entities, is_known = align_entities(example)
        if self.nested:
            entities = get_all_entities(example.reference)
            if not has_same_tokens(example):
                entities = example.get_aligned_spans_y2x(entities, allow_overlap=True)
        return entities, is_known


def make_span_ner_scorer() -> Scorer:
    """Return the scorer of `ner`, which adds `spans_entities_*` for nested entities."""
    return _score_nested_entities


def _score_nested_entities(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    examples = list(examples)
    scores = score_entities(examples)
    if any(ENTITIES_KEY in example.predicted.spans for example in examples):
        scores |= SpacyScorer.score_spans(
            examples,
            f"spans_{ENTITIES_KEY}",
            getter=lambda doc, _: get_all_entities(doc),
            has_annotation=lambda doc: doc.has_annotation("ENT_IOB"),
            allow_overlap=True,
        )
    return scores
