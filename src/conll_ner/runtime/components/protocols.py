"""What code outside the runtime may ask of a pipe. Test for these with `isinstance`.

They are structural, because a pipe's class may come from another wheel's copy of the runtime.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc, Span


class EntityPrediction(NamedTuple):
    """The entities of a batch, before calibration and the threshold."""

    entities: list[list[Span]]  # by Doc
    features: NDArray[np.float64]  # for calibration, shape (entity_count, feature_count)


@runtime_checkable
class TagPredictor(Protocol):
    """`ner` on any head, `tagger` and `chunker`."""

    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def tags(self) -> tuple[str, ...]: ...

    def predict_tag_probabilities(self, docs: Sequence[Doc]) -> NDArray[np.float32]:
        """Return the probability of each tag in `docs`, shape (token_count, tag_count)."""


@runtime_checkable
class TagScorer(TagPredictor, Protocol):
    """A pipe on a tag head."""

    def predict_tag_scores(self, docs: Sequence[Doc]) -> NDArray[np.float32]:
        """Return the head's logits for `docs`, shape (token_count, tag_count)."""

    def decode_scores(self, docs: Sequence[Doc], scores: NDArray[np.float32]) -> Any:
        """Return the annotations of `docs` that the tag `scores` imply, for `set_annotations`."""


@runtime_checkable
class EntityPredictor(TagPredictor, Protocol):
    """`ner` on any head."""

    cfg: dict[str, Any]
    nested: bool  # whether it also fills `doc.spans["entities"]`
    initialization_note: str  # about the training data, for the training log; may be empty

    def predict_entities(self, docs: Sequence[Doc]) -> EntityPrediction:
        """Return the entities to add to those that `docs` already have."""

    def set_calibration(self, weights: list[float] | None) -> None:
        """Set the `weights` of the calibration features. None turns calibration off."""

    def set_label_calibration(self, label: str, slope: float, intercept: float) -> None:
        """Calibrate the log-odds of `label` separately. The other labels keep their scores."""
