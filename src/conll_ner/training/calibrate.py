"""Fits the calibration of entity scores on the dev split, by logistic regression."""

import random
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.training import Example
from spacy.util import minibatch, resolve_dot_names

from ..pipelines import strip_training_strings
from ..runtime.calibration import (
    SHARED_FEATURE_COUNT,
    apply_calibration,
    build_shared_features,
    calibrate_probabilities,
    match_reference,
)
from ..runtime.components.open_ner import OpenNer
from ..runtime.components.protocols import EntityPredictor
from ..runtime.confidence import SCORE_DIGITS
from .augment import Augment

_NEWTON_STEP_COUNT = 100
_L2_PENALTY = 1.0  # toward the initial weights, for a dev split that is tiny or has no errors
_MIN_SLOPE = 0.05  # keeps the score monotonic in the head's probability
_MIN_OPEN_SCORE = 0.1  # the many spans below it would decide the fit, and are rarely kept
# For labels added to a base, each as (slope, intercept).
_NEW_LABEL_WEIGHTS = (0.5, -0.5)
_SHARED_PENALTIES = (25.0, 2.0)
_LABEL_PENALTIES = (100.0, 4.0)


def build_calibrate(
    augmenter: Augment | None = None, labels: list[str] | None = None
) -> Callable[[Language], Language]:
    """Return a callback for `training.before_to_disk`, so that `spacy train` calibrates too.

    `augmenter` transforms the dev split, because the scores must hold for raw text. If only
    `labels` are gold there, only their weights change. The callback returns a copy of the
    pipeline without the strings of the corpus.
    """

    def calibrate(nlp: Language) -> Language:
        training = nlp.config.interpolate()["training"]
        examples = read_dev_examples(nlp)
        if augmenter:
            random_state = random.getstate()  # `spacy train` continues with it
            random.seed(training["seed"])
            examples = [new for example in examples for new in augmenter(nlp, example)]
            random.setstate(random_state)
        for name, pipe in nlp.pipeline:
            if isinstance(pipe, EntityPredictor) and name not in training["frozen_components"]:
                calibrate_pipe(nlp, name, pipe, examples, labels or [])
        return strip_training_strings(nlp)

    return calibrate


def read_dev_examples(nlp: Language) -> list[Example]:
    """Return the dev split that the config of `nlp` names."""
    config = nlp.config.interpolate()
    (dev_corpus,) = resolve_dot_names(config, [config["training"]["dev_corpus"]])
    return list(dev_corpus(nlp))


def calibrate_open_ner(pipe: OpenNer, examples: list[Example]) -> float:
    """Fit the calibration of the adapter of `pipe` on `examples`, which have their own labels.

    Return the calibrated score that corresponds to the threshold of `pipe`.
    """
    pipe.shim.set_calibration(None)
    pairs: list[tuple[float, bool]] = []
    docs = pipe.pipe((example.predicted for example in examples), threshold=_MIN_OPEN_SCORE)
    for example, doc in zip(examples, docs, strict=True):
        spans = doc.spans[pipe.name]
        outcomes = zip(spans.attrs["scores"], match_reference(example, spans), strict=True)
        pairs += [(score, match) for score, match in outcomes if match is not None]
    scores, is_correct = np.reshape(pairs, (-1, 2)).T
    weights = fit_weights(build_shared_features(scores), is_correct != 0)
    pipe.shim.set_calibration(weights)
    return round(calibrate_probabilities(np.array([pipe.threshold]), weights).item(), SCORE_DIGITS)


def fit_weights(features: NDArray[np.float64], is_correct: NDArray[np.bool_]) -> list[float]:
    """Return weights that predict `is_correct` from `features`, the rows of `build_features`."""
    prior = np.eye(features.shape[1])[0]
    weights = _fit_regression(features, is_correct, prior, np.full(len(prior), _L2_PENALTY))
    return [max(float(weights[0]), _MIN_SLOPE), *weights[1:].tolist()]


def fit_label_weights(
    features: NDArray[np.float64], is_correct: NDArray[np.bool_], label_indices: list[int]
) -> list[tuple[float, float]]:
    """Return a slope and an intercept for each of `label_indices`, fitted on its `features` alone.

    A new label has few dev entities, so it deviates by a penalized amount from weights that all
    new labels share, and those from the typical weights of a new label.
    """
    one_hot = features[:, SHARED_FEATURE_COUNT:][:, label_indices]
    has_label, label_count = one_hot.any(axis=1), len(label_indices)
    membership = np.column_stack([np.ones(len(one_hot)), one_hot])[has_label]
    # (entity_count, 1 + label_count, SHARED_FEATURE_COUNT)
    rows = membership[:, :, None] * features[has_label, None, :SHARED_FEATURE_COUNT]
    prior = np.concatenate([_NEW_LABEL_WEIGHTS, np.zeros(SHARED_FEATURE_COUNT * label_count)])
    penalties = np.concatenate([_SHARED_PENALTIES, np.tile(_LABEL_PENALTIES, label_count)])
    weights = _fit_regression(rows.reshape(-1, len(prior)), is_correct[has_label], prior, penalties)
    shared, *deviations = weights.reshape(-1, SHARED_FEATURE_COUNT)
    totals = ((shared + deviation).tolist() for deviation in deviations)
    return [(max(slope, _MIN_SLOPE), intercept) for slope, intercept in totals]


def _fit_regression(
    features: NDArray[np.float64],
    is_correct: NDArray[np.bool_],
    prior: NDArray[np.float64],
    penalties: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Fit by damped Newton steps, with an L2 penalty on each weight's distance from `prior`."""
    weights = prior
    for _ in range(_NEWTON_STEP_COUNT):
        scores = apply_calibration(features, weights)
        gradient = features.T @ (scores - is_correct) + penalties * (weights - prior)
        hessian = features.T * (scores * (1 - scores)) @ features + np.diag(penalties)
        step = np.linalg.solve(hessian, gradient)
        weights = weights - step / max(1, 10 * np.abs(step).max())
    return weights


def calibrate_pipe(
    nlp: Language, name: str, pipe: EntityPredictor, examples: Iterable[Example], labels: list[str]
) -> None:
    """Fit the calibration of `pipe` on `examples`. Given `labels`, only their weights change."""
    disabled = nlp.pipe_names[nlp.pipe_names.index(name) :]
    tables = [pipe.predict_entities([]).features]
    matches: list[bool | None] = []  # None where the reference has no annotation
    for batch in minibatch(examples, nlp.batch_size):
        docs = list(nlp.pipe([eg.predicted for eg in batch], disable=disabled))
        prediction = pipe.predict_entities(docs)
        tables.append(prediction.features)
        for example, entities in zip(batch, prediction.entities, strict=True):
            matches += match_reference(example, entities)
    is_known = np.array([match is not None for match in matches], dtype=bool)
    features, is_correct = np.concatenate(tables)[is_known], np.array(matches, dtype=bool)[is_known]
    if not labels:
        pipe.set_calibration(fit_weights(features, is_correct))
        return
    label_weights = fit_label_weights(features, is_correct, list(map(pipe.labels.index, labels)))
    for label, weights in zip(labels, label_weights, strict=True):
        pipe.set_label_calibration(label, *weights)
