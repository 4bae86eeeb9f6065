"""What a method will ask of a model, worked out from its plan."""

import math
from typing import Any, NamedTuple

from dawf.core.protocols import Plan
from dawf.methods.kalman.methods import ESMDA, Kalman
from dawf.methods.mcmc import sampling, scouts
from dawf.methods.mcmc.methods import SMC, Sampler
from dawf.methods.summaries import fit_draws
from dawf.methods.variational import ensemble_fit, optimum
from dawf.methods.variational.map import MAP

# These depend on the data, so typical values stand in.
SMC_STAGES, SMC_MOVES = 8, 10
DESCENT_SOLVES, LAPLACE_PRODUCTS = 100, 250


class Cost(NamedTuple):
    solves: int
    workers: int
    """How many solves can run at once."""
    rough: bool = False


def cost(method: Any, problem: Any, plan: Plan) -> Cost | None:
    """None for a method of the user's own."""
    if isinstance(method, Sampler):
        return _sampling(method, problem, plan)
    if isinstance(method, SMC):
        moves = SMC_STAGES * min(SMC_MOVES, method.max_moves) * max(1, method.leaps)
        return Cost(method.particles * moves + _fit(problem, plan), method.particles, rough=True)
    if isinstance(method, MAP):
        return Cost(laplace_solves(problem, method.starts), method.starts, rough=True)
    if isinstance(method, ESMDA):
        return Cost(method.members * (plan.steps + 1), method.members)
    if isinstance(method, Kalman):
        return Cost(plan.steps * (problem.space.size + 3), 1)
    if members := plan.settings.get("members"):
        return Cost(members * (plan.steps + len(method.lead_times)), members)
    return None


def laplace_solves(problem: Any, starts: int = optimum.STARTS) -> int:
    return starts * DESCENT_SOLVES + 2 * min(problem.prior.size, LAPLACE_PRODUCTS)


def _sampling(method: Sampler, problem: Any, plan: Plan) -> Cost:
    side_by_side, size = method.chains * method.temperatures, problem.prior.size
    solves = side_by_side * plan.steps * max(1, method.leaps) + _fit(problem, plan)
    walk = min(plan.settings["warmup"] // sampling.WARMUP_PER_SCOUT_STEP, 50 * (size + 2))
    if method.temperatures == 1 and size <= scouts.MAX_UNKNOWNS:
        solves += scouts.GROUPS * scouts.SCOUTS * walk * (walk >= sampling.FEWEST_SCOUT_STEPS)
    solves += fit_draws(problem)
    early = method.target_ess or method.target_r_hat or problem.surrogate
    return Cost(solves, side_by_side, rough=bool(early))


def _fit(problem: Any, plan: Plan) -> int:
    if plan.settings["reference"] == "ensemble":
        sweeps = math.ceil(ensemble_fit.MAX_ITERATIONS / 2)
        return min(
            ensemble_fit.MAX_SOLVES, sweeps * (problem.prior.size + len(ensemble_fit.STRIDES))
        )
    return laplace_solves(problem) if plan.settings["reference"] == "laplace" else 0
