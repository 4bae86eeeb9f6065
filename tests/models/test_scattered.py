import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import legendre
from scipy import stats

import dawf
from dawf.models import FourierBasis, NavierStokes, ScatteredLikelihood, ScatteredVelocity

BASIS = FourierBasis(kmax=4, length=3.0)


def by_definition(coefficients, points):
    k = BASIS.wavenumbers
    phase = 2 * np.pi / BASIS.length * points @ k.T
    waves = np.where(BASIS.coords["sine"], np.sin(phase), np.cos(phase))
    return (np.sqrt(2) * waves * coefficients / np.hypot(*k.T)) @ np.stack([-k[:, 1], k[:, 0]], 1)


@st.composite
def observers(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    count = draw(st.sampled_from([1, 7, 3000]))
    times = draw(
        st.sampled_from([0.37, rng.choice([0.0, 0.21], count), rng.uniform(0.15, 0.5, count)])
    )
    points, radius = rng.uniform(-1, 4, (count, 2)), draw(st.sampled_from([0, 0.4]))
    return ScatteredVelocity(basis=BASIS, times=times, points=points, dt=0.1, radius=radius), rng


def test_values_and_means_over_discs_follow_the_definition_of_the_basis():
    rng = np.random.default_rng(0)
    points, state = rng.uniform(0, 3, (5, 2)), rng.standard_normal(BASIS.size)
    parts = {"basis": BASIS, "times": 1, "points": points, "dt": 0.1}
    np.testing.assert_allclose(
        ScatteredVelocity(**parts)(state[None]), by_definition(state, points)
    )
    (r, weights), angle = legendre.leggauss(20), np.arange(40) * np.pi / 20
    offsets = 0.5 * (r[:, None, None] + 1) / 2 * np.stack([np.cos(angle), np.sin(angle)], 1)
    values = by_definition(state, points[:, None, None] + offsets).mean(axis=2)
    np.testing.assert_allclose(
        ScatteredVelocity(**parts, radius=0.5)(state[None]), weights * (r + 1) / 2 @ values
    )


def test_between_steps_the_error_is_of_second_order():
    rng = np.random.default_rng(0)
    points, times, start = (
        rng.uniform(0, 3, (300, 2)),
        rng.random(300),
        rng.standard_normal(BASIS.size),
    )
    exact = by_definition(start * np.exp(-0.02 * np.outer(times, BASIS.eigenvalues)), points)
    errors = []
    for dt in (0.1, 0.05):
        observe = ScatteredVelocity(basis=BASIS, times=times, points=points, dt=dt)
        flow = NavierStokes(kmax=4, length=3, viscosity=0.02, dt=dt, nonlinear=False)
        errors.append(np.linalg.norm(observe(flow.evolve(start, observe.nodes))[0] - exact))
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.15)


@given(observers())
def test_the_adjoint_is_the_transpose(case):
    observe, rng = case
    path = rng.standard_normal((2, len(observe.nodes), BASIS.size))
    cotangent = rng.standard_normal((2, *observe.points.shape))
    assert np.vdot(observe(path), cotangent) == pytest.approx(
        np.vdot(path, observe.adjoint(cotangent))
    )


@given(observers())
def test_the_reduced_likelihood_is_the_sum_over_the_observations(case):
    observe, rng = case
    path, shape = rng.standard_normal((2, len(observe.nodes), BASIS.size)), observe.points.shape
    data = np.where(rng.random(shape) < 0.2, np.nan, rng.standard_normal(shape))
    sd = rng.uniform(0.5, 2, shape)
    value, gradient = ScatteredLikelihood(observe=observe, data=data, sd=sd).with_gradient(path)
    predicted = observe(path)
    np.testing.assert_allclose(
        value, np.nansum(stats.norm.logpdf(data, predicted, sd), (1, 2)), 1e-10
    )
    expected = observe.adjoint(np.nan_to_num((data - predicted) / sd**2))
    np.testing.assert_allclose(gradient, expected, atol=1e-10 * (1 + abs(expected).max()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [-1, 1]}, "negative"),
        ({"times": [1, 2, 3]}, "2 points, but times"),
        ({"points": [1, 2]}, r"\(observation, 2\)"),
        ({"radius": -1}, "radius must be one positive"),
    ],
)
def test_bad_observations_are_refused(changes, message):
    with pytest.raises(dawf.InputError, match=message):
        ScatteredVelocity(**{"basis": BASIS, "times": 1, "points": np.eye(2), "dt": 0.1} | changes)
