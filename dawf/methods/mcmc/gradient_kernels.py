"""Kernels that follow the gradient, and still do not slow as a mesh is refined."""

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.normals import standard_normal
from dawf.methods.mcmc.chains import Chains, metropolis
from dawf.methods.mcmc.target import Target

DIVERGED = 40.0
LONGEST_KICK = 2.0  # in units of a typical velocity


def mala_step(
    chains: Chains,
    target: Target,
    step: Array,
    rng: Generator,
    leapfrog: int = 1,
    adjusted: bool = True,
) -> tuple[Chains, Array]:
    """Kick by the potential, turn exactly as under N(0, I), and kick again.

    One leap is ∞-MALA, and several are Hamiltonian Monte Carlo. Their number is random, up to
    `leapfrog`, so that no direction can come full circle every time.
    """
    velocity, kick = standard_normal(rng, chains.position.shape), np.tan(np.arcsin(step) / 2)
    before, proposal, force = _energy(chains, velocity), chains, target.gradient(chains)
    failed, low, high = np.zeros(len(step), bool), before, before
    for _ in range(rng.integers(leapfrog // 2 + 1, leapfrog + 1)):
        _kick(velocity, force, kick)
        position = _turn(proposal.position, velocity, step)
        position[failed] = chains.position[failed]  # the model is spared what would come next
        proposal = target.evaluate(position)
        force = target.gradient(proposal)
        _kick(velocity, force, kick)
        after = _energy(proposal, velocity)
        # The range of the energy is the same along the way back, so to give up by it is exact.
        low, high = np.minimum(low, after), np.maximum(high, after)
        failed |= ~(high - low < (DIVERGED if leapfrog > 1 else np.inf))
        if failed.all():
            break
    accepted = ~failed & metropolis(before - after, rng)
    # Unadjusted, the rate at which moves would have been accepted still sets the step.
    return chains.replace_where(accepted if adjusted else ~failed, proposal), accepted


def _energy(chains: Chains, velocity: Array) -> Array:
    return (
        chains.potential
        + (np.vecdot(chains.position, chains.position) + np.vecdot(velocity, velocity)) / 2
    )


@compiled
def _kick(velocity: Array, force: Array, kick: Array) -> None:
    """Any force keeps the move exact. A bounded one brings a chain in from far away."""
    longest = LONGEST_KICK * np.sqrt(velocity.shape[1] + 4)
    for row in range(len(velocity)):
        length = kick[row, 0] * np.sqrt((force[row] ** 2).sum())
        if 0 < length < np.inf:
            velocity[row] -= kick[row, 0] * min(1, longest / length) * force[row]


@compiled
def _turn(position: Array, velocity: Array, step: Array) -> Array:
    """Returns the new position, and turns `velocity` in place."""
    turned = np.empty(position.shape)
    for row in range(len(position)):
        sine, cosine = step[row, 0], np.sqrt(1 - step[row, 0] ** 2)
        for i in range(position.shape[1]):
            turned[row, i] = cosine * position[row, i] + sine * velocity[row, i]
            velocity[row, i] = cosine * velocity[row, i] - sine * position[row, i]
    return turned
