import itertools

import numpy as np
import pytest
from arviz_stats.base import array_stats
from helpers import SIGMAS, assert_evidence, assert_moments, command, short_run
from scipy import stats

import dawf
from dawf.app.pipeline import Pipeline
from dawf.models import FourierBasis


def forcing(**settings):
    changes = [f"problem.{key}={str(value).lower()}" for key, value in settings.items()]
    return Pipeline.load("white-noise-forcing", changes).problem()


def exact_linear(problem, kmax, observations="grid", grid=32):
    """Each mode is an Ornstein-Uhlenbeck process. Returns W's mean and variance, and log Z."""
    basis, dt, noise = FourierBasis(kmax=kmax, length=2), 0.01, 1.6
    initial = problem.constants["constant_data"]["initial_velocity"].values
    squared, n = (basis.wavenumbers**2).sum(axis=1), np.arange(1, 11)
    data, log_evidence = np.full((10, basis.size), np.nan), 0
    if observations == "grid":
        # The fields split into the modes and a remainder that is pure noise.
        data = basis.project(problem.data)
        remainder = (problem.data**2).sum() - grid**2 * (data**2).sum()
        log_evidence = (problem.data.size - data.size) * stats.norm(0, noise).logpdf(0)
        log_evidence -= remainder / (2 * noise**2) + data.size * np.log(grid)
    else:
        data[:, squared < 16] = problem.data
    mean, variance = np.zeros((10, basis.size)), np.outer(n * dt, squared**-2.0)
    for mode in np.flatnonzero(np.isfinite(data[0])):
        decay, step = 0.1 * np.pi**2 * squared[mode] * dt, dt**0.5 / squared[mode]
        velocity = step * np.tril(np.exp(-decay * (n[:, None] - n))) * -np.expm1(-decay) / decay
        spread = velocity @ velocity.T + (noise / grid) ** 2 * np.eye(10)
        innovation = data[:, mode] - initial[mode] * np.exp(-decay * n)
        cross = step * np.tri(10) @ velocity.T
        mean[:, mode] = cross @ np.linalg.solve(spread, innovation)
        variance[:, mode] -= np.diag(cross @ np.linalg.solve(spread, cross.T))
        log_evidence += stats.multivariate_normal(cov=spread).logpdf(innovation)
    return basis, mean, variance, log_evidence


@pytest.mark.parametrize(
    ("observations", "ratios"), [("grid", [0.189, 0.925, 0.999]), ("modes", [0.189, 1, 1])]
)
def test_the_linear_problem_is_solved_exactly_at_full_size(observations, ratios):
    problem = forcing(nonlinear=False, observations=observations)
    basis, mean, variance, log_evidence = exact_linear(problem, 15, observations)
    plotted = [basis.index((0, k), "cos") for k in (1, 4, 8)]
    prior_sd = np.sqrt(0.05) / np.array([1, 4, 8]) ** 2
    np.testing.assert_allclose(np.sqrt(variance[4, plotted]) / prior_sd, ratios, atol=6e-4)

    method = dawf.PCN(
        draws=250, thin=4, warmup=100, temperatures=2, ladder_from="reference", reference="supplied"
    )
    result = dawf.run(problem, method)
    assert_moments(result["posterior"]["W_plotted"], mean[:, plotted], variance[:, plotted])
    assert_evidence(result, log_evidence)
    # The reference is exact, so all 4,000 steps are independent: judge all 9,600 values at once.
    assert result["ladder"]["acceptance"].min() > 0.999
    limit, steps = stats.norm.isf(1e-5 / mean.size), 4000
    assert np.abs((result["posterior_mean"]["W"] - mean) / np.sqrt(variance / steps)).max() < limit
    found = result["posterior_variance"]["W"].values
    assert np.abs(found / variance - 1).max() < limit * np.sqrt(2 / steps)
    print(np.sqrt(found[4, plotted]) / prior_sd, result.attrs["summary"], log_evidence)


@pytest.mark.parametrize(
    ("kmax", "grid", "fields"),
    [
        (1, 8, {"reference": "prior", "temperatures": 10, "thin": 10}),
        (2, 32, {"reference": "supplied", "temperatures": 24, "thin": 1, "warmup": 500}),
    ],
    ids=["plain pCN", "informed moves"],
)
def test_a_small_linear_problem_is_solved_exactly_by_a_ladder_from_the_prior(kmax, grid, fields):
    problem = forcing(nonlinear=False, kmax=kmax, grid=grid)
    _, mean, variance, log_evidence = exact_linear(problem, kmax, grid=grid)
    result = short_run(problem, dawf.PCN(chains=2, **fields))
    assert_moments(result["posterior"]["W"][:, :, 4], mean[4], variance[4])
    assert_evidence(result, log_evidence)
    print(result.attrs["summary"], log_evidence)


def test_plain_and_informed_pcn_mala_and_smc_agree_on_the_nonlinear_problem():
    problem, estimates = forcing(kmax=2, grid=8, steps=4, dt=0.025), []
    methods = [
        dawf.PCN(reference="prior", chains=2, thin=40, draws=800),
        dawf.PCN(reference="laplace", chains=2, thin=2),
        dawf.MALA(reference="laplace", chains=2, thin=1),
        dawf.SMC(reference="laplace", particles=600),
    ]
    for method in methods:
        paths = short_run(problem, method)["posterior"]["W"].values[:, :, -1]
        features = np.dstack([paths, paths**2])
        error = array_stats.mcse(features, chain_axis=0, draw_axis=1, method="mean")
        assert (error < 0.1 * features.std(axis=(0, 1))).all()
        estimates.append((features.mean(axis=(0, 1)), error))
    for (first, a), (second, b) in itertools.combinations(estimates, 2):
        assert (np.abs(first - second) < SIGMAS * np.hypot(a, b)).all()


@pytest.mark.long
def test_the_acceptance_rate_of_plain_pcn_does_not_fall_as_the_mesh_is_refined():
    method = dawf.PCN(chains=2, draws=1500, thin=1, warmup=2500, step=0.07, reference="prior")
    rates = []
    for kmax in (7, 15, 31):
        misfit = short_run(forcing(kmax=kmax), method)["sample_stats"]["misfit"]
        rates.append(
            (misfit.diff("draw").values != 0).reshape(2, -1)[:, :1490].reshape(10, -1).mean(1)
        )
    print([rate.mean() for rate in rates])
    for rate in rates[1:]:
        error = np.hypot(stats.sem(rate), stats.sem(rates[0]))
        assert error < 0.02
        assert abs(rate.mean() - rates[0].mean()) < SIGMAS * error


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))]
)
def test_the_main_job_converges_recovers_the_truth_and_draws_its_figures(seed, tmp_path):
    store = tmp_path / "run.zarr"
    seeds = [f"--set=run.seed={seed}", f"--set=problem.data_seed={seed - 1}"]
    done = command("run", "white-noise-forcing", "--out", store, *seeds)
    assert done.returncode == 0, done.stderr
    result = dawf.open(store)
    print(done.stderr)
    assert not result.attrs["warnings"]
    checked = result["diagnostics"]["r_hat"].to_series()
    assert checked.filter(like="W_plotted").size == 30
    assert checked.max() <= 1.01
    assert result["diagnostics"]["ess_bulk"].min() >= 400
    assert sum(file.stat().st_size for file in store.rglob("*")) < 500e6

    # The truth is a prior draw, so it lies in the posterior as a typical draw does.
    error = result["posterior_mean"]["W"] - result["constant_data"]["W"]
    z = (error / np.sqrt(result["posterior_variance"]["W"])).isel(time=4)
    assert abs(float((z**2).mean()) - 1) < SIGMAS * np.sqrt(2 / z.size)
    figures = {file.name for file in (tmp_path / "run-figures").iterdir()}
    assert figures == {"vorticity.png", "trajectories.png", "histograms.png"}
