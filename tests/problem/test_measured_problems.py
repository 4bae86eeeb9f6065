"""What `read_data` gives, as the data of problems."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import short_run
from scipy import stats

import dawf

UNIT = dawf.Gaussian(sd=1)
DATES = pd.to_datetime(["2024-02-27 00:00", "2024-02-28 06:00", "2024-03-01 00:20"])
HOURS = np.array([0, 30, 72 + 1 / 3])
WIDE = pd.DataFrame(
    {"Date": DATES, "A (m)": [1, 2, 4], "B": [0, np.nan, 1], "a_sd": [1, 2, 3], "b_sd": 0.5}
)
LONG = dawf.read_data(WIDE).table[::-1]


def by_name(u, rows):
    return {"B": u + 0 * rows["time"], "A": u * rows["time"]}


def as_a_table(u):
    times = np.sort([*HOURS, 5, 100])
    return pd.DataFrame({"time": times, "b": u, "extra": 7, "a": u * times})


@pytest.mark.parametrize("forward", [by_name, as_a_table])
@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
def test_predictions_meet_their_data_by_name_and_time_with_the_errors_as_noise(table, forward):
    data = dawf.read_data(table, time_unit="hours", sort=True)
    problem = dawf.InverseProblem(prior=UNIT, forward=forward, data=data)
    likelihood = stats.norm.logpdf([1, 2, 4], 0.1 * HOURS, [1, 2, 3]).sum()
    likelihood += stats.norm.logpdf([0, 1], 0.1, 0.5).sum()
    assert problem.evaluate(np.array([[0.1]])).misfit == pytest.approx(-likelihood)


def test_labels_and_units_reach_the_store_and_survive_a_resume(tmp_path):
    problem = dawf.InverseProblem(
        prior=UNIT, forward=by_name, data=dawf.read_data(WIDE), units={"u": "days"}
    )
    for _ in range(2):
        result = short_run(problem, dawf.ESMDA(members=20), store=tmp_path / "a.zarr")
    data = result["observed_data"]["data"]
    assert data.sel(time="2024-03-01 00:20", variable="a") == 4
    assert data["units"].sel(variable="a") == "m"
    assert result["posterior"]["u"].attrs["units"] == "day"


def test_an_error_that_is_missing_matters_only_as_the_noise():
    data = dawf.read_data(WIDE.assign(a_sd=[1, np.nan, 3]))
    dawf.InverseProblem(prior=UNIT, forward=by_name, data=data, noise=UNIT)
    with pytest.raises(dawf.InputError, match="Row 1, column 'a_sd'"):
        dawf.InverseProblem(prior=UNIT, forward=by_name, data=data)


def drift(state, t0, t1):
    return {"a": state["a"] + 0.01 * (t1**2 - t0**2) / 100}


def picked(state, rows):
    return np.array([state[name] for name in rows["variable"]])


def filtered(data, method=None, store=None, **parts):
    initial = dawf.Independent({"b": UNIT, "hidden": UNIT, "a": UNIT})
    problem = dawf.FilteringProblem(**{"initial": initial, "advance": drift, "data": data} | parts)
    return short_run(problem, method or dawf.Kalman(lag=1, lead_times=[24]), store=store)


@pytest.mark.parametrize(
    ("table", "observe"),
    [(WIDE, None), (LONG, None), (WIDE, picked), (LONG, picked), (WIDE, lambda state: state)],
)
def test_a_dated_table_filters_like_its_numbers_and_gives_dates_back(table, observe, tmp_path):
    plain = filtered(
        WIDE[["A (m)", "B"]].to_numpy(),
        times=HOURS,
        observe=[[0, 0, 1], [1, 0, 0]],
        noise=dawf.Gaussian(sd=WIDE[["a_sd", "b_sd"]].to_numpy()),
    )
    data = dawf.read_data(table, time_unit="hours")
    result = filtered(data, observe=observe, store=tmp_path / "a.zarr")
    for group in ("analysis/mean", "smoothed/variance", "prediction/mean"):
        for name in "ab":
            np.testing.assert_allclose(result[group][name], plain[group][name])
    assert list(result["analysis/mean"].indexes["time"]) == list(DATES)
    assert result["prediction/mean"].indexes["time"][0] == pd.Timestamp("2024-03-02 00:20")
    assert set(result["observations"]["time"].values) == set(DATES.as_unit("ns").values)


def test_units_reach_a_filters_result():
    result = filtered(dawf.read_data(WIDE))
    assert result["analysis/mean"]["a"].attrs["units"] == "m"
    assert result["analysis/variance"]["a"].attrs["units"] == "(m)^2"


def test_later_dates_extend_a_run_or_carry_on_from_its_ensemble(tmp_path):
    method, store = dawf.ETKF(members=8, keep=["ensemble"]), tmp_path / "a.zarr"
    whole = filtered(dawf.read_data(WIDE), method)["analysis/mean"]["a"].values
    begun = filtered(dawf.read_data(WIDE[:2]), method, store).load()
    carried = filtered(dawf.read_data(WIDE[2:]), method, initial=begun)
    np.testing.assert_allclose(carried["analysis/mean"]["a"], whole[2:])
    with pytest.raises(dawf.InputError, match="calendar"):
        filtered(dawf.read_data(WIDE.assign(Date=DATES + pd.Timedelta(days=1))), method, store)
    assert (filtered(dawf.read_data(WIDE), method, store)["analysis/mean"]["a"] == whole).all()


def test_a_dated_series_needs_no_reader_and_counts_from_its_start():
    parts = {"initial": UNIT, "advance": 1, "data": pd.Series(1.0, DATES), "noise": UNIT}
    problem = dawf.FilteringProblem(**parts, start="2024-02-26", time_unit="hours")
    np.testing.assert_allclose(problem.times, HOURS + 24)
    with pytest.raises(dawf.InputError, match="`start` must be in dates"):
        dawf.FilteringProblem(**parts, start=0)


def test_sensors_see_a_field_where_they_stand():
    x, y = xr.DataArray([0.0, 1, 3], dims="x"), xr.DataArray([2.0, 0], dims="y")
    field = (1 + 2 * y + x * y).assign_coords(x=x, y=y)
    table = pd.DataFrame({"time": [1, 1, 2], "x": [3, 0.5, 2], "y": [2, 1.5, 0.1], "heat": 0.0})
    parts = {"initial": dawf.Gaussian(mean=field, sd=1e-9), "advance": np.eye(6), "noise": UNIT}
    result = short_run(dawf.FilteringProblem(data=dawf.read_data(table), **parts), dawf.Kalman())
    seen = result["observations"]["predicted_mean"][0]
    np.testing.assert_allclose(seen, 1 + 2 * seen["y"] + seen["x"] * seen["y"])
    assert list(seen["x"]) == [0.5, 2, 3]
    with pytest.raises(dawf.InputError, match="x = 4, which is outside"):
        dawf.FilteringProblem(data=dawf.read_data(table.assign(x=4)), **parts)
