"""Maps an entity's features to the probability that it is correct, and measures the error."""

from collections.abc import Iterable, Mapping
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray
from spacy.tokens import Span
from spacy.training import Example

from .annotations import get_all_entities
from .tokenization.characters import get_visible_text

SHARED_FEATURE_COUNT = 2  # the features before the one-hot label

_EPSILON = 1e-12
_BIN_COUNT = 15


def hash_entity_name(entity: Span, label: str | None = None) -> str:
    """Return a hash of `label` and the text of `entity`, without case, spaces and punctuation.

    Never store it: the text can be recovered by trying candidates.
    """
    letters = "".join(filter(str.isalnum, get_visible_text(entity.text).lower()))
    return f"{crc32(f'{label or entity.label_} {letters}'.encode()):08x}"


def build_features(
    probabilities: NDArray[np.float64], labels: ArrayLike, label_count: int
) -> NDArray[np.float64]:
    """Return a row for each entity: the log-odds of `probabilities`, 1, and one-hot `labels`."""
    one_hot = np.eye(label_count)[np.asarray(labels, dtype=np.intp)]
    return np.hstack([build_shared_features(probabilities), one_hot])


def build_shared_features(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the first `SHARED_FEATURE_COUNT` columns of `build_features`."""
    probabilities = probabilities.clip(_EPSILON, 1 - _EPSILON)
    log_odds = np.log(probabilities / (1 - probabilities))
    return np.column_stack([log_odds, np.ones(len(log_odds))])


def apply_calibration(
    rows: NDArray[np.float64], weights: ArrayLike | None, offsets: ArrayLike = 0.0
) -> NDArray[np.float64]:
    """Apply logistic regression to the feature `rows`, and add `offsets` to the log-odds.

    If `weights` is None, return the head's probabilities.
    """
    log_odds = rows[:, 0] if weights is None else rows @ np.asarray(weights) + offsets
    probabilities: NDArray[np.float64] = 0.5 + 0.5 * np.tanh(log_odds / 2)
    return probabilities


def calibrate_probabilities(
    probabilities: NDArray[np.float64], weights: ArrayLike
) -> NDArray[np.float64]:
    """Apply `weights`, a slope and an intercept, to the log-odds of `probabilities`."""
    return apply_calibration(build_shared_features(probabilities), weights)


def apply_label_calibration(
    rows: NDArray[np.float64], probabilities: NDArray[np.float64], weights: Mapping[int, ArrayLike]
) -> None:
    """Overwrite `probabilities` for each label index in `weights`, by its slope and intercept."""
    for label_index, label_weights in weights.items():
        has_label = rows[:, SHARED_FEATURE_COUNT + label_index] == 1
        shared_features = rows[has_label, :SHARED_FEATURE_COUNT]
        probabilities[has_label] = apply_calibration(shared_features, label_weights)


def match_reference(example: Example, spans: Iterable[Span]) -> list[bool | None]:
    """Return whether each of `spans` is a gold entity of `example`, or None if unannotated."""
    reference, to_gold = example.reference, example.alignment.x2y
    entities = {(e.start, e.end, e.label_) for e in get_all_entities(reference)}
    matches: list[bool | None] = []
    for span in spans:
        tokens = to_gold[span.start : span.end]
        gold = reference[tokens[0] : tokens[-1] + 1] if len(tokens) else reference[:0]
        # spaCy's scorer would take `London` for `London-based`.
        has_same_text = len("".join(gold.text.split())) == len("".join(span.text.split()))
        is_correct = has_same_text and (gold.start, gold.end, span.label_) in entities
        matches.append(is_correct if all(token.ent_iob for token in gold) else None)
    return matches


def compute_calibration_error(scores: NDArray[np.float64], is_correct: NDArray[np.bool_]) -> float:
    """Return the expected calibration error of `scores` for `is_correct`, in equal-width bins."""
    gaps = np.bincount(get_bin_indices(scores), weights=scores - is_correct)
    return float(np.abs(gaps).sum() / len(scores))


def get_bin_indices(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the calibration bin of each of `scores`."""
    return (scores * _BIN_COUNT).astype(np.intp).clip(max=_BIN_COUNT - 1)
