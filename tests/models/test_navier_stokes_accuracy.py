"""The solver against answers that do not come from it."""

import json

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from shared_data import shared_file

from dawf.models import NavierStokes
from dawf.models.advection import Advection

TAU = 2 * np.pi


def grid(n, length=TAU):
    return np.meshgrid(*[np.arange(n) * length / n] * 2, indexing="ij")


def smooth_state(basis, seed, speed=1.5):
    state = np.random.default_rng(seed).standard_normal(basis.size) * basis.eigenvalues**-1.25
    return speed * state / np.linalg.norm(state)


def tendency(basis, state):
    out = np.empty((1, basis.size))
    Advection(kmax=basis.kmax, length=basis.length)(state[None], out)
    return out[0]


def plain_tendency(basis, state, mean_flow=(0, 0)):
    """−(u·∇)u in its textbook form, on a grid that is more than fine enough."""
    n = 4 * basis.kmax + 1
    u = basis.velocity(state, n) + np.reshape(mean_flow, (2, 1, 1))
    ik = 1j * TAU * np.fft.fftfreq(n, basis.length / n)
    du_dx, du_dy = (np.fft.ifft2(d * np.fft.fft2(u)).real for d in (ik[:, None], ik))
    return basis.project(-u[0] * du_dx - u[1] * du_dy)


def test_a_strongly_nonlinear_flow_matches_the_outside_reference():
    reference = json.loads(shared_file("data/navier-stokes-reference.json").read_text())
    length = reference["length"]
    x, y = grid(64, length)
    q = TAU / length
    u0 = np.zeros((2, 64, 64))
    for kx, ky, a, b in reference["psi"]:
        phase = q * (kx * x + ky * y)
        u0 += np.multiply.outer([q * ky, -q * kx], b * np.cos(phase) - a * np.sin(phase))
    times = sorted({row[0] for row in reference["velocity"]})

    model = NavierStokes(kmax=31, length=length, viscosity=reference["viscosity"], dt=1e-3)
    solved = model.solve(u0[None], times)[0, :, :, ::8, ::8]

    errors = [solved[times.index(t), :, i, j] - uv for t, i, j, *uv in reference["velocity"]]
    assert np.abs(errors).max() < 1e-4


@pytest.mark.parametrize("n", [5, 16, 33])
@pytest.mark.parametrize("drift", [(0, 0), (40.0, -7.0)])
def test_taylor_green_vortices_decay_exactly_as_they_drift(n, drift):
    length, viscosity, times = 3.0, 0.07, [0, 0.013, 0.5, 1.0]
    q = TAU / length
    x, y = grid(n, length)

    def exact(t):
        a, b = q * (x - drift[0] * t), q * (y - drift[1] * t)
        vortices = np.stack([np.sin(a) * np.cos(b), -np.cos(a) * np.sin(b)])
        return np.reshape(drift, (2, 1, 1)) + np.exp(-2 * viscosity * q**2 * t) * vortices

    model = NavierStokes(kmax=7, length=length, viscosity=viscosity, dt=0.02)
    solved = model.solve(exact(0)[None], times)[0]
    np.testing.assert_allclose(solved, [exact(t) for t in times], atol=1e-11, rtol=0)


@pytest.mark.parametrize("j", [1, 3])
def test_a_diagonal_shear_wave_decays_exactly(j):
    x, y = grid(12)
    u0 = np.stack([np.cos(j * (x - y)) / j**2] * 2)
    solved = NavierStokes(kmax=4, length=TAU, viscosity=0.5, dt=0.1).solve(u0[None], [0.7])
    np.testing.assert_allclose(solved[0, 0], np.exp(-0.7 * j**2) * u0, atol=1e-14, rtol=0)


@pytest.mark.parametrize("kmax", [1, 2, 5, 6, 10, 11, 15, 21, 26, 31, 42, 43, 53, 63, 85, 106, 171])
def test_the_nonlinear_term_is_the_textbook_one_and_conserves_energy_and_enstrophy(kmax):
    basis = NavierStokes(kmax=kmax, length=2.0, viscosity=0, dt=1).basis
    # A flat spectrum, in which any aliasing would be large.
    state = np.random.default_rng(kmax).standard_normal(basis.size)
    change = tendency(basis, state)

    assert np.abs(change - plain_tendency(basis, state)).max() < 1e-13 * np.linalg.norm(change)
    for gradient in (state, basis.eigenvalues * state):
        assert abs(gradient @ change) < 1e-14 * np.linalg.norm(gradient) * np.linalg.norm(change)


@pytest.mark.parametrize("drift", [(0, 0), (2.0, -1.0)])
@pytest.mark.parametrize("time", [0.4, 0.3137])
def test_halving_dt_divides_the_error_by_four_with_forcing_noise_and_drift(drift, time):
    settings = {"kmax": 4, "length": TAU, "viscosity": 0.05}
    basis = NavierStokes(**settings, dt=1).basis
    initial, forcing, slope = (smooth_state(basis, seed) for seed in range(3))

    def rate(t, state):
        viscous = settings["viscosity"] * basis.eigenvalues * state
        return plain_tendency(basis, state, drift) - viscous + forcing + slope

    def field(state):
        return basis.velocity(state, 9) + np.reshape(drift, (2, 1, 1))

    exact = solve_ivp(rate, (0, time), initial, method="DOP853", rtol=1e-11, atol=1e-12).y[:, -1]

    def error(steps):
        dt = 0.4 / steps
        wiener = np.outer(dt * np.arange(1, steps + 1), slope)[None]
        model = NavierStokes(**settings, dt=dt, forcing=forcing)
        solved = model.solve(field(initial)[None], [time], wiener=wiener)
        return np.linalg.norm(solved[0, 0] - field(exact))

    errors = np.array([error(steps) for steps in (40, 80, 160)])
    np.testing.assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.05)


@pytest.mark.parametrize("viscosity", [0, 1e-9, 0.1, 50])
def test_without_the_nonlinear_term_the_response_to_w_is_exact_at_any_time(viscosity):
    rng = np.random.default_rng(4)
    dt, times = 0.01, [0.1, 0.004, 0.05, 0.0777]
    forcing, initial = rng.standard_normal((2, 48))
    wiener = rng.standard_normal((10, 48))
    model = NavierStokes(
        kmax=3, length=2, viscosity=viscosity, dt=dt, forcing=forcing, nonlinear=False
    )
    rate = viscosity * model.basis.eigenvalues
    forces = forcing + np.diff(wiener, axis=0, prepend=0) / dt

    def duhamel(t):
        edges = np.minimum(dt * np.arange(11), t)[:, None]
        spans = np.diff(edges, axis=0)
        gains = -np.expm1(-rate * spans) / rate if viscosity else spans
        return np.exp(-rate * t) * initial + (np.exp(-rate * (t - edges[1:])) * gains * forces).sum(
            0
        )

    solved = model.evolve(initial, times, wiener=wiener[None])[0]
    np.testing.assert_allclose(solved, [duhamel(t) for t in times], atol=1e-13, rtol=1e-12)


def test_a_steady_force_on_a_grid_holds_the_kolmogorov_flow_steady():
    _, y = grid(16)
    flow = np.stack([np.sin(3 * y), 0 * y])
    model = NavierStokes(kmax=5, length=TAU, viscosity=0.2, dt=0.05, forcing=0.2 * 9 * flow)
    np.testing.assert_allclose(model.solve(flow[None], [2.0])[0, 0], flow, atol=1e-13)


def test_with_noise_the_mean_energy_obeys_its_bound_and_the_ito_balance():
    members, steps, dt, viscosity = 1000, 100, 0.005, 0.1
    model = NavierStokes(kmax=4, length=2, viscosity=viscosity, dt=dt)
    eigenvalues = model.basis.eigenvalues
    rates = np.pi**4 / eigenvalues**2
    noise = np.random.default_rng(5).standard_normal((members, steps, model.basis.size))
    initial = smooth_state(model.basis, 6, speed=0.5)
    times = dt * np.arange(steps + 1)
    path = model.evolve(initial, times, wiener=np.cumsum(np.sqrt(rates * dt) * noise, axis=1))
    energy = (path**2).sum(axis=-1)

    def standard_error(samples):
        return samples.std(axis=0, ddof=1) / np.sqrt(members)

    decay = 2 * viscosity * eigenvalues.min()
    level = rates.sum() / decay
    bound = level + np.exp(-decay * times) * (initial @ initial - level)
    assert (energy.mean(axis=0) <= bound + 4 * standard_error(energy))[1:].all()

    # The bound alone would pass with too little noise. The balance behind it is an equality.
    dissipated = 2 * viscosity * np.trapezoid(path**2 @ eigenvalues, times)
    injected = energy[:, -1] - energy[:, 0] + dissipated
    assert abs(injected.mean() - rates.sum() * times[-1]) < 4 * standard_error(injected)
