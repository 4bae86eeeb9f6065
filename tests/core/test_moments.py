import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dawf.stats.moments import Moments, add_value


def streamed(values):
    mean, squares = np.zeros((2, values.shape[1]))
    for count, value in enumerate(values, 1):
        add_value(count, mean, squares, value)
    return Moments(len(values), mean, squares)


@given(st.integers(1, 49), st.sampled_from([0, 1e8]))
def test_streamed_and_merged_moments_are_the_plain_ones_whatever_the_offset(cut, offset):
    values = np.random.default_rng(cut).standard_normal((50, 3))
    merged = streamed(offset + values[:cut]).merge(streamed(offset + values[cut:]))
    np.testing.assert_allclose(merged.mean - offset, values.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(merged.variance, values.var(axis=0, ddof=1), rtol=1e-6)
