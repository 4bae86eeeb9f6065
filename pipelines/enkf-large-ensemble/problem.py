"""Ensemble Kalman filters on a random field, against the exact filter.

These are claims of Mandel, Beezley, Cobb and Kwiatkowski's slides on the convergence of the EnKF.
The field is Σ x_k cos(ks) on (0, π), and its coefficients have the variances 1/k².
"""

from dataclasses import replace

import numpy as np
import xarray as xr
from pydantic import PositiveInt

import dawf
from dawf.models import Linear

SENSORS = 25  # few, because point values are not a bounded operator
NOISE = 0.5


def random_field(
    *, size: PositiveInt = 128, cycles: PositiveInt = 3, seed: int
) -> dawf.FilteringProblem:
    """The field diffuses, is forced at random, and is observed at points."""
    k = np.arange(1, size + 1)
    return dawf.twin(
        initial=dawf.Gaussian(sd=1 / k),
        advance=Linear(matrix=np.diag(np.exp(-0.002 * k**2))),
        model_noise=dawf.Gaussian(sd=0.3 / k),
        observe=np.cos(np.outer((np.arange(SENSORS) + 0.5) * np.pi / SENSORS, k)),
        noise=dawf.Gaussian(sd=NOISE),
        times=cycles,
        seed=seed,
    )


def errors(problem: dawf.FilteringProblem, enkf: dawf.EnKF, seed: int) -> xr.Dataset:
    """Euclidean and Hilbert–Schmidt distances from the exact filter, after the last cycle."""
    filters = {"EnKF": enkf, "ETKF": dawf.ETKF(members=enkf.members, keep=["covariance"])}
    results = [dawf.run(problem, method, seed=seed) for method in filters.values()]
    exact = dawf.run(problem, dawf.Kalman(keep=["covariance"]))
    # The same seed gives the same initial members, model noise and perturbed data.
    coupled = dawf.run(problem, replace(enkf, gain="exact", keep=["ensemble"]), seed=seed)
    first, its_twin = (each["ensemble"]["u"].values[0] for each in (results[0], coupled))

    size = problem.space.size
    observed = [count for count in 2 * 4 ** np.arange(8) if count <= size]
    white_noise = [white_noise_error(size, count, enkf, seed) for count in observed]
    return xr.Dataset(
        {
            "mean_error": ("filter", [distance(each, exact, "mean") for each in results]),
            "covariance_error": (
                "filter",
                [distance(each, exact, "covariance") for each in results],
            ),
            "member_error": np.linalg.norm(first - its_twin),
            "white_noise_error": ("observed", white_noise),
        },
        {"filter": list(filters), "observed": observed},
    )


def white_noise_error(size: int, observed: int, enkf: dawf.EnKF, seed: int) -> float:
    """The error of the mean after one analysis of the first `observed` coefficients."""
    problem = dawf.twin(
        initial=dawf.Gaussian(sd=1 / np.arange(1, size + 1)),
        advance=np.eye(size),
        observe=np.eye(observed, size),
        noise=dawf.Gaussian(sd=NOISE),
        times=[0],
        seed=seed,
    )
    result = dawf.run(problem, replace(enkf, keep=[]), seed=seed)
    return distance(result, dawf.run(problem, dawf.Kalman()), "mean")


def distance(first: xr.DataTree, second: xr.DataTree, name: str) -> float:
    return float(
        np.linalg.norm(first["analysis"][name].values[-1] - second["analysis"][name].values[-1])
    )
