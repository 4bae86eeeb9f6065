"""How well a forecast distribution matches the truth, value by value."""

import numpy as np
from scipy.special import ndtr

from dawf.core.arrays import Array
from dawf.core.compiled import compiled


def score_ensemble(members: Array, truth: Array, crps: Array, rank: Array) -> None:
    """Fill in each column's CRPS, and the number of its members below the truth."""
    _score_sorted(np.sort(members, axis=0), truth, crps, rank)


def gaussian_crps(error: Array, variance: Array) -> Array:
    sd = np.sqrt(variance)
    z = np.divide(error, sd, out=np.copysign(np.inf, error), where=sd > 0)
    return error * (2 * ndtr(z) - 1) + sd * (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)


@compiled
def _score_sorted(members: Array, truth: Array, crps: Array, rank: Array) -> None:
    count = len(members)
    crps[:], rank[:] = 0, 0
    for order in range(count):
        # Half the mean distance between two members is a weighted sum of the sorted ones.
        weight = (2 * order + 1 - count) / count
        for i in range(truth.size):
            error = members[order, i] - truth[i]
            crps[i] += (abs(error) - weight * error) / count
            # A tie counts half, so that a value that every member has right is not ranked last.
            rank[i] += (error < 0) + 0.5 * (error == 0)
