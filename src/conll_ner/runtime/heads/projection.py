"""The first layer of every head: a projection of each token vector, run in the encoder's pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Dropout, Linear, Model, chain, with_array
from thinc.layers.chain import forward as forward_chain
from thinc.types import Floats2d

from ..errors import UserError
from ..models.encoder import DocModel, Projection
from ..models.listener import Listener, get_projected_vectors

_NEW_OUTPUT_PENALTY = 4.0  # in log-odds, relative to the first output


def build_projection(name: str, tok2vec: DocModel, output: Projection, **options: Any) -> DocModel:
    """Return `output` on top of `tok2vec`, with `nO` outputs. `options` go to thinc's `Model`."""
    dropout: Model[Floats2d, Floats2d] = Dropout(0.0)  # training sets the rate
    options.setdefault("init", initialize_projection)
    return Model(
        name,
        _forward,
        dims={"nO": None},
        layers=[tok2vec, with_array(chain(dropout, output))],
        refs={"tok2vec": tok2vec, "output": output},
        **options,
    )


def initialize_projection(model: DocModel, X: list[Doc] | None = None, Y: None = None) -> None:
    """Initialize the layers of `model` with the sample Docs `X`."""
    tok2vec, output = model.get_ref("tok2vec"), model.get_ref("output")
    tok2vec.initialize(X=X)
    output.set_dim("nI", tok2vec.get_dim("nO"), force=True)
    output.set_dim("nO", model.get_dim("nO"), force=True)
    output.initialize()


def predict_rows(model: DocModel, docs: Sequence[Doc]) -> NDArray[np.float32]:
    """Return the outputs of `model` for `docs` in NumPy, shape (token_count, output_count)."""
    # Other libraries' encoders return nothing usable for a Doc without words.
    nonempty = [doc for doc in docs if not all(token.is_space for token in doc)]
    rows = dict(zip(nonempty, model.predict(nonempty), strict=True)) if nonempty else {}
    to_numpy, width = model.ops.to_numpy, model.get_dim("nO")
    tables = [to_numpy(rows[d]) if d in rows else np.zeros((len(d), width), "f") for d in docs]
    return np.concatenate(tables or [np.zeros((0, width), "f")])


def resize_output(model: Model[Any, Any], linear: Projection, output_count: int) -> None:
    """Extend the layer `linear` of `model` to `output_count` outputs, with the same predictions.

    Each new output is a penalized copy of the first one, which stands for no entity.
    """
    weights, biases = linear.get_param("W"), linear.get_param("b")
    old_count, new_count = len(biases), output_count - len(biases)
    rows = model.ops.asarray1i([*range(old_count), *[0] * new_count])
    penalties = model.ops.asarray1f([0] * old_count + [_NEW_OUTPUT_PENALTY] * new_count)
    resized = Linear(output_count, linear.get_dim("nI"))
    resized.set_param("W", weights[rows])
    resized.set_param("b", biases[rows] - penalties)
    model.replace_node(linear, resized)
    # `set_dim` refuses to resize a model while it has parameters.
    parameters = {name: model.get_param(name) for name in model.param_names}
    for name in parameters:
        model.set_param(name, None)
    model.set_dim("nO", output_count, force=True)
    for name, value in parameters.items():
        model.set_param(name, value)


def _forward(model: DocModel, docs: list[Doc], is_train: bool) -> Any:
    tok2vec = model.get_ref("tok2vec")
    if is_train:
        return forward_chain(model, docs, is_train)
    if isinstance(tok2vec, Listener):
        # The result may be in NumPy while `model.ops` is on a GPU, since decoding is on the host.
        return get_projected_vectors(tok2vec, model.get_ref("output"), docs), lambda _: []
    vectors = tok2vec.predict(docs)
    # Other libraries' listeners return zeros if their upstream pipe did not run.
    if not all(rows.any() for rows in vectors):
        raise UserError(
            "This pipe got no vectors for the Doc. Keep its upstream pipe, such as 'transformer', "
            "enabled and before it."
        )
    return model.layers[1](vectors, is_train=False)
