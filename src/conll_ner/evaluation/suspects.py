"""Ranks a pipeline's errors by the evidence that the annotation is wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched
from math import log, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ..pipelines import get_entity_predictors
from ..runtime.batching.doc_batch import DocBatch
from ..runtime.decoding.tag_scheme import OUTSIDE, TagScheme, get_tag_scheme
from .data import make_example
from .matching import WRONG_LABEL, Entity, Matching, Mismatch
from .scores import Predictions, Scores

MAX_SUSPECT_COUNT = 50

_MAX_MISSPELLED_COUNT = 2  # a gold label with more entities is intended, even if never predicted
_MIN_PROBABILITY = 1e-12
_SCORE_MARGIN = 1e-4  # scores are rounded, so they can be 0 or 1
_DOCS_PER_BATCH = 64


class RankedError(NamedTuple):
    mismatch: Mismatch
    evidence: float  # in log-odds, for the prediction and against the annotation
    is_suspect: bool


def rank_errors(
    predictions: Predictions, matching: Matching, label_map: Mapping[str, str]
) -> list[RankedError]:
    """Return all errors of `matching`: the suspect annotations first, then by their evidence.

    The evidence is the sum of the pipeline's confidence, and of how consistently the corpus
    annotates the same names elsewhere.
    """
    mismatches = matching.find_mismatches()
    name_counts = Counter(entity.name_hash for entity in matching.gold)
    margins = dict(_compute_tag_margins(predictions, matching, mismatches, label_map))
    evidence = [
        margins.get(index, _compute_score_margin(mismatch))
        + _compute_consistency(mismatch, name_counts)
        for index, mismatch in enumerate(mismatches)
    ]
    order = sorted(range(len(mismatches)), key=lambda index: -evidence[index])
    is_comparable = _build_label_check(matching)
    suspects = [i for i in order if evidence[i] > 0 and is_comparable(mismatches[i])]
    selected = set(suspects[:MAX_SUSPECT_COUNT])
    errors = (RankedError(mismatches[i], evidence[i], i in selected) for i in order)
    return sorted(errors, key=lambda error: not error.is_suspect)


def serialize_suspects(errors: Sequence[RankedError]) -> list[Scores]:
    """Return the offsets and labels of the suspects among `errors`, without their text."""

    def serialize(entities: list[Entity]) -> list[Scores]:
        return [{"start": e.start, "end": e.end, "label": e.label} for e in entities]

    return [
        {
            "document": mismatch.entities[0].doc_index + 1,
            "evidence": round(evidence, 2),
            "gold": serialize(mismatch.gold),
            "predicted": serialize(mismatch.predicted),
        }
        for mismatch, evidence, is_suspect in errors
        if is_suspect
    ]


def _build_label_check(matching: Matching) -> Callable[[Mismatch], bool]:
    """A label that only the corpus or only the pipeline uses is a difference of their schemes."""
    gold_counts = Counter(entity.label for entity in matching.gold)
    shared = gold_counts.keys() & {entity.label for entity in matching.predicted}

    def is_comparable(mismatch: Mismatch) -> bool:
        is_rare = all(gold_counts[e.label] <= _MAX_MISSPELLED_COUNT for e in mismatch.gold)
        checked = (
            mismatch.predicted if is_rare and mismatch.kind == WRONG_LABEL else mismatch.entities
        )
        return all(entity.label in shared for entity in checked)

    return is_comparable


def _compute_consistency(mismatch: Mismatch, name_counts: Counter[str]) -> float:
    """Compare how often the corpus has the predicted entities and, elsewhere, the gold ones."""
    support = min((name_counts[entity.name_hash] for entity in mismatch.predicted), default=0)
    opposition = max((name_counts[entity.name_hash] - 1 for entity in mismatch.gold), default=0)
    return log1p(support) - log1p(opposition)


def _compute_score_margin(mismatch: Mismatch) -> float:
    """Return the log-odds of the lowest predicted score, or 0 if there is none."""
    score = min((e.score for e in mismatch.predicted if e.score is not None), default=0.5)
    return log((score + _SCORE_MARGIN) / (1 - score + _SCORE_MARGIN))


def _compute_tag_margins(
    predictions: Predictions,
    matching: Matching,
    mismatches: list[Mismatch],
    label_map: Mapping[str, str],
) -> Iterator[tuple[int, float]]:
    """Yield the index and the tag margin of each of `mismatches`, if the pipeline has flat tags.

    This tags their Docs again. Inference keeps no tag probabilities, and computing them for each
    Doc would distort the measured speed.
    """
    nlp = predictions.pipeline.nlp
    if not (pipes := get_entity_predictors(nlp)):
        return
    name, ner = next(iter(pipes.items()))
    scheme_name = ner.cfg.get("scheme", "BILOU")
    if ner.nested or scheme_name == "IOB1":  # then a span has no unique sequence of tags
        return
    # Sums the columns of the labels that `label_map` merges. Unscored labels count as `O`.
    scheme = get_tag_scheme(tuple(sorted({e.label for e in matching.entities})), scheme_name)
    renamed = (tag[:2] + label_map.get(tag[2:], tag[2:]) for tag in ner.tags)
    columns = [scheme.tags.index(tag) if tag in scheme.tags else OUTSIDE for tag in renamed]
    projection = np.eye(len(scheme.tags), dtype=np.float32)[columns]
    indices_by_doc = defaultdict(list)
    for index, mismatch in enumerate(mismatches):
        indices_by_doc[mismatch.entities[0].doc_index].append(index)
    for doc_indices in batched(indices_by_doc, _DOCS_PER_BATCH):
        references = (predictions.examples[index].reference for index in doc_indices)
        inputs = (make_example(nlp, each, predictions.tokens).predicted for each in references)
        batch = DocBatch(nlp.pipe(inputs, disable=nlp.pipe_names[nlp.pipe_names.index(name) :]))
        table = ner.predict_tag_probabilities(batch.docs) @ projection
        rows = zip(*map(batch.split_by_doc, (table, batch.is_blank)), strict=True)
        for doc_index, doc, (probabilities, is_blank) in zip(
            doc_indices, batch.docs, rows, strict=True
        ):
            words = np.flatnonzero(~is_blank)
            for index in indices_by_doc[doc_index]:
                yield index, _compare_tags(mismatches[index], doc, words, probabilities, scheme)


def _compare_tags(
    mismatch: Mismatch,
    doc: Doc,
    words: NDArray[np.intp],
    probabilities: NDArray[np.float32],
    scheme: TagScheme,
) -> float:
    """Return the mean log-ratio of the predicted to the gold tag, over the `words` that differ."""

    def find_range(start: int, end: int) -> list[int]:
        span = doc.char_span(start, end, alignment_mode="expand") or doc[:0]
        return list(words.searchsorted([span.start, span.end]).tolist())

    entities = mismatch.entities
    first, last = find_range(min(e.start for e in entities), max(e.end for e in entities))

    def encode_tags(side: list[Entity]) -> NDArray[np.intp]:
        ranges = ((find_range(entity.start, entity.end), entity.label) for entity in side)
        spans = [(low - first, high - first, label) for (low, high), label in ranges if low < high]
        return scheme.encode(spans, last - first)

    gold, predicted = map(encode_tags, mismatch)
    if not (is_different := gold != predicted).any():
        return 0.0
    log_probabilities = np.log(probabilities[words[first:last]].clip(_MIN_PROBABILITY))
    rows = np.arange(last - first)
    return float(
        (log_probabilities[rows, predicted] - log_probabilities[rows, gold])[is_different].mean()
    )
