"""The local analysis: each domain of columns sees only nearby observations, tapered.

A domain needs A⁻¹x' and A^(-1/2)x' for its few columns x', where A = I + SSᵀ. One Chebyshev
recurrence gives both to rounding, for a fraction of the cost of decomposing A.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

from dawf.core.arrays import Array
from dawf.core.compiled import compiled

# The series are tabulated for spectra within [1, 1 + bound], at these bounds.
BOUNDS = 2.0 ** np.arange(-8, 8.1, 0.25)
MAX_DEGREE = 280
DECOMPOSITION = 12  # an SVD costs about this many products, for each singular value


class Domains(NamedTuple):
    """Groups of columns, and the observations near each, both in compressed sparse rows."""

    column_starts: Array
    columns: Array
    observation_starts: Array
    observations: Array
    taper: Array


def analyse_locally(
    members: Array, domains: Domains, anomalies: Array, innovation: Array, perturbations: Array
) -> Array:
    """Update `members`, (slot, member, column), in place. Returns which columns saw any data.

    `anomalies` is Sᵀ, with zero rows for missing observations. The ETKF has no `perturbations`.
    """
    return _analyse(members, *domains, anomalies, innovation, perturbations, *_series())


@functools.cache
def _series() -> tuple[Array, Array]:
    """Coefficients (bound, power, degree) for the powers -1 and -1/2, and the degree needed."""
    table = np.array([[_coefficients(bound, power) for power in (-1, -0.5)] for bound in BOUNDS])
    decay = (np.sqrt(1 + BOUNDS) - 1) / (np.sqrt(1 + BOUNDS) + 1)
    return table, np.minimum(np.ceil(np.log(1e-14) / np.log(decay)), MAX_DEGREE).astype(int)


def _coefficients(bound: float, power: float) -> Array:
    return chebinterpolate(lambda t: (1 + bound * (t + 1) / 2) ** power, MAX_DEGREE)


@compiled
def _analyse(
    members: Array,
    column_starts: Array,
    columns: Array,
    observation_starts: Array,
    observations: Array,
    taper: Array,
    anomalies: Array,
    innovation: Array,
    perturbations: Array,
    table: Array,
    degrees: Array,
) -> Array:
    slots, count, width = members.shape
    informed = np.zeros(width, np.bool_)
    for domain in range(len(column_starts) - 1):
        span = slice(observation_starts[domain], observation_starts[domain + 1])
        near, weight = observations[span], np.sqrt(taper[span])
        local, trace = np.empty((len(near), count)), 0.0
        for i in range(len(near)):
            for j in range(count):
                local[i, j] = weight[i] * anomalies[near[i], j]
                trace += local[i, j] ** 2
        if trace == 0:
            continue

        own = columns[column_starts[domain] : column_starts[domain + 1]]
        states, means = np.empty((slots * len(own), count)), np.empty(slots * len(own))
        for row in range(len(states)):
            states[row] = members[row % slots, :, own[row // slots]]
            means[row] = states[row].mean()
            states[row] -= means[row]
        level = np.searchsorted(BOUNDS, trace)
        if level < len(BOUNDS) and degrees[level] * len(states) < DECOMPOSITION * min(local.shape):
            gains, shrunk = _by_series(local, states, BOUNDS[level], table[level], degrees[level])
        else:
            gains, shrunk = _by_decomposition(local, states)

        for row in range(len(states)):
            updated = states[row] if len(perturbations) else shrunk[row]
            for i in range(len(near)):
                means[row] += gains[row, i] * weight[i] * innovation[near[i]]
                for j in range(count if len(perturbations) else 0):
                    updated[j] += gains[row, i] * (perturbations[near[i], j] - local[i, j])
            for j in range(count):
                members[row % slots, j, own[row // slots]] = means[row] + updated[j]
            informed[own[row // slots]] = True
    return informed


@compiled
def _by_series(
    local: Array, states: Array, bound: float, coefficients: Array, degree: int
) -> tuple[Array, Array]:
    """SᵀA⁻¹x' and A^(-1/2)x' for each row x' of `states`."""
    observations, count = local.shape
    gains, shrunk = np.empty((len(states), observations)), np.empty(states.shape)
    work = np.empty((4, count))
    for row in range(len(states)):
        before, term, solved, product = work[0], work[1], work[2], work[3]
        for j in range(count):
            before[j], term[j] = 0, states[row, j]
            solved[j], shrunk[row, j] = coefficients[0, 0] * term[j], coefficients[1, 0] * term[j]
        for order in range(1, degree + 1):
            np.dot(local, term, gains[row])
            np.dot(gains[row], local, product)
            twice = 1 if order == 1 else 2
            for j in range(count):
                before[j] = twice * (2 / bound * product[j] - term[j]) - before[j]
                solved[j] += coefficients[0, order] * before[j]
                shrunk[row, j] += coefficients[1, order] * before[j]
            before, term = term, before
        np.dot(local, solved, gains[row])
    return gains, shrunk


@compiled
def _by_decomposition(local: Array, states: Array) -> tuple[Array, Array]:
    left, singular, right = np.linalg.svd(local, full_matrices=False)
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    along = states @ right.T
    gains = (along * (singular / (1 + singular**2))) @ left.T
    return gains, states + (along * (1 / np.sqrt(1 + singular**2) - 1)) @ right
