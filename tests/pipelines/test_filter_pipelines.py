import numpy as np
import pytest
from helpers import SIGMAS, command

import dawf
from dawf.models import NavierStokes, StochasticFlowAdvance


def run(name, folder, *changes):
    options = [f"--set={each}" for each in changes]
    done = command("run", name, "--out", folder / "run.zarr", *options)
    assert done.returncode == 0, done.stderr
    return dawf.open(folder / "run.zarr")


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "changes",
    [["problem.size=32", "sweep.method.members=[32, 256, 2048]", "sweep.replicates=24"], long([])],
)
def test_both_filters_converge_at_the_rate_one_half(changes, tmp_path):
    study = run("enkf-large-ensemble", tmp_path, *changes)["study"]
    for name in ("mean_error", "covariance_error", "member_error"):
        for p in (2, 4):
            np.testing.assert_allclose(
                dawf.fit_rate(study[name], "members", p=p)["rate"], -0.5, atol=0.1
            )
    white = np.sqrt((study["white_noise_error"] ** 2).mean("replicate"))
    assert (white.max("observed") < 1.5 * white.min("observed")).all()
    assert (tmp_path / "run-figures" / "convergence.png").exists()


@pytest.mark.long
def test_the_curse_of_dimensionality_follows_the_eigenvalues(tmp_path):
    table = [[1.35, 8.3, 26, 87], [0.74, 1.6, 2.1, 2.5], [0.36, 0.43, 0.44, 0.43]]
    squares = run("enkf-dimension", tmp_path)["study"]["error"] ** 2
    # The table comes from 200 trials too. Far fewer of these skewed squares misjudge their error.
    error = squares.std("replicate") * np.sqrt(2 / 200)
    assert (abs(squares.mean("replicate") - np.square(table)) < SIGMAS * error).all()


@pytest.mark.parametrize(
    "changes",
    [
        [
            "problem.grid=48",
            "problem.viscosity=0.04",
            "problem.dt=0.01",
            "problem.cycles=25",
            "problem.stochastic_forcing=0.02",
        ],
        long([]),
    ],
)
def test_the_flow_filter_tracks_the_truth_where_a_free_run_does_not(changes, tmp_path):
    result = run("navier-stokes-filter", tmp_path, *changes)
    assert not result.attrs["warnings"]
    assert result["scores"]["rmse"][-10:].max() < 0.1  # the noise of one sensor
    assert result["constant_data"]["free_run_rmse"].min() > 0.3


def test_a_pipeline_can_sweep_over_methods_with_no_code_of_its_own(tmp_path):
    changes = ['sweep.method.name=["ETKF", "EnKF"]', "sweep.method.localization.half_width=[2, 6]"]
    changes += ["method.localization.period=40", "problem.cycles=200", "figures.function=''"]
    study = run("lorenz96", tmp_path, *changes)["study"]
    assert study["rmse"].dims == ("method", "half_width")
    assert np.unique(study["rmse"]).size == 4
    assert study["rmse"].max() < 1


def test_lorenz96_runs_at_its_defaults(tmp_path):
    assert run("lorenz96", tmp_path)["scores"]["rmse"][400:].mean() < 0.21
    assert (tmp_path / "run-figures" / "tracking.png").exists()


def test_a_stochastic_flow_gains_the_variance_of_its_forcing_over_any_interval():
    flow = NavierStokes(kmax=2, length=1, viscosity=0, dt=0.1, nonlinear=False)
    advance = StochasticFlowAdvance(flow=flow, rates=np.full(flow.basis.size, 2.0))
    moved = flow.basis.project(
        advance(np.zeros((2000, 2, 8, 8)), 1, 1.23, np.random.default_rng(0))
    )
    assert abs(moved.var() / (2 * 0.23) - 1) < SIGMAS * np.sqrt(2 / moved.size)
