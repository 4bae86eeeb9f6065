"""Delayed acceptance: several steps on a cheap model, and one correction by the costly one."""

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.methods.mcmc.chains import Chains, metropolis
from dawf.methods.mcmc.kernels import Kernel
from dawf.methods.mcmc.target import Target

DIRECT_SHARE = 0.05  # of moves skip the surrogate, so that chains also reach where it is far off


def delayed(kernel: Kernel, steps: int) -> Kernel:
    """`kernel` must be reversible. The rate returned is the share of cheap steps that last."""

    def move(chains: Chains, target: Target, step: Array, rng: Generator) -> tuple[Chains, Array]:
        if rng.random() < DIRECT_SHARE:
            return kernel(chains, target, step, rng)
        cheap, rate = target.surrogate(), np.zeros(len(step))
        first = last = cheap.evaluate(chains.position)
        for _ in range(steps):
            last, accepted = kernel(last, cheap, step, rng)
            rate += accepted / steps
        moved = np.flatnonzero(rate)
        if not moved.size:
            return chains, 0 * rate
        proposal = chains.with_rows(moved, target.take(moved).evaluate(last.position[moved]))
        correction = (chains.potential - proposal.potential) - (first.potential - last.potential)
        accepted = metropolis(correction, rng)
        return chains.replace_where(accepted, proposal), rate * accepted

    return move
