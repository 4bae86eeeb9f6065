"""The basis and the observations, against the formulas that define them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dawf.core.errors import InputError
from dawf.models import FourierBasis, GridVelocity, LowModes

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)
BASIS = FourierBasis(kmax=15, length=2)


def summed_by_hand(basis, coefficients, n):
    """The velocity and the vorticity, one mode at a time."""
    points = np.mgrid[:n, :n] / n
    velocity, vorticity = np.zeros((2, n, n)), np.zeros((n, n))
    for k1, k2, sine, c in zip(*basis.coords.values(), coefficients, strict=True):
        phase = 2 * np.pi * (k1 * points[0] + k2 * points[1])
        wave, slope = (np.sin(phase), np.cos(phase)) if sine else (np.cos(phase), -np.sin(phase))
        k = np.hypot(k1, k2)
        velocity += c * np.sqrt(2) * np.multiply.outer([-k2 / k, k1 / k], wave)
        vorticity += c * np.sqrt(2) * (2 * np.pi * k / basis.length) * slope
    return velocity, vorticity


@quick
@given(kmax=st.integers(1, 6), n=st.integers(1, 20), length=st.floats(0.1, 10))
def test_fields_are_exact_on_any_grid_however_coarse(kmax, n, length):
    basis = FourierBasis(kmax=kmax, length=length)
    coefficients = np.random.default_rng(n).standard_normal(basis.size)
    velocity, vorticity = summed_by_hand(basis, coefficients, n)
    np.testing.assert_allclose(basis.velocity(coefficients, n), velocity, atol=1e-11)
    np.testing.assert_allclose(basis.vorticity(coefficients, n), vorticity, atol=1e-9)


@quick
@given(
    kmax=st.integers(1, 9), spare=st.integers(0, 50), shape=st.lists(st.integers(0, 5), max_size=2)
)
def test_projection_undoes_synthesis_and_the_norm_is_a_mean_square(kmax, spare, shape):
    basis = FourierBasis(kmax=kmax, length=3)
    coefficients = np.random.default_rng(spare).standard_normal((*shape, basis.size))
    velocity = basis.velocity(coefficients, 2 * kmax + 1 + spare)
    np.testing.assert_allclose(basis.project(velocity), coefficients, atol=1e-13)
    mean_square = (velocity**2).sum(axis=-3).mean(axis=(-2, -1))
    np.testing.assert_allclose(mean_square, (coefficients**2).sum(axis=-1))


def test_a_coarse_grid_projects_to_its_own_modes_and_to_no_alias_of_them():
    resolved = np.abs(BASIS.wavenumbers).max(axis=1) < 4
    coefficients = resolved * np.random.default_rng(0).standard_normal(BASIS.size)
    np.testing.assert_allclose(
        BASIS.project(BASIS.velocity(coefficients, 8)), coefficients, atol=1e-14
    )


def test_each_mode_is_found_by_its_wavenumber():
    assert BASIS.size == 960
    for k2 in (1, 4, 8):
        for sine, kind in enumerate(("cos", "sin")):
            place = BASIS.index((0, k2), kind)
            assert [labels[place] for labels in BASIS.coords.values()] == [0, k2, sine]
            assert BASIS.eigenvalues[place] == pytest.approx(np.pi**2 * k2**2)


def test_the_observations_keep_the_leading_axes():
    coefficients = np.random.default_rng(1).standard_normal((3, 10, BASIS.size))
    on_grid = GridVelocity(basis=BASIS, n=32)(coefficients)
    assert on_grid.shape == (3, 10, 2, 32, 32)
    expected, _ = summed_by_hand(BASIS, coefficients[2, 7], 32)
    np.testing.assert_allclose(on_grid[2, 7], expected, atol=1e-11)

    low = LowModes(basis=BASIS, below=4)
    assert len(low.indices) == 44  # The lattice points inside a circle of radius 4, but its centre.
    assert BASIS.index((0, 4), "cos") not in low.indices
    np.testing.assert_array_equal(low(coefficients), coefficients[..., low.indices])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BASIS.index((0, -1), "cos"), r"no wavenumber \(0, -1\)"),
        (lambda: BASIS.index((16, 0), "cos"), "kmax=15"),
        (lambda: BASIS.index(1, "cos"), "no wavenumber 1"),
        (lambda: BASIS.index((0, 1), "sine"), "Did you mean 'sin'"),
        (lambda: BASIS.velocity(np.zeros(959), 32), "960 coefficients"),
        (lambda: BASIS.vorticity(np.zeros(960), 10**6), "from 1 to 4,096"),
        (lambda: BASIS.project(np.zeros((32, 32, 2))), r"\(\.\.\., 2, n, n\)"),
        (lambda: GridVelocity(basis=BASIS, n=0), "grid size n"),
        (lambda: LowModes(basis=BASIS, below=1), "below must be over 1"),
        (lambda: LowModes(basis=BASIS, below=17), "at most 16"),
    ],
)
def test_bad_input_to_the_basis_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
