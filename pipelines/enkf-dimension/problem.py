"""One EnKF analysis with a small ensemble, as the state grows.

This is the last claim of Mandel, Beezley, Cobb and Kwiatkowski's slides on the convergence of the
EnKF. The state is the coefficients of Σ x_k cos(ks), with variances k^-decay, seen at 25 points.
"""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

import dawf

SENSORS = 25


def one_analysis(*, size: PositiveInt, decay: NonNegativeFloat, seed: int) -> dawf.FilteringProblem:
    k = np.arange(1.0, size + 1)
    variances = k**-decay
    observe = np.cos(np.outer((np.arange(SENSORS) + 0.5) * np.pi / SENSORS, k))
    problem = dawf.twin(
        initial=dawf.Gaussian(cov=variances),
        advance=lambda state, start, stop: state,
        observe=observe,
        noise=dawf.Gaussian(sd=1),
        times=[0],
        seed=seed,
    )
    # The Kalman mean, without the size × size covariance that dawf.Kalman would carry.
    cross = variances[:, None] * observe.T
    exact = cross @ np.linalg.solve(observe @ cross + np.eye(SENSORS), problem.data[0])
    return problem.with_constants({"kalman_mean": ("coefficient", exact)})


def error(problem: dawf.FilteringProblem, method: dawf.EnKF, seed: int) -> dict[str, float]:
    result = dawf.run(problem, method, seed=seed)
    gap = result["analysis"]["mean"].values[0] - result["constant_data"]["kalman_mean"].values
    return {"error": float(np.linalg.norm(gap))}
