"""Non-reversible parallel tempering: swaps, and where to put the rungs."""

import numpy as np
from scipy.special import erfinv

from dawf.core.arrays import Array
from dawf.core.compiled import compiled

# Where a replica is bound, for counting round trips.
NOWHERE, POSTERIOR, START = 0, 1, 2


def first_ladder(rungs: int, lowest: float) -> Array:
    """0, then geometric steps up to 1, the first of them about `lowest`."""
    if rungs == 1:
        return np.ones(1)
    beta = lowest * np.expm1(np.linspace(0, np.log1p(1 / lowest), rungs))
    beta[-1] = 1
    return beta


def even_out(beta: Array, rejection: Array) -> Array:
    """Move the inner rungs so that every swap is rejected about equally often."""
    # Rates saturate at 1. This is the distance between two Gaussians that would give them.
    distance = np.concatenate([[0], erfinv(rejection.clip(1e-3, 0.999)).cumsum()])
    # Distance grows like β at first, and then like log β.
    scale = beta[1] / np.expm1(min(2 * distance[1], 5))
    even = np.linspace(0, distance[-1], len(beta))
    moved = scale * np.expm1(np.interp(even, distance, np.log1p(beta / scale)))
    moved[-1] = 1
    return moved


@compiled
def swap(
    energy: Array, beta: Array, step: int, uniform: Array, rejection: Array, heading: Array
) -> tuple[Array, bool]:
    """Try the even pairs at even steps and the odd pairs at odd ones.

    Returns the new order of the replicas, and whether one has just ended a round trip. Adds every
    pair's chance of rejection to `rejection`, and carries `heading` along with the replicas.
    """
    order = np.arange(len(beta))
    for low in range(len(beta) - 1):
        high = low + 1
        chance = np.exp(min(0.0, (beta[high] - beta[low]) * (energy[high] - energy[low])))
        rejection[low] += 1 - chance
        if low % 2 == step % 2 and uniform[low] < chance:
            order[low], order[high] = high, low
            heading[low], heading[high] = heading[high], heading[low]
    returned = heading[0] == START
    heading[0] = POSTERIOR
    if heading[-1] == POSTERIOR:
        heading[-1] = START
    return order, returned
