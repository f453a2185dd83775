"""Breaks down the entity scores. The result has numbers and labels, and no corpus text."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import fmean

import numpy as np

from ..pipelines import get_entity_predictors
from ..runtime.calibration import compute_calibration_error, get_bin_indices
from ..runtime.errors import UserError
from .matching import ERROR_KINDS, MISSED, SPURIOUS, WRONG_BOUNDARY, WRONG_LABEL, Matching, Mismatch
from .scores import Predictions, Scores
from .statistics import score_groups

_NOISE_DRAW_COUNT = 200

_get_label = attrgetter("label")


@dataclass(frozen=True)
class ScoringOptions:
    tokens: str | None = None  # gold, raw, or None for the rule of `spacy evaluate`
    labels: Collection[str] = ()  # empty scores all labels
    label_map: Mapping[str, str] = field(default_factory=dict)  # predicted label to gold label
    training_hashes: Collection[str] | None = None  # of the entities in the training data


def find_excluded_labels(
    predictions: Predictions, matching: Matching, requested: Collection[str]
) -> set[str]:
    """Return the labels in `matching` that are not scored: those that are not `requested`.

    By default they are the labels that a pipeline kept from its base, if the corpus has none.
    """
    present = set(map(_get_label, matching.entities))
    if unknown := set(requested) - present:
        raise UserError(
            f"Neither {predictions.corpus.path} nor the predictions have the label {min(unknown)}. "
            f"Choose --labels from: {', '.join(sorted(present))}."
        )
    if requested:
        return present - set(requested)
    kept = set(predictions.pipeline.nlp.meta.get("training", {}).get("kept_labels", ()))
    return kept & present if kept.isdisjoint(map(_get_label, matching.gold)) else set()


def analyze_entities(
    predictions: Predictions, matching: Matching, excluded: set[str], options: ScoringOptions
) -> Scores:
    """Return the `analysis` entry for `matching`, which lacks the `excluded` labels."""
    labels = sorted(set(map(_get_label, matching.entities)))
    by_label, overall = score_groups(matching, labels, _get_label)
    mismatches = matching.find_mismatches()
    kind_counts = Counter(mismatch.kind for mismatch in mismatches)
    lacks_spacing = all(example.reference.has_unknown_spaces for example in predictions.examples)
    analysis: Scores = {
        "tokens": "gold" if options.tokens == "gold" or lacks_spacing else "raw",
        "resampled": matching.unit_name,
        "labels": by_label,
        "all": overall,
        "left_out": sorted(excluded),
        "unmarked": [label for label in labels if not by_label[label]["gold"]],
        "errors": {kind: kind_counts[kind] for kind in ERROR_KINDS},
        "confusion": _count_confusions(matching, mismatches),
        "calibration": _measure_calibration(matching),
    }
    if 0 < len(analysis["unmarked"]) < len(labels):
        annotated = matching.select(lambda entity: by_label[entity.label]["gold"] > 0)
        analysis["marked"] = score_groups(annotated, labels, _get_label)[1]
    if not all(entity.is_flat for entity in matching.entities):
        depths, inner = ("outermost", "inside another"), matching.find_inner_keys()
        analysis["nesting"] = score_groups(matching, depths, lambda e: depths[e.key in inner])[0]
    if (hashes := options.training_hashes) is None:  # only pipes of format 1 store them
        pipes = get_entity_predictors(predictions.pipeline.nlp).values()
        hashes = {name for pipe in pipes for name in pipe.cfg.get("names", ())}
    if hashes:
        analysis["names"], _ = score_groups(
            matching, ("seen", "unseen"), lambda e: "seen" if e.name_hash in hashes else "unseen"
        )
    return analysis


def _count_confusions(matching: Matching, mismatches: list[Mismatch]) -> Scores:
    """Count pairs of gold and predicted labels where the offsets agree, and labels elsewhere."""
    pairs = [(entity.label, entity.label) for entity in matching.correct]
    gold: dict[str, Counter[str]] = {MISSED: Counter(), WRONG_BOUNDARY: Counter()}
    predicted: dict[str, Counter[str]] = {SPURIOUS: Counter(), WRONG_BOUNDARY: Counter()}
    for mismatch in mismatches:
        if mismatch.kind == WRONG_LABEL:
            pairs.append((mismatch.gold[0].label, mismatch.predicted[0].label))
        for counters, entities in zip((gold, predicted), mismatch, strict=True):
            counters.get(mismatch.kind, Counter()).update(map(_get_label, entities))
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for gold_label, predicted_label in sorted(pairs):
        matrix[gold_label][predicted_label] += 1
    return {"pairs": dict(matrix), "gold": gold, "found": predicted}


def _measure_calibration(matching: Matching) -> Scores | None:
    correct = set(matching.correct)
    if not (pairs := [(e.score, e in correct) for e in matching.predicted if e.score is not None]):
        return None
    scores, is_correct = map(np.array, zip(*pairs, strict=True))
    bin_indices = get_bin_indices(scores)
    masks = (bin_indices == index for index in np.unique(bin_indices))
    bins = [
        {"score": scores[m].mean(), "precision": is_correct[m].mean(), "count": int(m.sum())}
        for m in masks
    ]
    # The error is positive on any finite sample, even if each score is the true probability.
    random = np.random.default_rng(0)
    draws = (random.random(len(scores)) < scores for _ in range(_NOISE_DRAW_COUNT))
    noise = fmean(compute_calibration_error(scores, outcomes) for outcomes in draws)
    return {"error": compute_calibration_error(scores, is_correct), "noise": noise, "bins": bins}
