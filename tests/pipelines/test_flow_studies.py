import numpy as np
import pytest
import xarray as xr
from helpers import SIGMAS, assert_moments, short_run

import dawf
from dawf.app.pipeline import Pipeline
from dawf.models import GridVelocity, NavierStokes
from dawf.recipes.flow import ObservedFlow, velocity_prior


def study(name, *changes):
    pipeline = Pipeline.load(name, changes)
    result = dawf.run(pipeline.problem(), pipeline.method, seed=pipeline.seed, quiet=True)
    assert pipeline.figures(result)
    return result["study"].to_dataset()


def exact_posterior(problem):
    """Of a linear problem, in white coordinates, by brute force."""
    points = np.vstack([np.zeros(problem.prior.size), np.eye(problem.prior.size)])
    residuals = problem.misfit.residuals(problem.evaluate(points).output)
    jacobian = residuals[1:] - residuals[0]
    cov = np.linalg.inv(np.eye(len(jacobian)) + jacobian @ jacobian.T)
    return dawf.Gaussian(mean=-cov @ jacobian @ residuals[0], cov=cov)


SMALL = ["problem.kmax=3", "problem.grid=8", "problem.steps=2", "problem.solver_kmax=[2]"]
SMALL += ["method.draws=300", "method.thin=4"]


def test_the_distance_is_proportional_to_the_change_in_the_data():
    found = study("data-stability", *SMALL, "problem.perturbations=[1e-4, 1e-3, 0.01, 0.1]")
    assert found["hellinger"].dims == ("unknown", "perturbation")
    assert found["usable"].all()
    assert (abs(found["hellinger_rate"] - 1) < 0.1).all()


def test_without_the_nonlinear_term_the_distances_are_the_exact_ones():
    changes = [*SMALL, "problem.nonlinear=false", "problem.perturbations=[1e-3, 1.0]"]
    changes += ["sweep.problem.unknown=['forcing']"]
    found = study("data-stability", *changes).squeeze("unknown")
    problems = Pipeline.load("data-stability", changes).first.problem(0)
    base = exact_posterior(problems.base)
    for prefix, others in (("", problems.perturbed), ("solver_", problems.truncated)):
        exact = [dawf.gaussian_distance(base, exact_posterior(each)) for each in others.values()]
        for name in ("hellinger", "kl", "kl_reverse"):
            gap = abs(found[prefix + name].values - [each[name] for each in exact])
            assert (gap < SIGMAS * found[f"{prefix}{name}_se"]).all()


@pytest.mark.parametrize("case", ["T0 = 0", "T0 = T", "band-limited"])
def test_the_linear_consistency_study_matches_the_exact_posterior(case):
    settings = ["problem.kmax=3", "problem.nonlinear=false", f"sweep.problem.case=['{case}']"]
    pipeline = Pipeline.load(
        "posterior-consistency", [*settings, "sweep.problem.observations=[800]"]
    )
    experiment = pipeline.first.problem(seed=5)
    model, truth, basis = experiment.model, experiment.truth, experiment.model.basis
    # The modes at the observations, from their definition and their exact decay.
    points, times, k = model.observe.points, model.observe.times, basis.wavenumbers
    waves = np.sqrt(2) * np.cos(points @ k.T - np.pi / 2 * basis.coords["sine"]) / basis.orders
    waves *= np.exp(-0.5 * np.outer(times, basis.eigenvalues))
    design = (waves[:, None] * [-k[:, 1], k[:, 0]]).reshape(-1, basis.size)
    noise = np.random.default_rng(5).spawn(2)[1].standard_normal(1600)
    scaled = design * model.prior.sd
    cov = np.linalg.inv(np.eye(basis.size) + scaled.T @ scaled) * np.outer(*[model.prior.sd] * 2)
    mean, free = cov @ design.T @ (design @ truth + noise), model.prior.sd > 0

    draws = dawf.run(experiment.problem, pipeline.first.method, quiet=True)["posterior"]["initial"]
    assert_moments(draws[..., free], mean[free], cov.diagonal()[free])
    found = pipeline.problem().function.measure(experiment, pipeline.first.method, 0)
    error, noise_floor = np.linalg.norm(mean - truth), np.sqrt(cov.trace() / found["ess_bulk"])
    assert found["initial_error"].sel(estimate="MAP") == pytest.approx(error, rel=0.005)
    assert abs(found["initial_error"].sel(estimate="mean") - error) < SIGMAS * noise_floor
    exact = np.random.default_rng(0).multivariate_normal(mean - truth, cov, 20_000)
    inside = (np.linalg.norm(exact, axis=1) < found["radius"].item()).mean()
    assert abs(inside - 0.95) < SIGMAS * np.sqrt(0.95 * 0.05 / found["ess_bulk"])


def test_the_prediction_error_falls_as_the_data_grow():
    found = study(
        "posterior-consistency",
        *("problem.kmax=3", "sweep.replicates=2", "sweep.problem.case=['T0 = T']"),
        *("sweep.problem.observations=[1000, 100000]", "sweep.rates=observations"),
        *("problem.dt=0.2", "method.thin=2"),
    )
    assert found["usable"].all()
    assert (found["prediction_error"].diff("observations") < 0).all()


def test_the_planted_heat_solution_and_the_information_in_its_observations():
    found = study(
        "backward-stability",
        *("problem.kmax=5", "problem.waves=4", "problem.dt=0.02", "problem.observations=[20000]"),
        "sweep.problem.background=[0]",
    ).squeeze()
    j, time = found["j"], found["time"]
    xr.testing.assert_allclose(
        found["difference"], np.exp(-(j**2) * time) / j**2, rtol=1e-11, atol=0
    )
    np.testing.assert_allclose(found["dirichlet_ratio"], 2 * j**2 + 0 * time, rtol=1e-11)
    mean_square = (np.exp(-0.4 * j**2) - np.exp(-0.8 * j**2)) / (0.4 * j**6)
    # A term's relative spread is under 2.2, and interpolation between steps adds up to 2%.
    np.testing.assert_allclose(found["kl"], 10_000 * mean_square, rtol=SIGMAS * 2.2 / 141 + 0.02)


@pytest.mark.parametrize("name", ["data-stability", "posterior-consistency", "backward-stability"])
def test_the_cluster_settings_are_larger(name):
    usual, large = (Pipeline.load(each).record for each in (name, f"{name}/cluster"))
    assert large["problem"]["kmax"] > usual["problem"]["kmax"]


def test_the_forcing_problem_with_walls_has_the_exact_linear_posterior_and_figures():
    changes = ["problem.boundary=walls", "problem.kmax=2", "problem.steps=3"]
    assert dawf.check_derivatives(Pipeline.load("white-noise-forcing", changes).problem())
    pipeline = Pipeline.load("white-noise-forcing", [*changes, "problem.nonlinear=false"])
    problem = pipeline.problem()
    result = dawf.run(problem, dawf.PCN(draws=500, thin=1, warmup=100, step=1), quiet=True)
    exact, paths = exact_posterior(problem), problem.prior.transform(np.eye(problem.prior.size))
    draws = result["posterior"]["W"].values.reshape(4, 500, -1)
    assert_moments(draws, exact.mean @ paths, np.diag(paths.T @ exact.cov @ paths))
    assert len(pipeline.figures(result)) == 3


@pytest.mark.parametrize("kind", ["white", "coloured"])
def test_a_truncated_solver_has_exact_derivatives(kind):
    fine, flow = (NavierStokes(kmax=kmax, length=2, viscosity=0.1, dt=0.01) for kmax in (4, 2))
    times, scale = [0.01, 0.02, 0.03], fine.basis.orders**-2
    model = ObservedFlow(
        flow=flow,
        times=times,
        observe=GridVelocity(basis=flow.basis, n=6),
        initial=velocity_prior(fine.basis, smoothness=2),
        forcing=dawf.QWiener(times=times, rates=scale)
        if kind == "white"
        else dawf.OrnsteinUhlenbeck(times=times, sd=10 * scale, timescale=0.02),
        basis=fine.basis,
    )
    assert dawf.check_derivatives(model.problem(data=np.zeros((3, 2, 6, 6)), sd=1))


def test_a_forecast_past_the_data_adds_the_forcing_that_is_still_to_come():
    changes = ["problem.kmax=1", "problem.steps=2", "problem.nonlinear=false"]
    problem = Pipeline.load("white-noise-forcing", changes).problem()
    result = short_run(problem, dawf.PCN(draws=500, thin=1, warmup=100, step=1))
    found = dawf.forecast(problem, result, [0.01, 0.02, 0.3], quiet=True)["posterior"]["prediction"]
    np.testing.assert_allclose(found[:, :, :2], result["posterior"]["velocity"])
    squared = (found["k1"] ** 2 + found["k2"] ** 2).values
    rate = 0.1 * np.pi**2 * squared
    innovation = found[:, :, 2] - np.exp(-0.28 * rate) * found[:, :, 1]
    assert_moments(innovation, 0, -np.expm1(-0.56 * rate) / (2 * rate) / squared**2)
