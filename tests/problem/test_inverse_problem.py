import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Linear, short_run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dawf

LINEAR = Linear()
COV = 0.3 * np.eye(4) + 0.2
QUICK = dawf.PCN(chains=2, draws=10, warmup=10)


@given(st.sets(st.integers(0, 3), max_size=3), st.sampled_from(["scalar", "diagonal", "dense"]))
def test_the_likelihood_is_the_gaussian_density_of_the_data_that_are_present(missing, kind):
    noise, cov = {
        "scalar": (dawf.Gaussian(mean=0.1, sd=0.5), 0.25 * np.eye(4)),
        "diagonal": (dawf.Gaussian(mean=0.1, sd=[1, 2, 3, 4]), np.diag([1, 4, 9, 16])),
        "dense": (dawf.Gaussian(mean=0.1, cov=COV), COV),
    }[kind]
    present = np.array([i not in missing for i in range(4)])
    problem = LINEAR.problem(
        data=np.where(present, LINEAR.data, np.nan),
        noise=noise,
        forward=lambda u: np.where(present, LINEAR.matrix @ u, np.nan),
    )
    white = np.array([0.3, -1, 2])
    predicted = LINEAR.matrix @ problem.prior(white) + 0.1
    law = stats.multivariate_normal(predicted[present], cov[np.ix_(present, present)])
    assert problem.evaluate(white[None]).misfit == pytest.approx(-law.logpdf(LINEAR.data[present]))


def test_an_unknown_noise_level_may_differ_by_column():
    data = np.array([[1.0, 2], [np.nan, 4], [5, 6]])
    problem = dawf.InverseProblem(
        prior=dawf.Independent({"a": stats.norm(), "sd": stats.lognorm([1, 2])}),
        forward=lambda p: np.full((3, 2), p["a"]),
        data=data,
        noise=dawf.Gaussian(sd="sd"),
    )
    expected = -np.nansum(stats.norm(0.5, np.exp([1, -0.5])).logpdf(data))
    assert problem.evaluate(np.array([[0.5, 1, -0.25]])).misfit == pytest.approx(expected)


def test_labels_reach_the_result_and_the_store(tmp_path):
    days = np.arange("2020-01-01", "2020-01-05", dtype="datetime64[D]")
    mean = xr.DataArray(np.zeros(3), coords={"site": ["Zürich", "b", "c"]})
    problem = LINEAR.problem(
        prior=dawf.Gaussian(mean=mean, sd=1, name="level"),
        forward=lambda u: (LINEAR.matrix @ u, {"fit": LINEAR.matrix @ u}),
        data=xr.DataArray(LINEAR.data, coords={"day": days}),
        dims={"fit": ["day"]},
        coords={"day": days, "height": ("site", [1.0, 2, 3])},
    )
    for store in (None, tmp_path / "run.zarr"):
        result = short_run(problem, QUICK, store=store)
        level = result["posterior"]["level"]
        assert level.dims == ("chain", "draw", "site")
        assert level.sel(site="Zürich")["height"] == 1
        assert result["posterior_mean"]["fit"].sel(day="2020-01-02").shape == ()
        assert result["observed_data"]["data"].sel(day="2020-01-04") == LINEAR.data[3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forwrd": None}, "Did you mean 'forward'"),
        ({"log_likelihood": sum}, "either"),
        ({"noise": 0.1}, r"dawf.Gaussian\(sd=0.1\)"),
        ({"noise": dawf.Gaussian(sd=0)}, "positive `sd`"),
        ({"noise": dawf.Gaussian(sd=[1, 1])}, r"does not fit the shape \(4,\)"),
        ({"noise": dawf.Gaussian(cov=np.ones((4, 4)))}, "not positive definite"),
        ({"noise": dawf.Gaussian(cov=np.eye(3))}, "there are 4 data"),
        ({"noise": dawf.Gaussian(sd="sigma")}, "Unknown parameter"),
        ({"noise": dawf.Gaussian(sd="u")}, "keep it positive"),
        ({"data": [1, np.inf, 0, 0]}, r"infinite at index \[1\]"),
        ({"data": np.full(4, np.nan)}, "every value is missing"),
        ({"data": np.zeros(5)}, r"shape \(4,\), but must have shape \(5,\)"),
        ({"prior": dawf.Positive(log=dawf.Gaussian(mean=[800] * 3, sd=1))}, "prior is not finite"),
        ({"reference": dawf.Reference(mean=[0], cov=[[1]])}, "the prior has 3"),
        ({"dims": {"u": ["a", "b"]}}, "labels of 'u'"),
        ({"dims": {"u": ["site"]}, "coords": {"stie": [1, 2, 3]}}, "Did you mean 'site'"),
        ({"prior": dawf.Positive(log=dawf.Gaussian(mean=[0] * 3, sd="tau"))}, "Only the noise"),
        ({"forward": dawf.batched(lambda u: LINEAR.matrix @ u.T)}, "members first"),
        (
            {"forward": dawf.batched(lambda u: u @ LINEAR.matrix.T + u.sum())},
            "together than singly",
        ),
        ({"dims": {"v": ["a"]}}, "Unknown variable"),
        ({"forward": lambda u: (np.zeros(4), {"u": 1})}, "both a parameter and a derived"),
    ],
)
def test_a_bad_problem_is_refused_before_a_store_is_made(changes, message, tmp_path):
    with pytest.raises(dawf.InputError, match=message):
        dawf.run(LINEAR.problem(**changes), QUICK, store=tmp_path / "run.zarr")
    assert not any(tmp_path.iterdir())


def test_a_model_that_fails_everywhere_stops_at_once_with_its_own_traceback():
    def my_solver(u):
        return {}["viscosity"]

    with pytest.raises(dawf.ModelError, match=r"(?s)in my_solver.*KeyError: 'viscosity'"):
        dawf.run(LINEAR.problem(forward=my_solver), dawf.PCN())


def misfit_of(forward, data, noise):
    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=1), forward=forward, data=data, noise=noise
    )
    return problem.evaluate(np.ones((1, 1))).misfit[0]


def test_labelled_data_noise_and_predictions_are_matched_by_their_labels():
    values, predicted = np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 5], [1, 9]])
    expected = -stats.norm(predicted, [[0.1], [5]]).logpdf(values).sum()
    coords = {"sensor": ["b", "a"], "t": [0, 1]}
    shuffled = xr.DataArray(predicted, coords).sortby("sensor").T
    sd = dawf.Gaussian(sd=xr.DataArray([5, 0.1], {"sensor": ["a", "b"]}))
    assert misfit_of(lambda u: shuffled, xr.DataArray(values, coords), sd) == pytest.approx(
        expected
    )

    data = pd.Series({"b": 1, "c": pd.NA, "a": 5}, dtype="Float64")
    sd = dawf.Gaussian(sd=pd.Series({"a": 2, "b": 3, "c": 1}))
    found = misfit_of(lambda u: pd.Series({"a": 4, "b": 0, "c": 0}), data, sd)
    assert found == pytest.approx(-stats.norm([4, 0], [2, 3]).logpdf([5, 1]).sum())


@pytest.mark.parametrize(
    "index",
    [
        pd.CategoricalIndex(list("abcd")),
        pd.date_range("2020", periods=4, tz="Europe/Paris"),
        pd.MultiIndex.from_product([[1, 2], ["a", "b"]]),
    ],
    ids=["categories", "time zone", "levels"],
)
def test_the_labels_of_pandas_can_be_stored(index, tmp_path):
    series = pd.Series(LINEAR.data, index)
    for number, data in enumerate((series, xr.DataArray(series))):
        result = short_run(LINEAR.problem(data=data), QUICK, store=tmp_path / f"{number}.zarr")
        np.testing.assert_array_equal(result["observed_data"]["data"], LINEAR.data)


def test_a_solver_that_returns_a_short_array_when_it_gives_up_has_failed():
    problem = LINEAR.problem(forward=lambda u: (LINEAR.matrix @ u)[: 4 if u[0] < 3.5 else 2])
    result = short_run(problem, QUICK)
    assert "has shape (2,)" in result["failures"]["message"].values[0]
    assert (result["posterior"]["u"][..., 0] < 3.5).all()


def test_a_derived_output_that_is_sometimes_nan_is_named():
    def forward(u):
        return LINEAR.matrix @ u, {"log": np.log(u[0] - LINEAR.mean[0] + 0.5), "masked": np.nan}

    messages = short_run(LINEAR.problem(forward=forward), dawf.PCN(draws=100)).attrs["warnings"]
    assert ["'log'" in each for each in messages if "NaN" in each] == [True]
