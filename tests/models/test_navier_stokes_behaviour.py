"""What the solver promises besides accuracy: repeatable bits, warnings and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dawf.core.errors import DawfWarning, InputError, SolveFailed
from dawf.models import GridVelocity, NavierStokes, fftw

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
SETTINGS = {"kmax": 15, "length": 2.0, "viscosity": 0.1, "dt": 0.01}
MODEL = NavierStokes(**SETTINGS)
TIMES = 0.01 * np.arange(1, 11)
X, Y = np.pi * np.mgrid[:40, :40] / 20
SHEAR = np.stack([np.sin(Y), 0 * Y])


def draw(*shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal((*shape, MODEL.basis.size))
    return noise / MODEL.basis.eigenvalues


@quick
@given(extra=st.lists(st.floats(0, 0.1), min_size=1, max_size=4))
def test_extra_output_times_in_any_order_change_no_other_output(extra):
    initial, wiener, times = draw(2), draw(2, 10), [0.03, 0.0555]
    more = MODEL.evolve(initial, extra + times, wiener=wiener)
    np.testing.assert_array_equal(more[:, -2:], MODEL.evolve(initial, times, wiener=wiener))


@quick
@given(members=st.integers(1, 20))
def test_each_member_evolves_as_it_would_alone(members):
    initial, wiener = draw(members), draw(members, 10, seed=1)
    together = MODEL.evolve(initial, TIMES, wiener=wiener)
    for member in range(members):
        alone = MODEL.evolve(initial[member], TIMES, wiener=wiener[member, None])
        np.testing.assert_allclose(together[member], alone[0], atol=1e-14, rtol=0)


def test_one_state_or_one_path_serves_every_member():
    def run(initial, wiener):
        return MODEL.solve(MODEL.basis.velocity(initial, 31) + 0.5, TIMES, wiener=wiener)

    state, path, states, paths = draw(1), draw(1, 10), draw(11), draw(11, 10)
    np.testing.assert_allclose(run(state, paths), run(state.repeat(11, 0), paths), atol=1e-13)
    np.testing.assert_allclose(run(states, path), run(states, path.repeat(11, 0)), atol=1e-13)


def test_each_member_keeps_its_own_mean_flow():
    drifts = np.random.default_rng(2).standard_normal((11, 2, 1, 1))
    final = MODEL.solve(SHEAR + drifts, [0.1])[:, 0]
    wave = np.exp(-0.01 * np.pi**2) * np.sin(Y - 0.1 * np.pi * drifts[:, 1])
    np.testing.assert_allclose(final, drifts + np.stack([wave, 0 * wave], axis=1), atol=1e-13)


def test_a_time_that_is_a_step_but_for_rounding_needs_no_further_noise():
    assert 0.07 / 0.01 > 7
    assert MODEL.evolve(draw(), [0.07], wiener=draw(1, 7)).shape == (1, 1, 960)


def test_the_input_is_untouched_and_may_be_strided_read_only_or_a_list():
    initial, wiener = draw(2), draw(2, 10)
    expected = MODEL.evolve(initial, TIMES, wiener=wiener)
    np.testing.assert_array_equal(initial, draw(2))
    np.testing.assert_array_equal(wiener, draw(2, 10))
    wiener.flags.writeable = False
    again = MODEL.evolve(np.asfortranarray(initial), TIMES.tolist(), wiener=wiener)
    np.testing.assert_array_equal(again, expected)


def test_rest_stays_rest_and_no_members_give_no_output():
    assert not MODEL.solve(np.zeros((1, 2, 8, 8)), [0, 0.05]).any()
    assert MODEL.solve(np.zeros((0, 2, 8, 8)), TIMES).shape == (0, 10, 2, 8, 8)


def test_pickled_copies_and_threads_give_the_same_bits():
    observe = GridVelocity(basis=MODEL.basis, n=32)

    def predict(seed, model=MODEL, observe=observe):
        return observe(model.evolve(draw(3, seed=seed), TIMES))

    expected = [predict(seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(predict, range(24))), expected)
    np.testing.assert_array_equal(
        predict(0, *pickle.loads(pickle.dumps((MODEL, observe)))), expected[0]
    )


def test_scipys_transforms_give_the_same_flow_as_fftws(monkeypatch):
    expected = MODEL.evolve(draw(), TIMES)
    monkeypatch.setattr(fftw, "pyfftw", None)
    with ThreadPoolExecutor(1) as fresh:  # a new thread makes new plans
        found = fresh.submit(MODEL.evolve, draw(), TIMES).result()
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_plans_ignore_the_wisdom_of_other_code_and_leave_it_in_place():
    pyfftw = pytest.importorskip("pyfftw")
    source, target = fftw.work_array(1, 4, 240), fftw.work_array(1, 4, 240)

    def transform():
        run = fftw.plan(source, target, axis=2, direction="FORWARD")
        source[:] = draw().reshape(source.shape)
        run()
        return target.copy()

    expected = transform()
    pyfftw.FFTW(source, target, (2,), flags=("FFTW_MEASURE",))
    np.testing.assert_array_equal(transform(), expected)
    pyfftw.FFTW(source, target, (2,), flags=("FFTW_MEASURE", "FFTW_WISDOM_ONLY"))


@pytest.mark.parametrize(("speed", "steps"), [(1e3, 1), (1e2, 200), (1e100, 1), (1e200, 1)])
def test_a_blow_up_names_dt_even_before_it_overflows_and_spoils_no_later_solve(speed, steps):
    expected = MODEL.evolve(draw(), TIMES)
    with pytest.raises(SolveFailed, match=r"dt=0\.01"):
        MODEL.evolve(speed * draw(), [steps * 0.01])
    np.testing.assert_array_equal(MODEL.evolve(draw(), TIMES), expected)


@pytest.mark.parametrize(
    ("kmax", "lost", "message"),
    [
        (15, np.stack([np.sin(2 * X), 0 * X]), "compressible part, 71%"),
        (15, np.stack([np.sin(16 * Y), 0 * Y]), "beyond kmax=15"),
        (21, np.stack([np.cos(20 * Y), 0 * Y]), "grid of 40 points cannot resolve"),
    ],
)
def test_what_the_basis_cannot_hold_is_dropped_with_a_warning(kmax, lost, message):
    model = NavierStokes(**SETTINGS | {"kmax": kmax})
    with pytest.warns(DawfWarning, match=message) as caught:
        start = model.solve((SHEAR + lost)[None], [0])
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(start[0, 0], SHEAR, atol=1e-13)


@pytest.mark.filterwarnings("error")
def test_single_precision_rounding_raises_no_warning():
    MODEL.solve(MODEL.basis.velocity(draw(1), 64).astype(np.float32), [0.01])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"kmax": 0}, "kmax must be a whole number from 1 to 1,024"),
        ({"kmax": 10**9}, "kmax must be a whole number from 1 to 1,024"),
        ({"kmax": 7.5}, "kmax"),
        ({"length": 0}, "length"),
        ({"viscosity": -1}, "viscosity"),
        ({"dt": np.nan}, "dt"),
        ({"nonlinear": "false"}, "nonlinear"),
        ({"forcing": np.zeros(959)}, "960 coefficients or a field"),
        ({"forcing": SHEAR + 1}, r"forcing has the mean \(1, 1\)"),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, message):
    with pytest.raises(InputError, match=message):
        NavierStokes(**SETTINGS | setting)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.evolve(np.zeros(100), TIMES), "960 coefficients"),
        (lambda: MODEL.evolve(draw(2, 2), TIMES), r"\(member, size\)"),
        (lambda: MODEL.evolve(draw() * np.nan, TIMES), "coefficients must be finite"),
        (lambda: MODEL.evolve(draw() * 1j, TIMES), "real numbers"),
        (lambda: MODEL.evolve(draw(), []), "one or more times"),
        (lambda: MODEL.evolve(draw(), [-0.1]), "negative"),
        (lambda: MODEL.evolve(draw(), [np.inf]), "times must be finite"),
        (lambda: MODEL.evolve(draw(), [1e9]), "10,000,000 steps"),
        (lambda: MODEL.evolve(draw(), TIMES, wiener=draw(10)), r"\(member, step, size\)"),
        (lambda: MODEL.evolve(draw(), [0.091], wiener=draw(1, 9)), "has 9 steps.*takes 10"),
        (lambda: MODEL.evolve(draw(2), TIMES, wiener=draw(3, 10)), "2 initial states, but 3"),
        (lambda: MODEL.evolve(draw(), TIMES, wiener=draw(1, 10) * np.inf), "wiener must be finite"),
        (lambda: MODEL.solve(SHEAR, TIMES), r"u0\[None\]"),
        (lambda: MODEL.solve(np.zeros((1, 2, 8, 9)), TIMES), "square grid"),
    ],
)
def test_bad_input_to_a_solve_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
