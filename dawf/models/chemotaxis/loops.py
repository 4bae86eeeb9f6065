"""The compiled steps. Members and experiments go one at a time, so that each stays in the cache."""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled


@compiled
def keller_segel_steps(
    density: Array, start: tuple, end: tuple, derivative: Array, dt: float, steps: int
) -> None:
    """`start` and `end` hold D and Γ. The shape of `density` is (member, experiment, point)."""
    dimension, size = start[1].shape[1:]
    gradient, flux = np.empty((dimension, size)), np.empty(size)
    trial, change = np.empty(size), np.empty((dimension, size))
    for member in range(density.shape[0]):
        for experiment in range(density.shape[1]):
            rho = density[member, experiment]
            for stage in range(2 * steps):
                diffusion, drift = end if stage % 2 else start
                if stage % 2 == 0:
                    _copy(rho, trial)
                for a in range(dimension):
                    _differentiate(derivative, dimension - a, trial, gradient[a])
                for a in range(dimension):
                    for i in range(size):
                        flux[i] = -drift[member, a, i] * trial[i]
                    for b in range(dimension):
                        _add_product(diffusion[member, a, b], gradient[b], flux)
                    _differentiate(derivative, dimension - a, flux, change[a])
                for a in range(dimension):
                    _add(dt, change[a], trial)
                    _add(dt / 2, change[a], rho)


@compiled
def kinetic_steps(
    density: Array,
    excess: Array,
    start: tuple,
    end: tuple,
    derivative: Array,
    nodes: Array,
    weights: Array,
    epsilon: float,
    gamma: float,
    dt: float,
    steps: int,
) -> None:
    """`excess` is ε²g, (member, experiment, direction, point), give or take a constant in v.

    `start` and `end` hold 𝒦₁F and the parts of a `Resolvent` for the step gamma·dt.
    """
    (directions, dimension), size = nodes.shape, density.shape[2]
    implicit, equilibrium = gamma * dt, 1 / weights.sum()
    trial_rho, moment = np.empty(size), np.empty(size)
    streaming, change = np.empty(size), np.empty(size)
    trial_q, g = np.empty((directions, size)), np.empty((directions, size))
    gradient, slopes = np.empty((dimension, size)), np.empty((dimension, directions, size))
    known = slopes[0]  # free until g is found
    for member in range(density.shape[0]):
        for experiment in range(density.shape[1]):
            rho, q = density[member, experiment], excess[member, experiment]
            for stage in range(2 * steps):
                source, diagonal, left, right = end if stage % 2 else start
                if stage % 2 == 0:
                    _copy(rho, trial_rho)
                    _copy(q.ravel(), trial_q.ravel())
                for a in range(dimension):
                    _differentiate(derivative, dimension - a, trial_rho, gradient[a])
                for v in range(directions):
                    for i in range(size):
                        known[v, i] = trial_q[v, i] + implicit * source[member, v, i] * trial_rho[i]
                    for a in range(dimension):
                        _add(-implicit * equilibrium * nodes[v, a], gradient[a], known[v])
                _resolve(diagonal[member], left[member], right[member], known, moment, g)
                for a in range(dimension):
                    _differentiate(derivative, dimension - a, g.ravel(), slopes[a].ravel())
                for v in range(directions):
                    streaming[:] = 0
                    for a in range(dimension):
                        _add(nodes[v, a], slopes[a, v], streaming)
                    _add(-dt * weights[v], streaming, trial_rho)
                    _add(-dt * weights[v] / 2, streaming, rho)
                    for i in range(size):
                        # From the stage's own equation: to apply 𝒦 again would cost more.
                        tumbled = (epsilon**2 * g[v, i] - trial_q[v, i]) * (1 / gamma)
                        change[i] = tumbled - epsilon * dt * streaming[i]
                        trial_q[v, i] += change[i] - 2 * gamma * tumbled
                    _add(0.5, change, q[v])


@compiled
def _resolve(
    diagonal: Array, left: Array, right: Array, known: Array, moment: Array, out: Array
) -> None:
    directions, size = known.shape
    for v in range(directions):
        for i in range(size):
            out[v, i] = diagonal[v, i] * known[v, i]
    for k in range(len(left)):
        if len(right):
            moment[:] = 0
            for v in range(directions):
                _add_product(right[k, v], known[v], moment)
        for v in range(directions):
            _add_product(left[k, v], moment if len(right) else known[k], out[v])


@compiled
def _differentiate(derivative: Array, axis_from_end: int, fields: Array, out: Array) -> None:
    """`derivative` stacks the matrix and its transpose. On grids this small they beat an FFT."""
    n = derivative.shape[1]
    inner = n ** (axis_from_end - 1)
    if len(fields) <= 2 * n:  # in 1D, where a call to BLAS costs more than its arithmetic
        for first in range(0, len(fields), n):
            _combine_rows(fields[first : first + n], derivative[1], out[first : first + n])
        return
    if inner == 1:
        np.dot(fields.reshape((-1, n)), derivative[1], out.reshape((-1, n)))
        return
    for first in range(0, len(fields), n * inner):
        block = slice(first, first + n * inner)
        np.dot(derivative[0], fields[block].reshape((-1, inner)), out[block].reshape((-1, inner)))


@compiled
def _combine_rows(factors: Array, rows: Array, out: Array) -> None:
    """`factors` @ `rows`, four rows to a pass."""
    n = len(out)
    out[:] = 0
    for j in range(0, n - 3, 4):
        a, b, c, d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(n):
            out[i] += a * rows[j, i] + b * rows[j + 1, i] + c * rows[j + 2, i] + d * rows[j + 3, i]
    for j in range(n - n % 4, n):
        _add(factors[j], rows[j], out)


@compiled
def _copy(values: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = values[i]


@compiled
def _add(factor: float, values: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * values[i]


@compiled
def _add_product(factors: Array, values: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += factors[i] * values[i]
