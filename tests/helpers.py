"""Problems with exact answers, and checks whose tolerance is the Monte Carlo error."""

import subprocess
import sys
import time
import warnings

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

import dawf
from dawf.store.journal import Journal

SIGMAS = 4.5  # one false alarm in 150,000 comparisons
DAWF = [sys.executable, "-m", "dawf"]


class Linear:
    """A linear Gaussian problem with a non-zero prior mean, and its exact solution."""

    def __init__(self, size=3, observations=4, sd=0.5):
        rng = np.random.default_rng(0)
        self.matrix, self.sd = rng.standard_normal((observations, size)), sd
        self.prior_mean = np.linspace(3, -1, size)
        self.prior_cov = 0.5 ** np.abs(np.subtract.outer(range(size), range(size)))
        predicted = self.matrix @ self.prior_mean
        spread = self.matrix @ self.prior_cov @ self.matrix.T + sd**2 * np.eye(observations)
        self.data = rng.multivariate_normal(predicted, spread, method="cholesky")
        gain = self.prior_cov @ self.matrix.T @ np.linalg.inv(spread)
        self.mean = self.prior_mean + gain @ (self.data - predicted)
        self.cov = self.prior_cov - gain @ self.matrix @ self.prior_cov
        self.log_evidence = stats.multivariate_normal(predicted, spread).logpdf(self.data)

    def problem(self, **changes):
        matrix = self.matrix
        parts = {
            "prior": dawf.Gaussian(mean=self.prior_mean, cov=self.prior_cov),
            "forward": lambda u: matrix @ u,
            "data": self.data,
            "noise": dawf.Gaussian(sd=self.sd),
        }
        return dawf.InverseProblem(**parts | changes)


def assert_mean(draws, expected):
    """`draws` is (chain, draw, ...)."""
    draws = np.asarray(draws, dtype=float)
    error = array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean")
    assert np.all(error < 0.1 * draws.std(axis=(0, 1))), "too few effective draws to tell"
    np.testing.assert_array_less(np.abs(draws.mean(axis=(0, 1)) - expected), SIGMAS * error)


def assert_moments(draws, mean, variance):
    assert_mean(draws, mean)
    assert_mean((np.asarray(draws) - mean) ** 2, variance)


def assert_evidence(result, expected, largest_error=0.2):
    estimate, error = (float(result["evidence"][n]) for n in ("log_evidence", "log_evidence_se"))
    assert error < largest_error
    assert abs(estimate - expected) < SIGMAS * error + 1e-6


def short_run(*args, **kwargs):
    """A run that is not meant to converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dawf.DawfWarning)
        return dawf.run(*args, quiet=True, **kwargs)


def assert_same_bits(first, second):
    assert first.attrs == second.attrs
    assert set(first.groups) == set(second.groups)
    for group in first.groups:
        assert first[group].to_dataset().equals(second[group].to_dataset()), group


def command(*arguments, **options):
    return subprocess.run(
        [*DAWF, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def committed_step(store):
    journal = Journal(store)
    return journal.read().step if journal.record.exists() else -1
