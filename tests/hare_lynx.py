"""Hudson's Bay pelts and the Lotka-Volterra model, as a user would write them."""

import numba
import numpy as np
import pandas as pd
from scipy import stats
from shared_data import shared_file

import dawf

# From posteriordb's 10,000 reference draws: alpha, beta, gamma, delta, start (2), sigma (2).
MEAN = np.array([0.5469, 0.02775, 0.8001, 0.02409, 34.04, 5.936, 0.2481, 0.2510])
SD = np.array([0.0631, 0.00416, 0.0894, 0.00353, 2.92, 0.531, 0.0433, 0.0436])


@numba.njit
def log_populations(alpha, beta, gamma, delta, start):
    def rate(z):  # log hares + i log lynxes
        return complex(alpha - beta * np.exp(z.imag), delta * np.exp(z.real) - gamma)

    path, z, h = np.empty((21, 2)), complex(np.log(start[0]), np.log(start[1])), 0.1
    for year in range(21):
        path[year] = z.real, z.imag
        for _ in range(10):
            a = rate(z)
            b = rate(z + h / 2 * a)
            c = rate(z + h / 2 * b)
            z += h / 6 * (a + 2 * b + 2 * c + rate(z + h * c))
    return path


def positive_normal(mean, sd):
    return stats.truncnorm(-mean / sd, np.inf, mean, sd)


def problem():
    pelts = pd.read_csv(shared_file("data/hare-lynx.csv"))
    prior = {
        "alpha": positive_normal(1, 0.5),
        "beta": positive_normal(0.05, 0.05),
        "gamma": positive_normal(1, 0.5),
        "delta": positive_normal(0.05, 0.05),
        "start": stats.lognorm([1, 1], scale=10),
        "sigma": stats.lognorm([1, 1], scale=np.exp(-1)),
    }
    return dawf.InverseProblem(
        prior=dawf.Independent(prior),
        forward=lambda p: log_populations(
            p["alpha"], p["beta"], p["gamma"], p["delta"], p["start"]
        ),
        data=np.log(pelts[["hare", "lynx"]]),
        noise=dawf.Gaussian(sd="sigma"),
    )


def errors(result):
    """The worst error of a mean, in reference standard deviations, and the worst of an sd."""
    names = ("alpha", "beta", "gamma", "delta", "start", "sigma")
    draws = np.vstack(np.dstack([result["posterior"][name] for name in names]))
    return np.abs((draws.mean(0) - MEAN) / SD).max(), np.abs(draws.std(0) / SD - 1).max()
