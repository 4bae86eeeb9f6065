import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filter_cases import LinearSystem, stay
from helpers import SIGMAS, short_run
from scipy import stats

import dawf
from dawf.models import Lorenz96

SYSTEM = LinearSystem()


def ocean(members=12):
    values = np.random.default_rng(0).standard_normal((2, members, 3, 4))
    values[:, :, 0, :2] = np.nan
    dims = ("member", "y", "x")
    variables = {
        "heat": (dims, values[0]),
        "salt": (dims, values[1]),
        "depth": ("x", [1.0, 2, 3, 4]),
    }
    return xr.Dataset(variables, {"x": [0.0, 1, 2, 3], "y": [10.0, 11, 12]})


@pytest.mark.parametrize("wrap", [lambda f: f, dawf.batched])
def test_a_dataset_with_land_is_filtered_as_its_flat_sea_cells_are(wrap, tmp_path):
    def advance(state, start, stop):
        return state.assign(heat=(state["heat"] + 0.1 * state["salt"] * state["depth"]).T)

    initial, noise, data = ocean(), dawf.Gaussian(sd=0.5), [[1.0], [2.0], [2.5]]
    observe = wrap(lambda state: state["heat"].sel(x=[2], y=11))
    problem = dawf.FilteringProblem(
        initial=initial, advance=wrap(advance), observe=observe, data=data, noise=noise
    )
    result = short_run(problem, dawf.ETKF(keep="covariance", lag=1), store=tmp_path / "run.zarr")

    flat = np.nan_to_num(
        np.hstack([initial[name].values.reshape(12, -1) for name in ("heat", "salt")])
    )
    matrix = np.eye(24) + np.diag(0.1 * np.tile([1, 2, 3, 4], 3), 12)
    plain = dawf.FilteringProblem(
        initial=flat, advance=matrix, observe=np.eye(24)[[6]], data=data, noise=noise
    )
    expected = short_run(plain, dawf.ETKF())["analysis"]["mean"].values.reshape(3, 2, 3, 4)
    expected[:, :, 0, :2] = np.nan
    mean = result["analysis"]["mean"]
    assert mean["heat"].dims == ("time", "y", "x")
    assert mean["salt"]["y"].values.tolist() == [10, 11, 12]
    np.testing.assert_allclose(np.stack([mean["heat"], mean["salt"]], axis=1), expected)


@pytest.mark.parametrize(
    "initial", [ocean(), ocean()["heat"], {"a": np.eye(12, 2), "b": np.arange(12)}]
)
def test_a_run_carries_on_from_the_ensemble_that_another_store_kept(initial, tmp_path):
    def observe(state):
        return np.nansum(state if isinstance(state, np.ndarray) else state[min(state)])

    def run(initial, times, **options):
        problem = dawf.FilteringProblem(
            initial=initial,
            advance=stay,
            observe=observe,
            noise=dawf.Gaussian(sd=3),
            data=np.sin(times),
            times=times,
        )
        return short_run(problem, dawf.ETKF(keep="ensemble"), **options)

    run(initial, [1, 2], store=tmp_path / "first.zarr")
    second = run(dawf.open(tmp_path / "first.zarr"), [3, 4])["ensemble"].to_dataset()
    xr.testing.assert_allclose(second, run(initial, [1, 2, 3, 4])["ensemble"].to_dataset())


def test_a_parameter_that_the_model_leaves_alone_is_estimated_with_the_state():
    model = Lorenz96()
    start = model(8 + np.eye(1, 20)[0], 0, 10)
    problem = dawf.twin(
        initial=dawf.Independent(
            {"x": dawf.Gaussian(mean=start, sd=0.5), "F": stats.lognorm(0.3, scale=6)}
        ),
        advance=dawf.batched(lambda state, t0, t1: {"x": model(state["x"], t0, t1, state["F"])}),
        observe=dawf.batched(lambda state: state["x"]),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, 301),
        truth={"x": start, "F": 8.0},
    )
    result = dawf.run(problem, dawf.ETKF(members=40, inflation=1.02))
    mean, variance = (float(result["analysis"][name]["F"][-1]) for name in ("mean", "variance"))
    assert variance < 0.15**2
    assert abs(mean - 8) < SIGMAS * np.sqrt(variance)
    assert result["scores"]["rmse"].sel(variable="F")[-1] == pytest.approx(abs(mean - 8))


@pytest.mark.parametrize(
    "method", [dawf.EnKF(members=30), dawf.ETKF(members=500, rotate=True, inflation=1.3)]
)
def test_positive_and_bounded_variables_stay_so(method):
    def advance(state, start, stop):
        assert state["rain"].min() > 0
        assert 0 < state["share"] < 1
        return state

    problem = dawf.FilteringProblem(
        initial=dawf.Independent(
            {"rain": dawf.Positive(log=dawf.Gaussian(sd=[1, 1])), "share": stats.beta(2, 2)}
        ),
        advance=advance,
        observe=np.eye(3),
        data=np.tile([-0.3, 0.1, 1.2], (5, 1)),
        noise=dawf.Gaussian(sd=0.5),
        model_noise=dawf.Independent(
            {"rain": dawf.Gaussian(sd=0.3), "share": dawf.Gaussian(sd=0.2)}
        ),
    )
    result = short_run(problem, method)
    assert "failures" not in result
    assert result["analysis"]["mean"]["share"][-1] > 0.75


def test_a_members_first_draw_does_not_depend_on_the_size_of_the_ensemble():
    problem = SYSTEM.problem(data=np.full((1, 2), np.nan), times=[0])
    few, many = (
        short_run(problem, dawf.EnKF(members=n, keep="ensemble"))["ensemble"]["u"]
        for n in (5, 200_000)
    )
    np.testing.assert_array_equal(few, many[:5])
    assert np.unique(many[:, 0]).size == 200_000


def test_a_longer_twin_begins_with_the_shorter_one():
    short, long = (dawf.twin(**SYSTEM.parts(), times=count) for count in (3, 7))
    np.testing.assert_array_equal(short.data, long.data[:3])


def test_a_twin_fills_a_table_of_moving_sensors_that_the_letkf_can_use():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": 0.05 * rng.integers(1, 100, 2000), "x": rng.uniform(0, 40, 2000)})
    problem = dawf.twin(
        initial=dawf.Gaussian(mean=Lorenz96()(8 + np.eye(1, 40)[0], 0, 10), sd=1),
        advance=Lorenz96(),
        observe=lambda state, rows: np.interp(rows["x"], np.arange(40), state, period=40),
        noise=dawf.Gaussian(sd=0.5),
        rows=rows,
        dims={"u": ["x"]},
    )
    localization = dawf.Localization(half_width=5, period=40)
    result = dawf.run(problem, dawf.ETKF(members=12, inflation=1.05, localization=localization))
    assert result["scores"]["rmse"][50:].mean() < 0.5  # better than an observation


def failing(action, which=(3,)):
    """Advances as the system does, but for some members at the second step."""
    count = itertools.count()

    def advance(x, start, stop):
        return action(x) if stop == 2 and next(count) in which else SYSTEM.matrix @ x

    return SYSTEM.problem(advance=advance)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: x * [1, np.nan, 1], "NaN or infinite"),
        (lambda x: x + 1e8 * np.eye(3)[1], "a value is 1e"),
        (lambda x: x * 1e200, "a value is"),
    ],
)
@pytest.mark.parametrize("members", [20, 300])
def test_a_failed_member_is_replaced_counted_and_recorded(action, message, members):
    method = dawf.ETKF(members=members, keep="members", lag=1)
    with pytest.warns(dawf.DawfWarning, match=f"1 members failed.*{message}"):
        result = dawf.run(failing(action), method)
    kept = result["members"]["u"].values
    assert result["innovation"]["failed_members"].values.tolist() == [0, 1, 0, 0, 0, 0]
    assert result["failures"]["member"].values.tolist() == [3]
    np.testing.assert_array_equal(result["failed_inputs"]["u"][0], kept[0, 3])
    assert np.abs(kept).max() < 10
    assert np.unique(kept[1, :, 0]).size == members


def test_replacing_a_fifth_of_the_members_keeps_the_mean_and_the_variance():
    count = 400_000
    advance = dawf.batched(
        lambda x, t0, t1, rng: np.where(rng.random((len(x), 1)) < 0.2, np.nan, x), size=4096
    )
    problem = dawf.FilteringProblem(
        initial=dawf.Gaussian(mean=[3, 3], sd=2),
        advance=advance,
        data=[[np.nan] * 2],
        noise=dawf.Gaussian(sd=1),
    )
    result = short_run(problem, dawf.EnKF(members=count))["analysis"]
    assert np.abs(result["mean"] - 3).max() < SIGMAS * 2 * np.sqrt(1.3 / count)
    assert np.abs(result["variance"] - 4).max() < SIGMAS * 4 * np.sqrt(2 * 1.3 / count)


def test_too_many_failures_stop_the_run_at_its_last_commit(tmp_path):
    store = tmp_path / "run.zarr"
    with pytest.raises(
        dawf.ModelError, match=r"(?s)8 of 20 members failed at step 2.*ZeroDivisionError"
    ):
        short_run(failing(lambda x: 1 / 0, range(8)), dawf.ETKF(members=20), store=store)
    assert dawf.open(store)["analysis"].sizes["time"] == 1
    result = short_run(
        failing(lambda x: 1 / 0, range(8)), dawf.ETKF(members=20, max_failed=0.5), store=store
    )
    assert np.isfinite(result["analysis"]["mean"]).all()


@pytest.mark.parametrize("kind", [dawf.ETKF, dawf.Kalman])
def test_a_wild_observation_is_flagged_and_dropped_only_on_request(kind):
    wild, gap = SYSTEM.data.copy(), SYSTEM.data.copy()
    wild[5, 1], gap[5, 1] = 60, np.nan
    with pytest.warns(dawf.DawfWarning, match="used all the same"):
        used = dawf.run(SYSTEM.problem(data=wild), kind())
    with pytest.warns(dawf.DawfWarning, match="were dropped"):
        dropped = dawf.run(SYSTEM.problem(data=wild), kind(drop_outliers=True))
    clean = dawf.run(SYSTEM.problem(data=gap), kind())["analysis"]["mean"]
    assert np.argwhere(used["observations"]["outlier"].values).tolist() == [[5, 1]]
    np.testing.assert_allclose(dropped["analysis"]["mean"], clean)
    assert np.abs(used["analysis"]["mean"] - clean).max() > 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"members": 1}, "`members` cannot be 1"),
        ({"initial": np.ones((1, 3))}, "needs at least 2"),
        ({"initial": np.ones((5, 3)), "members": 6}, "has 5 member"),
        ({"initial": [[1, 2, np.nan], [1, 2, 3]]}, "cell 2 of member 1"),
        ({"times": [1, 2, 4, 3, 5, 6]}, "must increase, but 3 follows 4"),
        ({"times": [1, 2]}, "2 `times`, but 6 rows"),
        ({"start": 5, "times": range(6)}, "before `start`"),
        ({"data": np.full((6, 2), np.inf)}, r"infinite at index \[0, 0\]"),
        ({"observe": np.eye(2)}, r"must have shape \(2, 3\)"),
        ({"observe": lambda x: x}, r"`observe` has shape \(3,\), but must have shape \(2,\)"),
        ({"advance": lambda x, t0, t1: x[:2]}, r"`advance` has shape \(2,\)"),
        ({"model_noise": dawf.Gaussian(sd=[1, 1])}, "has 2 values, but the state has 3"),
        ({"model_noise": 0.1}, "must be a dawf.Gaussian"),
        ({"truth": np.zeros((5, 3))}, "`truth` has shape"),
        ({"bounds": {"u": (0, None)}}, "outside the `bounds`"),
        ({"bounds": {"v": (0, 1)}}, "Unknown variable"),
        (
            {"data": pd.DataFrame({"time": [1], "Value": [1]}), "noise": dawf.Gaussian(sd=1)},
            "column",
        ),
        ({"modelnoise": None}, "Did you mean 'model_noise'"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    changes = dict(changes)
    with pytest.raises(dawf.InputError, match=message):
        dawf.run(
            method=dawf.ETKF(members=changes.pop("members", None)),
            problem=SYSTEM.problem(**changes),
        )


def analysed(**parts):
    parts = {"advance": stay, "noise": dawf.Gaussian(sd=1e-4), "times": [1]} | parts
    return short_run(dawf.FilteringProblem(**parts), dawf.ETKF(members=12))["analysis"]["mean"]


def test_data_are_matched_to_the_state_by_their_labels():
    initial = ocean()["heat"][:, 1:, 2:]
    values = xr.DataArray([[[1.0, 2], [3, 4]]], {"time": [1], "y": [11.0, 12], "x": [2.0, 3]})
    shuffled = values.sortby("y", ascending=False).transpose("time", "x", "y")
    shuffled["y"] = shuffled["y"].astype("float32")
    np.testing.assert_allclose(analysed(initial=initial, data=shuffled), values, atol=1e-3)
    with pytest.raises(dawf.InputError, match="has the labels"):
        analysed(initial=initial, data=values.assign_coords(x=[5.0, 6]))

    pair = dawf.Independent({"a": stats.norm(), "b": stats.norm()})
    mean = analysed(initial=pair, data=pd.DataFrame({"b": [1.0], "a": [-1.0]}, [2.5]), times=None)
    assert mean["a"].sel(time=2.5) == pytest.approx(-1, abs=1e-3)


def test_a_kept_ensemble_holds_at_its_own_time():
    parts = {"advance": lambda x, t0, t1: x + t1 - t0, "noise": dawf.Gaussian(sd=1)}
    first = dawf.FilteringProblem(initial=[-1.0, 1], data=[np.nan] * 3, **parts)
    kept = short_run(first, dawf.ETKF(keep="ensemble"))
    second = short_run(dawf.FilteringProblem(initial=kept, data=[np.nan], **parts), dawf.ETKF())
    assert second["analysis"]["mean"].sel(time=4) == 4


def test_a_forecast_too_is_kept_within_the_bounds():
    parts = {"advance": lambda x, t0, t1: x - 5, "bounds": {"u": (0, None)}, "data": [np.nan]}
    assert analysed(initial=np.linspace(1, 2, 12), **parts) > 0


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"observe": np.eye(1, 24, 1) + np.eye(1, 24, 2)}, "draws on a masked cell"),
        (
            {"advance": lambda state, t0, t1: state.assign(Heat=state["heat"])},
            "Did you mean 'heat'",
        ),
        (
            {"truth": ocean().isel(member=[0]).rename(member="time").assign_coords(time=[0])},
            "labels",
        ),
    ],
)
def test_slips_with_a_labelled_state_are_refused(parts, message):
    with pytest.raises(dawf.InputError, match=message):
        analysed(**{"initial": ocean(), "data": [[1.0]], "observe": np.eye(1, 24, 6)} | parts)


def test_absurd_values_in_most_members_stop_the_run():
    with pytest.raises(dawf.ModelError, match="12 of 20 members"):
        short_run(failing(lambda x: x + 1e20, range(12)), dawf.ETKF(members=20))
