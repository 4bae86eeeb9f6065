import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS, command, short_run
from scipy import stats
from shared_data import shared_file

import dawf
from dawf.app.pipeline import Pipeline


@pytest.mark.long
def test_the_poisson_benchmark_matches_the_published_means():
    folder = shared_file("data/poisson-benchmark")
    changes = [f"problem.measurements={folder / 'measurements.txt'}", "method.chains=2"]
    pipeline = Pipeline.load("poisson-benchmark", changes)
    problem, published = pipeline.problem(), pd.read_csv(folder / "posterior-means.csv")
    theta = np.loadtxt(folder / "input.3.txt")
    misfit = problem.evaluate((np.log(theta)[None] - 4) / 2).misfit - problem.misfit.constant
    assert -misfit[0] == pytest.approx(np.loadtxt(folder / "output.3.loglikelihood.txt"), rel=1e-9)

    result = short_run(problem, pipeline.method, seed=pipeline.seed)
    determined = published["two_sigma"] / published["mean"] < 1e-3
    errors = abs(result["posterior_mean"]["theta"].values / published["mean"] - 1)[determined]
    assert len(errors) == 26
    assert errors.median() < 0.01
    assert pipeline.figures(result)


@pytest.mark.parametrize(
    "changes",
    [
        ["problem.forcing=ornstein-uhlenbeck", "method.thin=3"],
        ["problem.forcing=none", "method.name=MAP"],
    ],
)
def test_4dvar_finds_a_truth_that_lies_within_its_errors(changes, tmp_path):
    options = [f"--set={each}" for each in ("problem.kmax=7", *changes)]
    done = command(
        "run", "weak-constraint-4dvar", "--out", tmp_path / "run.zarr", "--backend=serial", *options
    )
    assert done.returncode == 0, done.stderr
    result = dawf.open(tmp_path / "run.zarr")
    error = result["map"]["initial"] - result["constant_data"]["initial"]
    squares = (error**2 / result["posterior_variance"]["initial"]).values
    assert abs(squares.mean() - 1) < SIGMAS * stats.sem(squares)
    assert result["posterior_variance"]["initial"].sum() < 0.1 * 1.5**2  # of the prior's
    assert (tmp_path / "run-figures" / "estimates.png").exists()
