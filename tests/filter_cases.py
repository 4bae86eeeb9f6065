"""A linear filtering problem, and textbook answers to it."""

import numpy as np
import scipy.linalg
from helpers import short_run
from scipy import stats

import dawf


class LinearSystem:
    def __init__(self, size=3, observed=2, cycles=6, seed=0):
        rng = np.random.default_rng(seed)
        self.matrix = 0.9 * stats.ortho_group.rvs(size, random_state=rng)
        self.observe = rng.standard_normal((observed, size))
        self.mean, self.cov = np.linspace(2, -1, size), np.eye(size) + 0.3
        self.kick, self.noise = 0.1 * np.eye(size) + 0.02, 0.3 * np.eye(observed) + 0.1
        self.data = dawf.twin(**self.parts(), times=cycles, seed=seed).data.copy()
        self.data[1, 0] = self.data[3 % cycles] = np.nan

    def parts(self):
        return {
            "initial": dawf.Gaussian(mean=self.mean, cov=self.cov),
            "advance": self.matrix,
            "observe": self.observe,
            "noise": dawf.Gaussian(cov=self.noise),
            "model_noise": dawf.Gaussian(cov=self.kick),
        }

    def problem(self, **changes):
        return dawf.FilteringProblem(**self.parts() | {"data": self.data} | changes)

    def given_data_until(self, last, later=0):
        """Every state's mean and variance, and the evidence, from their joint Gaussian."""
        size, count = len(self.mean), len(self.data) + later
        power = [np.linalg.matrix_power(self.matrix, n) for n in range(count + 1)]
        zero = np.zeros((size, size))
        spread = np.block(
            [
                [power[t - s] if s <= t else zero for s in range(count + 1)]
                for t in range(1, count + 1)
            ]
        )
        mean = spread[:, :size] @ self.mean
        cov = spread @ scipy.linalg.block_diag(self.cov, *[self.kick] * count) @ spread.T
        data = self.data[: last + 1].ravel()
        used = np.flatnonzero(~np.isnan(data))
        observe = np.kron(np.eye(count), self.observe)[used]
        total = observe @ cov @ observe.T + np.kron(np.eye(count), self.noise)[np.ix_(used, used)]
        gain = cov @ observe.T @ np.linalg.inv(total)
        evidence = stats.multivariate_normal(observe @ mean, total).logpdf(data[used])
        moments = mean + gain @ (data[used] - observe @ mean), np.diag(cov - gain @ observe @ cov)
        return *(each.reshape(count, size) for each in moments), evidence


def stay(state, start, stop):
    return state


def one_analysis(members, method, **parts):
    """The members after one analysis of those given."""
    parts = {"advance": stay, "times": [0]} | parts
    parts["data"] = np.asarray(parts["data"])[None]
    problem = dawf.FilteringProblem(initial=members, **parts)
    return short_run(problem, method)["ensemble"].to_dataset()["u"].values


def dense_etkf(members, predicted, data, precision):
    """Hunt, Kostelich and Szunyogh's formulas, as they stand."""
    count, mean = len(members), members.mean(axis=0)
    anomalies = predicted - predicted.mean(axis=0)
    values, vectors = np.linalg.eigh(
        (count - 1) * np.eye(count) + anomalies @ precision @ anomalies.T
    )
    shift = (vectors / values) @ vectors.T @ anomalies @ precision @ (data - predicted.mean(axis=0))
    return mean + ((vectors * np.sqrt((count - 1) / values)) @ vectors.T + shift) @ (members - mean)
