import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.runtime.backends.onnx_linear import apply_linear


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 40), st.sampled_from([1, 2, 17, 228]), st.sampled_from([5, 64, 384]))
def test_each_row_has_the_same_result_in_any_batch(row_count, output_count, width):
    generator = np.random.default_rng(0)
    shapes = (41, width), (output_count, width), (output_count,)
    rows, weight, bias = (generator.standard_normal(shape, np.float32) for shape in shapes)
    expected = apply_linear(rows, weight, bias)
    assert np.allclose(expected, rows @ weight.T + bias, atol=1e-3)
    assert np.array_equal(apply_linear(rows[:row_count], weight, bias), expected[:row_count])
    assert np.array_equal(apply_linear(rows[-1:], weight, bias), expected[-1:])
