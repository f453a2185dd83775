"""The span head: a score for each label of each candidate span, from its end words and width."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spacy.tokens import Doc
from thinc.api import Linear, Model
from thinc.types import Floats2d

from ..batching.doc_batch import DocBatch
from ..batching.span_candidates import SpanCandidates, validate_max_words
from ..decoding.span_scores import NO_ENTITY, SpanScores
from ..models.encoder import DocModel
from .projection import build_projection, predict_rows, resize_output

PRUNING_MARGIN = 6.0  # inference drops a candidate whose labels are this far below no entity

_NO_ENTITY_PRIOR = 5.0  # in log-odds over each label: about one candidate in 100 is an entity
_CANDIDATES_PER_BLOCK = {"cpu": 2048, "gpu": 2**17}  # their hidden layer fits a CPU's cache

SpanModel = Model[list[Doc], SpanScores]
# (model, a row for each word, each candidate's first word, its last word) to (scores, backprop)
ScoreSpans = Callable[[SpanModel, Any, Any, Any], tuple[Any, Callable[[Any], Any]]]


def build_span_head(tok2vec: DocModel, longest: int = 16, hidden: int = 128) -> SpanModel:
    """Return a head on `tok2vec` for spans of up to `longest` words, with `hidden` units.

    Each word is projected once, so a candidate costs only sums and the output layer.
    """
    layers = [build_projection("borders", tok2vec, Linear()), Linear(nI=hidden)]
    options = {"init": _initialize, "params": {"widths": None}}
    return build_span_model("span_head", layers, _score_spans, longest, _resize, **options)


def build_span_model(
    name: str,
    layers: list[Any],
    score_spans: ScoreSpans,
    max_words: int,
    resize: Callable[[SpanModel, int], None],
    **options: Any,
) -> SpanModel:
    """Return a model that applies `score_spans` to the rows from `layers[0]`, a projection.

    Its pipe sets `nO` to 1 + label_count, and calls `resize` when that changes.
    """
    attrs = {
        "longest": validate_max_words(max_words),
        "scoring": score_spans,
        "resize_output": resize,
    }
    refs = {ref: layers[0].get_ref(ref) for ref in layers[0].ref_names}
    return Model(
        name, _forward, dims={"nO": None}, layers=layers, refs=refs, attrs=attrs, **options
    )


def initialize_classifier(classifier: Model[Floats2d, Floats2d], output_count: int) -> None:
    """Bias `classifier` toward no entity, or the first steps would train the encoder on that."""
    classifier.set_dim("nO", output_count, force=True)
    biases: Any = classifier.initialize().get_param("b").copy()
    biases[NO_ENTITY] = _NO_ENTITY_PRIOR
    classifier.set_param("b", biases)


def _forward(model: SpanModel, docs: list[Doc], is_train: bool) -> tuple[SpanScores, Any]:
    ops, max_words, score_spans = model.ops, model.attrs["longest"], model.attrs["scoring"]
    batch = DocBatch(docs)
    candidates, words = SpanCandidates.from_batch(batch, max_words), batch.word_indices
    if not is_train:
        rows: Any = predict_rows(model.layers[0], docs)
        step, blocks = _CANDIDATES_PER_BLOCK[ops.device_type] // max_words, []
        for start in range(0, max(len(words), 1), step):
            block = words[start : start + step + max_words]
            first, last = candidates.get_word_ranges(start, start + step)
            scores = ops.to_numpy(score_spans(model, ops.asarray2f(rows[block]), first, last)[0])
            kept = scores[:, NO_ENTITY + 1 :].max(axis=1) > scores[:, NO_ENTITY] - PRUNING_MARGIN
            blocks.append((block[first[kept]], block[last[kept]] + 1, scores[kept]))
        return SpanScores(*map(np.concatenate, zip(*blocks, strict=True))), lambda _: []

    tables, backprop_tables = model.layers[0](docs, is_train)
    rows, (first, last) = ops.xp.concatenate(tables), candidates.get_word_ranges(0, len(words))
    scores, backprop_scores = score_spans(model, rows[words], first, last)

    def backprop(d_scores: Any) -> Any:
        d_rows: Any = ops.alloc2f(*rows.shape)
        d_rows[words] = backprop_scores(ops.asarray2f(d_scores))
        return backprop_tables(batch.split_by_doc(d_rows))

    return SpanScores(words[first], words[last] + 1, ops.to_numpy(scores)), backprop


def _score_spans(model: SpanModel, rows: Any, first: Any, last: Any) -> tuple[Any, Any]:
    """A row has a word's start vector, its end vector, and a link logit for each neighbor.

    The end words cannot tell one name from two with a word between them. So a span's labels also
    get the log-probability that each of its words is linked to the next.
    """
    ops, widths = model.ops, model.get_param("widths")
    xp, size = ops.xp, widths.shape[-1]
    first, last = ops.asarray1i(first), ops.asarray1i(last)
    hidden = rows[first, :size]
    hidden += rows[last, size : 2 * size]
    hidden += widths[last - first]
    scores, backprop_classifier = model.layers[1](xp.maximum(hidden, 0, out=hidden), is_train=True)
    links = rows[:-1, -2] + rows[1:, -1]
    link_costs = xp.zeros(len(rows))  # cumulative, in float64 so that earlier words add no error
    link_costs[1:] = xp.logaddexp(0, -links).cumsum(dtype=xp.float64)
    scores[:, NO_ENTITY] += link_costs[last] - link_costs[first]

    def backprop(d_scores: Any) -> Any:
        d_hidden = backprop_classifier(d_scores) * (hidden > 0)

        def scatter_gradient(indices: Any, row_count: int) -> Any:
            sums = ops.alloc2f(row_count, size)
            ops.scatter_add(sums, indices, d_hidden)
            return sums

        model.inc_grad("widths", scatter_gradient(last - first, len(widths)))
        opened, closed = (xp.bincount(i, d_scores[:, NO_ENTITY], len(rows)) for i in (first, last))
        d_links, d_costs = ops.alloc2f(len(rows), 2), (opened - closed).cumsum()[:-1]
        d_links[:-1, 0] = d_links[1:, 1] = -d_costs * xp.exp(-xp.logaddexp(0, links))
        return xp.hstack([*(scatter_gradient(i, len(rows)) for i in (first, last)), d_links])

    return scores, backprop


def _initialize(model: SpanModel, X: list[Doc] | None = None, Y: None = None) -> None:
    projection, classifier = model.layers
    hidden = classifier.get_dim("nI")
    projection.set_dim("nO", 2 * hidden + 2)
    projection.initialize(X=X)
    initialize_classifier(classifier, model.get_dim("nO"))
    model.set_param("widths", model.ops.alloc2f(model.attrs["longest"], hidden))


def _resize(model: SpanModel, output_count: int) -> None:
    resize_output(model, model.layers[1], output_count)
