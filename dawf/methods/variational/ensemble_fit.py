"""A Gaussian fit without derivatives: the iterated ensemble Kalman smoother, with a member along
each axis of the present fit."""

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.model import Solver
from dawf.core.randomness import Purpose, generator
from dawf.methods.variational.low_rank import LowRank
from dawf.problem.inverse import InverseProblem

MAX_ITERATIONS = 12
MAX_SOLVES = 30_000
MAX_VALUES = 5 * 10**7  # unknowns times data
SPREAD = 0.1  # of the members, in the fit's standard deviations
SETTLED = 0.05
MEMBERS_AT_ONCE = 256
STRIDES = 2.0 ** -np.arange(8)


def suits(problem: InverseProblem) -> bool:
    misfit, size = problem.misfit, problem.prior.size
    usable = misfit is not None and misfit.level is None and not problem.model.stochastic
    return usable and 2 * size <= MAX_SOLVES and size * np.size(problem.data) <= MAX_VALUES  # type: ignore[arg-type]


@np.errstate(all="ignore")
def ensemble_fit(
    problem: InverseProblem, start: Array, seed: int, solve: Solver
) -> tuple[LowRank, int]:
    """From the prior's centre, or from `start` if the model fails there. Also counts the solves."""
    misfit, size, solves = problem.misfit, problem.prior.size, 0
    assert misfit
    rng = generator(seed, Purpose.MODEL)

    def residuals(white: Array) -> Array:
        nonlocal solves
        solves += len(white)
        return misfit.residuals(problem.evaluate(white, rng, solve).output)

    def best_of(points: Array) -> tuple[Array, Array, float]:
        found = residuals(points)
        costs = np.nan_to_num(np.vecdot(found, found) + np.vecdot(points, points), nan=np.inf) / 2
        return points[costs.argmin()], found[costs.argmin()], costs.min()

    mean, residual, cost = best_of(np.array([np.zeros(size), start]))
    fit = LowRank.of(mean, np.zeros(0), np.zeros((0, size)))
    for _ in range(min(MAX_ITERATIONS, MAX_SOLVES // size)):
        sd, changes = (1 + fit.eigenvalues) ** -0.5, []
        for first in range(0, size, MEMBERS_AT_ONCE):
            axes = np.eye(min(MEMBERS_AT_ONCE, size - first), size, first)
            changes.append(residuals(mean + SPREAD * fit.scale(axes, sd)) - residual)
        # A member that failed says nothing of its direction.
        jacobian = fit.scale(
            np.nan_to_num(np.concatenate(changes).T, posinf=0, neginf=0) / SPREAD, 1 / sd
        )
        _, singular, directions = scipy.linalg.svd(jacobian, full_matrices=False)
        fit = LowRank.of(mean, singular**2, directions)
        downhill = -fit.scale((residual @ jacobian + mean)[None], 1 / (1 + fit.eigenvalues))
        moved, found, lower = best_of(mean + STRIDES[:, None] * downhill)
        if lower < cost:
            mean, residual = moved, found
        gain, cost = cost - lower, min(cost, lower)
        if gain < SETTLED:
            break
    return fit._replace(mean=mean), solves
