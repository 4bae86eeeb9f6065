"""Short annealed walks from the prior, for far modes that a few chains may all have missed."""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.model import Solver
from dawf.core.randomness import Purpose, generator
from dawf.methods.mcmc.kernels import walk_step
from dawf.methods.mcmc.ledger import Ledger
from dawf.methods.mcmc.setup import Setup
from dawf.methods.mcmc.target import Target

GROUPS, SCOUTS = 4, 4
MAX_UNKNOWNS = 32
ACCEPTANCE, GAIN = 0.3, 0.3
ANNEALED_BY = 0.7
MARGIN = 8  # in the log density, plus one for each unknown, since a wider mode is lower


@np.errstate(all="ignore")
def scout(
    setup: Setup, task: tuple[int, int], solver: Solver | None = None
) -> tuple[Array, Array, int]:
    """Where a group ends: its parameters, its negative log posterior density, and its solves."""
    group, steps = task
    ledger, step = Ledger(setup.problem, None, solver), np.full((SCOUTS, 1), 0.5)
    rng = ledger.rng = generator(setup.seed, Purpose.SCOUT, group)
    chains = Target(ledger, np.ones(SCOUTS)).scatter(rng, lambda: ledger.failures.clear())
    for beta in setup.schedule.hottest ** (1 - np.arange(steps) / (ANNEALED_BY * steps)).clip(
        min=0
    ):
        target = Target(ledger, np.full(SCOUTS, beta))
        chains, accepted = walk_step(target.adopt(chains), target, step, rng)
        step = (step * np.exp(GAIN * (accepted - ACCEPTANCE))[:, None]).clip(max=1)
        ledger.failures.clear()
    return chains.values, cost(chains.misfit, chains.white), ledger.solves


def cost(misfit: Array, white: Array) -> Array:
    return misfit + np.vecdot(white, white) / 2


def found_another_mode(ends: Array, costs: Array, draws: Array, usual_cost: float) -> bool:
    """Whether a scout ended about as high as the chains are, yet further from all their `draws`
    than those are from one another."""
    low, high = draws.min(axis=0), draws.max(axis=0)
    far = ((ends < 2 * low - high) | (ends > 2 * high - low)).any(axis=1)
    return bool((far & (costs < usual_cost + MARGIN + ends.shape[1])).any())
