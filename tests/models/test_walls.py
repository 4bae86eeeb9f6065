import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import legendre

from dawf.models import GridVelocity, StokesBasis, WalledNavierStokes
from dawf.models.walls import WallAdvection

BASIS = StokesBasis(modes=60, length=3.0)
seeds = st.integers(0, 2**32 - 1)


def gauss_grid(points=64):
    x, weights = legendre.leggauss(points)
    return (x + 1) * BASIS.length / 2, np.outer(weights, weights) / 4


def advection(state):
    WallAdvection(BASIS)(state[None], out := np.empty((1, BASIS.size)))
    return out[0]


@pytest.mark.parametrize("modes", [4, 960])
def test_the_lowest_eigenvalues_are_the_published_ones(modes):
    published = [52.344691168, 92.124393972, 92.124393972, 128.2095843]
    np.testing.assert_allclose(StokesBasis(modes=modes, length=1).eigenvalues[:4], published, 1e-9)


def test_the_highest_modes_are_resolved_too():
    coarse, fine = (StokesBasis(modes=modes, length=1) for modes in (400, 960))
    np.testing.assert_allclose(coarse.eigenvalues, fine.eigenvalues[:400], rtol=1e-4)


def test_the_modes_are_orthonormal_and_vanish_on_the_walls():
    x, weights = gauss_grid()
    modes = BASIS.velocity_at(np.eye(BASIS.size), x, x)
    gram = np.tensordot(modes * weights, modes, [(1, 2, 3)] * 2)
    np.testing.assert_allclose(gram, np.eye(BASIS.size), atol=1e-11)
    for axes in ((x, [0, BASIS.length]), ([0, BASIS.length], x)):
        assert abs(BASIS.velocity_at(np.eye(BASIS.size), *axes)).max() < 1e-11
    enstrophy = (BASIS.vorticity(np.eye(BASIS.size)[:4], 400) ** 2).mean(axis=(1, 2))
    np.testing.assert_allclose(enstrophy, BASIS.eigenvalues[:4], rtol=1e-3)


@given(seeds)
def test_the_nonlinear_term_conserves_energy(seed):
    state = np.random.default_rng(seed).standard_normal(BASIS.size)
    term = advection(state)
    assert abs(term @ state) < 1e-13 * np.linalg.norm(term) * np.linalg.norm(state)


def test_the_nonlinear_term_is_advection_by_finite_differences():
    (x, weights), h = gauss_grid(), 1e-5
    state = np.random.default_rng(0).standard_normal(BASIS.size)
    u = BASIS.velocity_at(state, x, x)
    along_x = (BASIS.velocity_at(state, x + h, x) - BASIS.velocity_at(state, x - h, x)) / (2 * h)
    along_y = (BASIS.velocity_at(state, x, x + h) - BASIS.velocity_at(state, x, x - h)) / (2 * h)
    assert abs(along_x[0] + along_y[1]).max() < 1e-5
    modes = BASIS.velocity_at(np.eye(BASIS.size), x, x)
    expected = -np.tensordot(modes, (u[0] * along_x + u[1] * along_y) * weights, 3)
    np.testing.assert_allclose(advection(state), expected, atol=1e-6 * abs(expected).max())


def test_the_derivatives_are_exact():
    flow, rng = (
        WalledNavierStokes(modes=60, length=3, viscosity=0.05, dt=0.01),
        np.random.default_rng(1),
    )
    observe, times = GridVelocity(basis=flow.basis, n=12), [0.025, 0.05]
    (start, change), (path, shift) = (
        rng.normal(0, 0.2, (2, 3, 60)),
        rng.normal(0, 0.1, (2, 3, 5, 60)),
    )
    base = flow.linearize(start, times, wiener=path)
    ahead, behind = (
        flow.evolve(start + h * change, times, wiener=path + h * shift) for h in (1e-5, -1e-5)
    )
    moved = base.tangent(change, shift)
    np.testing.assert_allclose(moved, (ahead - behind) / 2e-5, atol=1e-8)
    cotangent = rng.standard_normal((3, 2, 2, 12, 12))
    for_start, for_path = base.adjoint(observe.adjoint(cotangent))
    assert np.vdot(observe(moved), cotangent) == pytest.approx(
        np.vdot(for_start, change) + np.vdot(for_path, shift), rel=1e-11
    )
