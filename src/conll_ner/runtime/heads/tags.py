"""The tag head: a score for each tag of each token and, as a CRF, for each pair of tags."""

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Linear

from ..models.encoder import DocModel
from .projection import build_projection, initialize_projection, resize_output

_TRANSITIONS = "transitions"
# Adam moves each weight by about the learning rate. A tag's score sums hundreds of weights, and a
# transition's score is a single one.
_TRANSITION_SCALE = 10.0


def build_tag_head(tok2vec: DocModel, crf: bool = False) -> DocModel:
    """Return a linear layer on `tok2vec`, with transitions if `crf`. Its pipe sets `nO`."""
    return build_projection(
        "tag_head",
        tok2vec,
        Linear(),  # zero weights would give the encoder no gradient for an epoch
        init=_initialize,
        params={_TRANSITIONS: None} if crf else {},
        attrs={"resize_output": _resize},
    )


def is_crf(model: DocModel) -> bool:
    """Return whether the tag head `model` learns transitions."""
    return _TRANSITIONS in model.param_names


def get_transitions(model: DocModel, constraints: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a tag scheme's `constraints`, plus the transitions that `model` has learned."""
    if not is_crf(model):
        return constraints
    learned: NDArray[np.float64] = np.asarray(
        model.ops.to_numpy(model.get_param(_TRANSITIONS)), dtype=np.float64
    )
    return constraints + _TRANSITION_SCALE * learned


def add_transition_gradient(model: DocModel, gradient: NDArray[np.float64]) -> None:
    """Backpropagate the `gradient` of the result of `get_transitions` to `model`."""
    scaled = model.ops.xp.asarray(_TRANSITION_SCALE * gradient, dtype="float32")
    model.inc_grad(_TRANSITIONS, scaled)


def _initialize(model: DocModel, X: list[Doc] | None = None, Y: None = None) -> None:
    initialize_projection(model, X)
    if is_crf(model):
        model.set_param(_TRANSITIONS, model.ops.alloc2f(model.get_dim("nO"), model.get_dim("nO")))


def _resize(model: DocModel, tag_count: int) -> None:
    """A new tag gets the transitions of `O`."""
    old_count = model.get_dim("nO")
    resize_output(model, model.get_ref("output"), tag_count)
    if is_crf(model):
        sources = [*range(old_count), *[0] * (tag_count - old_count)]
        resized = model.ops.xp.asarray(model.get_param(_TRANSITIONS))[sources][:, sources].copy()
        model.set_param(_TRANSITIONS, resized)
        model.set_grad(_TRANSITIONS, resized * 0)
