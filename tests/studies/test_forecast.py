import numpy as np
import pytest
import xarray as xr
from helpers import SIGMAS, Linear, assert_moments, assert_same_bits

import dawf

TIMES = np.array([-1.0, 0.5, 3.0])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    linear, store = Linear(), tmp_path_factory.mktemp("forecast") / "run.zarr"
    dawf.run(linear.problem(), dawf.PCN(thin=2, warmup=1000), store=store, quiet=True)
    return linear, store


def polynomial(u, times):
    return np.polyval(u, times)


def test_a_linear_prediction_has_the_exact_moments(fitted):
    linear, store = fitted
    found = dawf.forecast(linear.problem(), store, TIMES, predict=polynomial, quiet=True)
    powers, draws = np.vander(TIMES), found["posterior"]["prediction"]
    assert_moments(draws, powers @ linear.mean, np.diag(powers @ linear.cov @ powers.T))
    xr.testing.assert_allclose(found["prediction"]["mean"], draws.mean(("chain", "draw")))
    xr.testing.assert_allclose(
        found["prediction"]["variance"], draws.var(("chain", "draw"), ddof=1)
    )
    assert found["prediction"]["time"].values.tolist() == TIMES.tolist()


def test_without_times_the_data_are_predicted(fitted):
    linear, store = fitted
    found = dawf.forecast(linear.problem(), store, draws=400, quiet=True)["posterior"]["prediction"]
    np.testing.assert_allclose(
        found, dawf.open(store)["posterior"]["u"].values[:, ::10] @ linear.matrix.T
    )


def test_a_forecast_resumes_to_the_same_bits_and_counts_its_failures(fitted, tmp_path):
    (linear, store), calls = fitted, []

    def predict(u, times, rng):
        calls.append(1)
        if len(calls) == 150:
            raise MemoryError
        return polynomial(u, times) + rng.random() if u[0] < linear.mean[0] + 0.5 else 1 / 0

    def forecast(**options):
        with pytest.warns(dawf.DawfWarning, match="failed at .* draws .ZeroDivisionError"):
            return dawf.forecast(
                linear.problem(), store, TIMES, predict=predict, draws=400, **options
            )

    with pytest.raises(dawf.Stopped):
        dawf.forecast(linear.problem(), store, TIMES, predict=predict, draws=400, store=tmp_path)
    assert_same_bits(forecast(store=tmp_path), forecast())


def test_a_filters_members_are_carried_on_from_the_latest_analysis():
    problem = dawf.FilteringProblem(
        initial=dawf.Independent({"level": dawf.Gaussian(mean=[5.0, 1.0], sd=1)}),
        advance=dawf.batched(lambda x, t0, t1: {"level": x["level"] * np.exp(t0 - t1)}, size=500),
        model_noise=lambda t0, t1: dawf.Gaussian(cov=-np.expm1(2 * (t0 - t1))),
        data=[[2.0, 0.1], [0.5, 0.3]],
        noise=dawf.Gaussian(sd=0.5),
    )
    result = dawf.run(problem, dawf.ETKF(members=4000, keep=["members"]), quiet=True)
    found = dawf.forecast(problem, result, [1, 1.5, 2.2, 3], quiet=True)["prediction"]
    decay = np.exp(-np.array([0, 0.5, 0.2, 1]))[:, None]
    mean, variance = (
        result["analysis"][n]["level"].values[[0, 0, 1, 1]] for n in ("mean", "variance")
    )
    variance = decay**2 * variance + 1 - decay**2
    assert (abs(found["mean"]["level"] - decay * mean) < SIGMAS * np.sqrt(variance / 4000)).all()
    assert (abs(found["variance"]["level"] / variance - 1) < SIGMAS * np.sqrt(2 / 4000)).all()
    last_only = dawf.run(problem, dawf.ETKF(members=50, keep=["ensemble"]), quiet=True)
    found = dawf.forecast(problem, last_only, [2], quiet=True)["prediction"]["mean"]["level"]
    np.testing.assert_allclose(found[0], last_only["analysis"]["mean"]["level"][-1])
    with pytest.raises(dawf.InputError, match=r"keep=\['members'\]"):
        dawf.forecast(problem, last_only, [1.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [1.0]}, "give `predict`"),
        ({"times": [2.0, 1.0], "predict": polynomial}, "increasing"),
        ({"times": [1.0], "predict": lambda u, times: u}, "a row for each of 1 times"),
    ],
)
def test_a_forecast_that_cannot_be_made_says_why(fitted, options, message):
    with pytest.raises(dawf.InputError, match=message):
        dawf.forecast(fitted[0].problem(), fitted[1], **options)


@pytest.mark.parametrize("times", [[8], np.linspace(3.1, 8, 50)])
def test_noise_for_each_advance_does_not_grow_with_the_number_of_times_asked(times):
    unit = dawf.Gaussian(sd=1)
    parts = {"initial": unit, "model_noise": unit, "noise": unit, "data": [0.0, 1, 0]}
    problem = dawf.FilteringProblem(advance=[[1.0]], **parts)
    result = dawf.run(problem, dawf.ETKF(members=4000, keep="ensemble"), quiet=True)
    found = dawf.forecast(problem, result, times, quiet=True)["prediction"]["variance"][-1]
    assert abs(found / (result["analysis"]["variance"][-1].item() + 5) - 1) < SIGMAS / 2000**0.5
