import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from conll_ner.runtime.artifacts.quantization import quantize_linear

SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 9))


@settings(max_examples=100, derandomize=True)
@given(arrays(np.float32, SHAPES, elements=st.floats(-4, 4, width=32)))
def test_no_pair_of_products_overflows_int16(matrix):
    codes, scales = quantize_linear(matrix)
    pairs = np.pad(codes.astype(int), [(0, 0), (0, matrix.shape[1] % 2)]).reshape(-1, 2)
    for inputs in ([255, 255], [255, 0], [0, 255]):
        assert np.abs(pairs @ inputs).max() <= np.iinfo(np.int16).max
    assert (np.abs(codes * scales[:, None] - matrix) <= 0.501 * scales[:, None]).all()
    assert (scales <= 2.001 * np.abs(matrix).max(axis=1) / 127 + 1e-12).all()
