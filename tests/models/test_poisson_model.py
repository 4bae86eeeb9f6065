"""The Poisson benchmark's solver and its derivatives."""

import numpy as np
import pytest
from shared_data import shared_file

from dawf.core.errors import InputError, SolveFailed
from dawf.models import Poisson

MODEL = Poisson()
THETA = np.random.default_rng(0).lognormal(sigma=2, size=(5, 64))


def test_the_published_vectors_are_reproduced():
    folder = shared_file("data/poisson-benchmark")
    theta, published = (
        np.array([np.loadtxt(folder / name.format(case)) for case in range(7)])
        for name in ("input.{}.txt", "output.{}.z.txt")
    )
    np.testing.assert_allclose(MODEL(theta), published, rtol=1e-9)


def test_the_values_are_the_same_bits_alone_in_a_batch_and_when_linearised():
    together = MODEL(THETA)
    np.testing.assert_array_equal(MODEL.linearize(THETA).values, together)
    np.testing.assert_array_equal(MODEL(THETA[3:4].tolist()), together[3:4])


@pytest.mark.parametrize("members", [1, 5])
def test_the_adjoint_is_the_transpose_of_the_tangent(members):
    rng, base = np.random.default_rng(1), MODEL.linearize(THETA[:members])
    direction, cotangent = rng.standard_normal((5, 64)), rng.standard_normal((5, 169))
    np.testing.assert_allclose(
        np.vecdot(base.tangent(direction), cotangent),
        np.vecdot(direction, base.adjoint(cotangent)),
        rtol=1e-12,
    )


def test_the_taylor_remainder_is_of_second_order():
    base = MODEL.linearize(THETA)
    direction = THETA * np.random.default_rng(1).standard_normal(THETA.shape)
    remainders = [
        np.linalg.norm(MODEL(THETA + h * direction) - base.values - h * base.tangent(direction))
        for h in (1e-3, 1e-4, 1e-5)
    ]
    np.testing.assert_allclose(np.diff(np.log10(remainders)), -2, atol=0.01)


@pytest.mark.parametrize("call", [MODEL, MODEL.linearize])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, 1e-320, 1e14])
def test_a_coefficient_that_has_no_answer_is_a_failed_solve(call, value):
    theta = THETA.copy()
    theta[2, 27] = value
    with pytest.raises(SolveFailed, match="theta"):
        call(theta)


def test_wrong_shapes_are_refused():
    with pytest.raises(InputError, match=r"\(member, 64\)"):
        MODEL(THETA[0])
    with pytest.raises(InputError, match=r"\(5, 64\)"):
        MODEL.linearize(THETA).tangent(THETA[:2])
    with pytest.raises(InputError, match=r"\(direction, 169\)"):
        MODEL.linearize(THETA[:1]).adjoint(THETA)
