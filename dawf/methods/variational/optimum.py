"""Modes of the posterior in white coordinates, by SciPy's L-BFGS. This is 4D-Var."""

from typing import NamedTuple

import numpy as np
import scipy.optimize

from dawf.core.arrays import Array
from dawf.core.errors import ModelError
from dawf.core.randomness import Purpose, generator
from dawf.methods.variational.low_rank import LowRank
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import MAX_TRIES, fails_everywhere

STARTS = 7
ITERATIONS = 200  # between restarts, which is where a run can resume
STOPPED_BY_CALLBACK = 99
FAR = 5.0  # standard deviations
RIVAL = 10.0  # a mode this much less likely may still hold much of the mass
TEMPER = "The posterior has several modes, and the result may weigh them wrongly or miss some."


class Optimum(NamedTuple):
    white: Array
    cost: Array
    """The misfit plus half the squared norm of `white`."""
    settled: Array
    solves: Array


def first_guess(problem: InverseProblem, seed: int, start: int) -> Optimum:
    """A point where the model works: the prior's centre, and then its draws in opposite pairs."""
    rng, error = generator(seed, Purpose.OPTIMISE, (start + 1) // 2), None
    for attempt in range(MAX_TRIES):
        white = rng.standard_normal(problem.prior.size) * (-1) ** start * bool(start or attempt)
        with np.errstate(all="ignore"):
            found = problem.evaluate(white[None], gradient=True)
        cost = found.misfit[0] + white @ white / 2
        if np.isfinite(cost) and np.isfinite(found.gradient).all():
            return Optimum(white, np.array(cost), np.array(False), np.array(attempt + 1))
        error = error or found.errors.get(0)
    raise ModelError(fails_everywhere(problem, error, MAX_TRIES))


@np.errstate(all="ignore")
def descend(problem: InverseProblem, task: tuple[Optimum, float]) -> Optimum:
    """Some more iterations, until one gains less than the task's tolerance."""
    last, tolerance = task
    if last.settled:
        return last

    def cost(white: Array) -> tuple[float, Array]:
        """Less the last one, so that the tolerance does not depend on the likelihood's constant."""
        found = problem.evaluate(white[None], gradient=True)
        value = found.misfit[0] + white @ white / 2 - last.cost
        if not (np.isfinite(value) and np.isfinite(found.gradient).all()):
            offset = white - last.white  # a wall, which the line search backs away from
            return 1 + offset @ offset, 2 * offset
        return value, found.gradient[0] + white

    history = [0.0]

    def stop_when_level(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        if len(history) > 3 and history[-4] - history[-1] < tolerance:
            raise StopIteration

    options = {"maxiter": ITERATIONS, "maxcor": 10, "ftol": 0, "gtol": 0, "maxls": 40}
    result = scipy.optimize.minimize(
        cost, last.white, jac=True, method="L-BFGS-B", options=options, callback=stop_when_level
    )
    # A line search that broke down, or the last iteration, calls for a restart if there was a gain.
    settled = np.array(result.status == STOPPED_BY_CALLBACK or result.fun > -tolerance)
    return Optimum(result.x, np.array(last.cost + result.fun), settled, last.solves + result.nfev)


def has_rival(optima: list[Optimum], best: LowRank) -> bool:
    """Whether another start ended far from the best, and nearly as high."""
    costs = np.array([each.cost for each in optima])
    far = best.squared_distance(np.array([each.white for each in optima])) > FAR**2
    # Across one valley the cost rises with the distance. An unfinished descent is no second mode.
    return bool((far & (costs - costs.min() < RIVAL)).any())
