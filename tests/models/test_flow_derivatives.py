"""The tangent and the adjoint of the Navier–Stokes solver, and of its observations."""

import pickle
import tracemalloc

import numpy as np
import pytest

from dawf.core.errors import InputError, SolveFailed
from dawf.models import FourierBasis, GridVelocity, LowModes, NavierStokes

TIMES = [0.05, 0.0, 0.013, 0.017, 0.03, 0.03, 0.0555]


def flow_of(kmax=5, **settings):
    forcing = np.linspace(-1, 1, 4 * kmax * (kmax + 1)) / kmax
    return NavierStokes(kmax=kmax, length=2, viscosity=0.02, dt=0.01, forcing=forcing, **settings)


def draw(flow, members, seed, steps=7):
    """Initial states and paths of W."""
    noise = np.random.default_rng(seed).standard_normal((members, 1 + steps, flow.basis.size))
    smooth = 3 * noise / flow.basis.eigenvalues
    return smooth[:, 0], smooth[:, 1:]


def cotangent_like(output):
    return np.random.default_rng(9).standard_normal(output.shape)


def assert_transposes(output, cotangent, directions, gradients):
    paired = sum(np.vdot(*pair) for pair in zip(directions, gradients, strict=True))
    scale = np.linalg.norm(output) * np.linalg.norm(cotangent) / np.sqrt(output.size)
    assert abs(np.vdot(output, cotangent) - paired) < 1e-12 * scale


@pytest.mark.parametrize("memory", [1, 1e9])
@pytest.mark.parametrize(("kmax", "members"), [(5, 1), (15, 11), (21, 2)])
def test_the_path_has_the_bits_of_evolve(kmax, members, memory):
    flow = flow_of(kmax)
    initial, wiener = draw(flow, members, 0)
    path = flow.linearize(initial, TIMES, wiener=wiener, memory=memory).path
    np.testing.assert_array_equal(path, flow.evolve(initial, TIMES, wiener=wiener))


# These values of kmax cover each way of cutting the grid into subgrids, and padded rows.
@pytest.mark.parametrize("flow", [*map(flow_of, (1, 5, 15, 21, 26)), flow_of(nonlinear=False)])
@pytest.mark.parametrize(("members", "count"), [(1, 1), (1, 19), (19, 19)])
def test_the_adjoint_is_the_transpose_of_the_tangent(flow, members, count):
    initial, wiener = draw(flow, members, 0)
    base, directions = flow.linearize(initial, TIMES, wiener=wiener), draw(flow, count, 1)
    change = base.tangent(*directions)
    cotangent = cotangent_like(change)
    assert_transposes(change, cotangent, directions, base.adjoint(cotangent))


@pytest.mark.parametrize("times", [[0.0], [0.004], [0.02]])
def test_without_a_path_there_is_no_gradient_for_it(times):
    flow = flow_of()
    base, direction = flow.linearize(draw(flow, 2, 0)[0], times), draw(flow, 2, 1)[0]
    cotangent = cotangent_like(base.path)
    for_initial, for_wiener = base.adjoint(cotangent)
    assert for_wiener is None
    assert_transposes(base.tangent(direction), cotangent, [direction], [for_initial])


@pytest.mark.parametrize("kmax", [5, 15])
def test_the_taylor_remainder_is_of_second_order(kmax):
    flow = flow_of(kmax)
    (initial, wiener), (d_initial, d_wiener) = draw(flow, 2, 0), draw(flow, 2, 1)
    base = flow.linearize(initial, TIMES, wiener=wiener)
    change = base.tangent(d_initial) + base.tangent(wiener=d_wiener)

    def remainder(h):
        moved = flow.evolve(initial + h * d_initial, TIMES, wiener=wiener + h * d_wiener)
        return np.linalg.norm(moved - base.path - h * change)

    remainders = [remainder(h) for h in (1e-2, 1e-3, 1e-4, 1e-5)]
    np.testing.assert_allclose(np.diff(np.log10(remainders)), -2, atol=0.01)


def test_a_shared_state_or_direction_serves_every_member():
    flow = flow_of()
    initial, wiener = draw(flow, 19, 0)
    shared = flow.linearize(initial[0], TIMES, wiener=wiener)
    repeated = flow.linearize(initial[[0] * 19], TIMES, wiener=wiener)
    np.testing.assert_array_equal(shared.tangent(initial[1]), repeated.tangent(initial[[1] * 19]))
    np.testing.assert_equal(shared.adjoint(shared.path), repeated.adjoint(shared.path))


@pytest.mark.parametrize("memory", [1, 50_000])
@pytest.mark.parametrize(("members", "count"), [(1, 19), (2, 2)])
def test_recomputed_fields_give_the_bits_of_kept_ones(memory, members, count):
    flow, times = flow_of(), [*TIMES, 0.2, 0.295]
    (initial, wiener), directions = draw(flow, members, 0, 30), draw(flow, count, 1, 30)
    wiener = np.ascontiguousarray(wiener)
    kept = flow.linearize(initial, times, wiener=wiener)
    recomputed = flow.linearize(initial, times, wiener=wiener, memory=memory)
    # The caller is free to reuse its arrays.
    initial[:] = wiener[:] = recomputed.path[:] = 0
    change = kept.tangent(*directions)
    for base in (recomputed, recomputed, pickle.loads(pickle.dumps(recomputed))):
        np.testing.assert_array_equal(base.tangent(*directions), change)
        np.testing.assert_equal(base.adjoint(change), kept.adjoint(change))


def test_a_long_window_stays_near_its_memory_budget():
    flow, budget = flow_of(10), 2**20
    initial = draw(flow, 1, 0)[0] / 10

    def peak(time, memory):
        tracemalloc.start()
        base = flow.linearize(initial, [time], memory=memory)
        base.adjoint(base.path)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(0.02, 1)  # Compiles and plans.
    assert peak(5, budget) < 2 * budget < peak(5, 1e9) / 5


def test_a_blow_up_is_a_failed_solve():
    flow = flow_of()
    with pytest.raises(SolveFailed, match="Lower dt"):
        flow.linearize(1e4 * draw(flow, 1, 0)[0], TIMES)


def test_directions_that_do_not_fit_are_refused():
    flow = flow_of()
    initial, wiener = draw(flow, 3, 0)
    base = flow.linearize(initial, TIMES, wiener=wiener)
    for call, message in [
        (base.tangent, "needs a direction"),
        (lambda: base.tangent(initial[:2]), "3 members, but there are 2"),
        (lambda: base.tangent(wiener=wiener[:, :2]), "has 2 steps"),
        (lambda: base.adjoint(base.path[:2]), r"shape \(3, 7, 120\)"),
        (lambda: base.adjoint(base.path[:, :2]), r"shape \(3, 7, 120\)"),
        (lambda: base.adjoint(base.path * np.nan), "finite"),
        (lambda: flow.linearize(initial, TIMES, memory=-1), "memory"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


BASIS = FourierBasis(kmax=7, length=3)
GRIDS = [GridVelocity(basis=BASIS, n=n) for n in (1, 4, 9, 14, 15, 32, 64)]


@pytest.mark.parametrize("observe", [*GRIDS, LowModes(basis=BASIS, below=4)])
def test_an_observations_adjoint_is_its_transpose_even_where_the_grid_aliases(observe):
    coefficients = np.random.default_rng(0).standard_normal((4, 5, BASIS.size))
    observed = observe(coefficients)
    cotangent = cotangent_like(observed)
    for _ in range(2):
        assert_transposes(observed, cotangent, [coefficients], [observe.adjoint(cotangent)])
    with pytest.raises(InputError, match="must end in"):
        observe.adjoint(cotangent[..., 1:])
