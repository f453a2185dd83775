import numpy as np
import pytest
import spacy
from thinc.api import Model

from conll_ner.runtime.heads.spans import build_span_head


def test_the_gradient_matches_finite_differences():
    rng, docs = np.random.default_rng(0), [spacy.blank("en")("a b c d e f")]
    vectors, d_scores = (rng.normal(size=shape).astype("f") for shape in ((6, 10), (15, 3)))
    tok2vec = Model("fixed", lambda *_, **__: ([vectors], lambda d: d), dims={"nO": 10})
    head = build_span_head(tok2vec, longest=3, hidden=4)
    head.set_dim("nO", 3)
    head.initialize()
    head.get_ref("output").set_param("W", np.eye(10, dtype="f"))
    head.layers[1].set_param("W", rng.normal(size=(3, 4)).astype("f"))
    head.set_param("widths", widths := rng.normal(size=(3, 4)).astype("f"))
    (_, _, scores), backprop = head.begin_update(docs)
    for array, gradient in ((vectors, *backprop(d_scores)), (widths, head.get_grad("widths"))):
        for index in np.ndindex(array.shape):
            array[index] += 1e-3
            slope = ((head.begin_update(docs)[0].scores - scores) * d_scores).sum() / 1e-3
            array[index] -= 1e-3
            assert gradient[index] == pytest.approx(slope, abs=0.02)
