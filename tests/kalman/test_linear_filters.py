import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filter_cases import LinearSystem
from helpers import SIGMAS, Linear, short_run
from scipy import integrate, stats
from statsmodels.datasets import nile

import dawf

SYSTEM = LinearSystem()


def assert_exact(group, mean, variance):
    np.testing.assert_allclose(group["mean"], mean, atol=1e-10)
    np.testing.assert_allclose(group["variance"], variance, atol=1e-10)


def lagged(lag):
    moments = [SYSTEM.given_data_until(t + lag)[:2] for t in range(6)]
    return np.array(
        [[mean[t], variance[t]] for t, (mean, variance) in enumerate(moments)]
    ).swapaxes(0, 1)


@pytest.mark.parametrize("lag", [1, 2, 9, "all"])
def test_the_kalman_filter_smoother_forecast_and_evidence_are_those_of_the_joint_gaussian(lag):
    problem = SYSTEM.problem(advance=lambda x, t0, t1: SYSTEM.matrix @ x)
    result = dawf.run(problem, dawf.Kalman(lag=lag, lead_times=[1, 2]))
    mean, variance, evidence = SYSTEM.given_data_until(5, later=2)
    assert_exact(result["analysis"], *lagged(0))
    assert_exact(result["smoothed"], *lagged(9 if lag == "all" else lag))
    assert_exact(result["prediction"], mean[6:], variance[6:])
    assert result["prediction"]["time"].values.tolist() == [7, 8]
    assert result["evidence"]["log_evidence"] == pytest.approx(evidence)


def test_the_nile_has_its_published_last_level():
    problem = dawf.FilteringProblem(
        initial=dawf.Gaussian(mean=0, cov=1e7),
        advance=1,
        observe=1,
        data=nile.load_pandas().data["volume"],
        noise=dawf.Gaussian(cov=15099),
        model_noise=dawf.Gaussian(cov=1469.1),
    )
    last = dawf.run(problem, dawf.Kalman())["analysis"].isel(time=-1)
    assert last["mean"] == pytest.approx(798.3703, abs=1e-4)
    assert last["variance"] == pytest.approx(4032.158, abs=1e-3)


@pytest.mark.parametrize(
    "method",
    [
        dawf.ETKF(members=100, lag=2, lead_times=1),
        dawf.ETKF(members=2000, lag=2, lead_times=1, rotate=True),
        dawf.EnKF(members=2000, lag=2, lead_times=1),
        dawf.EnKF(members=2000, gain="exact", centred=False, lead_times=1),
    ],
    ids=["few", "rotated", "EnKF", "exact gain"],
)
def test_ensemble_filters_smoothers_and_forecasts_scatter_about_the_exact_ones(method):
    seeds = range(40)
    results = [short_run(SYSTEM.problem(), method, seed=seed) for seed in seeds]
    ahead = [each[6:] for each in SYSTEM.given_data_until(5, later=1)[:2]]
    exact = {"analysis": lagged(0), "prediction": ahead} | (
        {"smoothed": lagged(2)} if method.lag else {}
    )
    for group, moments in exact.items():
        for name, expected in zip(("mean", "variance"), moments, strict=True):
            found = np.array([result[group][name] for result in results])
            assert found.std(axis=0).max() < 4 / np.sqrt(method.members)
            bias = 4 / method.members  # that of a sample covariance in a gain
            assert (np.abs(found.mean(0) - expected) < SIGMAS * stats.sem(found) + bias).all(), (
                group
            )


def test_irregular_times_and_a_long_table_give_what_an_array_with_gaps_does():
    times, sd = np.array([0.0, 0.3, 0.35, 2, 2.5, 4]), np.array([0.5, 2.0])
    parts = {
        "advance": dawf.models.Linear(rate=SYSTEM.matrix - np.eye(3), offset=[1, 0, 0]),
        "model_noise": lambda t0, t1: dawf.Gaussian(cov=0.2 * (t1 - t0)),
        "times": times,
    }
    wide = SYSTEM.problem(noise=dawf.Gaussian(sd=sd), **parts)
    table = pd.DataFrame(
        {"time": times.repeat(2), "sensor": np.tile([0, 1], 6), "value": SYSTEM.data.ravel()}
    )
    table = table.assign(error=sd[table["sensor"]]).dropna().sample(frac=1, random_state=0)
    long = SYSTEM.problem(
        data=table,
        observe=lambda x, rows: SYSTEM.observe[rows["sensor"]] @ x,
        noise=dawf.Gaussian(sd="error"),
        **parts,
    )
    for method in (dawf.Kalman(), dawf.ETKF(members=20)):
        first, second = (short_run(problem, method) for problem in (wide, long))
        for group in ("analysis", "innovation"):
            xr.testing.assert_allclose(first[group].to_dataset(), second[group].to_dataset())
    assert second["innovation"]["count"].values.tolist() == [2, 1, 2, 0, 2, 2]
    np.testing.assert_array_equal(second["observations"]["data"], long.data["value"])


def test_the_linear_model_solves_its_differential_equation():
    model = dawf.models.Linear(rate=SYSTEM.matrix, offset=[1, 2, 3])
    exact = integrate.solve_ivp(
        lambda t, x: SYSTEM.matrix @ x + [1, 2, 3], (1, 2.5), SYSTEM.mean, rtol=1e-11, atol=1e-11
    )
    np.testing.assert_allclose(model(SYSTEM.mean[None], 1, 2.5)[0], exact.y[:, -1], rtol=1e-8)


@pytest.mark.parametrize("members", [9, 200])
def test_scores_are_their_definitions(members):
    problem = dawf.twin(**SYSTEM.parts(), times=4)
    result = short_run(problem, dawf.ETKF(members=members, keep=["members", "covariance"]))
    kept, truth, scores = result["members"]["u"].values, problem.truth, result["scores"]
    between = np.abs(kept[:, :, None] - kept[:, None]).mean(axis=(1, 2))
    np.testing.assert_allclose(
        scores["crps"], (np.abs(kept - truth[:, None]).mean(1) - between / 2).mean(1)
    )
    np.testing.assert_allclose(scores["rmse"], np.sqrt(((kept.mean(1) - truth) ** 2).mean(1)))
    np.testing.assert_allclose(scores["spread"], np.sqrt(kept.var(1, ddof=1).mean(1)))
    np.testing.assert_allclose(result["analysis"]["covariance"][-1], np.cov(kept[-1].T))
    if members == 9:
        ranks = [np.bincount(each, minlength=10) for each in (kept < truth[:, None]).sum(axis=1)]
        np.testing.assert_array_equal(scores["rank_histogram"], ranks)


def test_the_exact_filter_on_its_own_twin_is_calibrated():
    result = dawf.run(dawf.twin(**SYSTEM.parts(), times=3000), dawf.Kalman())
    innovation, scores = result["innovation"], result["scores"]
    assert abs(innovation["chi_squared"].mean() - 1) < SIGMAS * np.sqrt(2 / 3000)
    assert abs(innovation["bias"].mean()) < SIGMAS / np.sqrt(3000)
    # A calibrated Gaussian has the expected CRPS sd/√π.
    excess = scores["crps"].values - np.sqrt(result["analysis"]["variance"].values / np.pi).mean(1)
    assert abs(excess.mean()) < SIGMAS * stats.sem(excess.reshape(30, -1).mean(axis=1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"advance": lambda x, t0, t1: np.sin(x)}, "`advance` to be linear"),
        ({"observe": lambda x: np.abs(x[:2]) ** 1.5}, "`observe` to be linear"),
        ({"advance": lambda x, t0, t1: np.maximum(x, -1.5)}, "`advance` to be linear"),
        ({"advance": lambda x, t0, t1, rng: x}, "only as `model_noise`"),
        ({"initial": dawf.Positive(log=dawf.Gaussian(sd=np.ones(3)))}, "cannot keep bounds"),
    ],
)
def test_the_kalman_filter_refuses_what_it_cannot_do_exactly(changes, message):
    with pytest.raises(dawf.InputError, match=message):
        dawf.run(SYSTEM.problem(**changes), dawf.Kalman())


@pytest.mark.parametrize("iterations", [1, 4, [9, 7, 4, 2]])
@pytest.mark.parametrize("members", [100, 3000])
def test_esmda_scatters_about_the_exact_linear_posterior(iterations, members):
    linear, method = Linear(), dawf.ESMDA(members=members, iterations=iterations)
    problem = linear.problem(forward=dawf.batched(lambda u: u @ linear.matrix.T, size=1000))
    results = [short_run(problem, method, seed=seed) for seed in range(25)]
    for group, expected in (
        ("posterior_mean", linear.mean),
        ("posterior_variance", np.diag(linear.cov)),
    ):
        found = np.array([result[group]["u"] for result in results])
        assert (np.abs(found.mean(0) - expected) < SIGMAS * stats.sem(found) + 1 / members).all()
    assert any("exact only for linear" in line for line in results[0].attrs["summary"])


def test_esmda_keeps_bounds_names_and_derived_outputs_and_localises(tmp_path):
    x = np.linspace(0, 1, 60)
    field = dawf.Positive(log=dawf.Matern(points={"x": x}, length=0.1))
    problem = dawf.InverseProblem(
        prior=dawf.Independent({"k": field, "gain": stats.uniform(0.9, 0.2)}),
        forward=lambda p: (p["gain"] * p["k"][:3], {"total": p["k"].sum()}),
        data=xr.DataArray([0.3, 0.3, 0.3], {"x": x[:3]}),
        noise=dawf.Gaussian(sd=0.1),
    )
    method = dawf.ESMDA(members=40, localization=0.1, iterations=8)
    posterior = dawf.run(problem, method, store=tmp_path / "run.zarr")["posterior"]
    vague = dawf.ESMDA(members=40, localization=1e-6, iterations=1)
    assert (posterior["k"] > 0).all()
    assert (np.abs(posterior["gain"] - 1) < 0.1).all()
    assert abs(posterior["k"][..., 1].mean() - 0.3) < 0.1
    np.testing.assert_allclose(posterior["total"], posterior["k"].sum("x"))
    np.testing.assert_array_equal(
        posterior["k"][..., 30:], short_run(problem, vague)["posterior"]["k"][..., 30:]
    )


def test_esmda_says_when_it_has_not_fitted_the_data():
    with pytest.warns(dawf.DawfWarning, match="do not fit the data"):
        dawf.run(Linear().problem(data=xr.DataArray([50, -50, 50, 50], dims="time")), dawf.ESMDA())
