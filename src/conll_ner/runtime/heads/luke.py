"""LUKE's head: one linear layer on the vector that its encoder gives each candidate span."""

from typing import Any

from spacy.tokens import Doc
from thinc.api import Linear, Model

from ..decoding.span_scores import NO_ENTITY
from ..models.encoder import DocModel, Projection
from .projection import build_projection, resize_output
from .spans import SpanModel, build_span_model, initialize_classifier

_UNENCODED_SPAN_SCORE = 1e4  # of no entity


def build_luke_head(tok2vec: DocModel, longest: int = 16) -> SpanModel:
    """Return a head on `tok2vec`. `longest` must equal that of `conll_ner.Luke.v1`."""
    dims: dict[str, int | None] = {"nI": None, "nO": None}
    output: Projection = Model(
        "each_width", _project, dims=dims, layers=[Linear()], attrs={"longest": longest}
    )
    layers = [build_projection("spans", tok2vec, output)]
    return build_span_model("luke_head", layers, _gather_scores, longest, _resize, init=_initialize)


def _project(model: Projection, vectors: Any, is_train: bool) -> tuple[Any, Any]:
    spans = vectors.reshape(-1, model.layers[0].get_dim("nI"))
    scores, backprop = model.layers[0](spans, is_train)
    scores[~spans.any(axis=1), NO_ENTITY] = _UNENCODED_SPAN_SCORE
    return (
        scores.reshape(len(vectors), model.get_dim("nO")),
        lambda d_scores: backprop(d_scores.reshape(scores.shape)).reshape(vectors.shape),
    )


def _gather_scores(model: SpanModel, rows: Any, first: Any, last: Any) -> tuple[Any, Any]:
    by_width = rows.reshape(len(rows), model.attrs["longest"], model.get_dim("nO"))

    def backprop(d_scores: Any) -> Any:
        d_rows = model.ops.xp.zeros_like(by_width)
        d_rows[first, last - first] = d_scores
        return d_rows.reshape(rows.shape)

    return by_width[first, last - first], backprop


def _initialize(model: SpanModel, X: list[Doc] | None = None, Y: None = None) -> None:
    (projection,), output, max_words = model.layers, model.get_ref("output"), model.attrs["longest"]
    projection.set_dim("nO", max_words * model.get_dim("nO"))
    projection.initialize(X=X)
    output.layers[0].set_dim("nI", output.get_dim("nI") // max_words, force=True)
    initialize_classifier(output.layers[0], model.get_dim("nO"))


def _resize(model: SpanModel, output_count: int) -> None:
    output = model.get_ref("output")
    resize_output(model, output.layers[0], output_count)
    for layer in (model.layers[0], output):
        layer.set_dim("nO", model.attrs["longest"] * output_count, force=True)
