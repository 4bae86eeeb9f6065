"""The Gaussian likelihood of scattered velocities, at a cost that does not grow with their number.

A product of two flows has modes up to 2·kmax. So its weighted sum over any points equals its sum
over a grid of 4·kmax + 1 points a side, under weights that are found once.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, real_array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.models.scattered import ScatteredVelocity

PIECE = 2048  # observations


class ScatteredLikelihood:
    """Of `data` (observation, 2), in which NaN is missing, with the standard deviations `sd`."""

    def __init__(self, *, observe: ScatteredVelocity, data: ArrayLike, sd: ArrayLike) -> None:
        values, spread = real_array(data, "The data"), real_array(sd, "sd")
        shape = observe.points.shape
        if values.shape != shape or spread.shape not in ((), (shape[0], 1), shape):
            raise InputError(
                f"The data must have shape {shape}, and sd that or none, not {values.shape} and "
                f"{spread.shape}."
            )
        present, spread = ~np.isnan(values), np.broadcast_to(spread, shape)
        if np.isinf(values).any() or not (np.isfinite(spread) & (spread > 0))[present].all():
            raise InputError("Every value that is not missing must be finite, with a positive sd.")
        precision, values = np.where(present, spread, np.inf) ** -2.0, np.nan_to_num(values)
        self.observe, self.nodes = observe, observe.nodes
        self._grid = scipy.fft.next_fast_len(4 * observe.basis.kmax + 1, real=True)
        self._weights = _grid_weights(observe, precision, self._grid)
        self._pull = observe.adjoint(precision * values)
        scales = np.log(spread[present] * np.sqrt(2 * np.pi)).sum()
        self._constant = -scales - np.vdot(precision * values, values) / 2

    def __call__(self, path: ArrayLike) -> Array:
        """(..., node, size) -> (...): the log-likelihood, with its normalising constant."""
        return self._evaluate(path, gradient=False)[0]

    def with_gradient(self, path: ArrayLike) -> tuple[Array, Array]:
        return self._evaluate(path, gradient=True)

    def _evaluate(self, path: ArrayLike, gradient: bool) -> tuple[Array, Array]:
        checked, observe = self.observe.checked(path), self.observe
        paths = checked.reshape(-1, *self._pull.shape)
        values, slopes = np.empty(len(paths)), np.empty(paths.shape if gradient else 0)
        for member, own in enumerate(paths):  # one at a time, to stay in the cache
            fields = observe.basis.velocity(own * observe.smoothing, self._grid)
            flat = fields.reshape(len(own), -1)
            values[member] = np.vdot(own, self._pull) - _quadratic(flat, self._weights) / 2
            if gradient:
                weighed = _weigh(flat, self._weights).reshape(fields.shape)
                slopes[member] = (
                    self._pull - observe.basis.velocity_adjoint(weighed) * observe.smoothing
                )
        values = values.reshape(checked.shape[:-2]) + self._constant
        return values, slopes.reshape(checked.shape) if gradient else slopes


def _grid_weights(observe: ScatteredVelocity, precision: Array, grid: int) -> Array:
    """(node, with itself or with the next, component and grid point)."""
    reach = 2 * observe.basis.kmax
    spectra = np.zeros((len(observe.nodes), 2, 2, 2 * reach + 1, reach + 1), complex)
    for rows, weights, along_x, along_y in _pieces(observe, reach):
        for node, weight in weights.items():
            for offset in range(1 + (node + 1 in weights)):
                own = weight * weights[node + offset] * precision[rows].T
                spectra[node, offset] += (along_x.T * own[:, None]) @ along_y[:, reach:]
    padded = np.zeros((*spectra.shape[:3], grid, reach + 1), complex)
    padded[..., np.arange(-reach, reach + 1), :] = spectra.conj()
    return scipy.fft.irfft2(padded, (grid, grid)).reshape(len(spectra), 2, -1)


def _pieces(
    observe: ScatteredVelocity, reach: int
) -> Iterator[tuple[Array, dict[int, Array], Array, Array]]:
    """Observations between two nodes: their rows, their weights on each, and exp(ikx) and
    exp(iky) for k from −reach to reach."""
    order = np.argsort(observe.node, kind="stable")
    for between in np.split(order, np.flatnonzero(np.diff(observe.node[order])) + 1):
        for rows in np.array_split(between, math.ceil(len(between) / PIECE)):
            node, share, turn = observe.node[rows[0]], observe.share[rows], observe.turns[rows].T
            powers = np.repeat(turn[..., None], reach, axis=2).cumprod(axis=2)
            x, y = np.dstack([powers[..., ::-1].conj(), np.ones(turn.shape), powers])
            yield rows, {node: 1 - share} | ({node + 1: share} if share.any() else {}), x, y


@compiled
def _quadratic(fields: Array, weights: Array) -> float:
    total = 0.0
    for node in range(len(fields)):
        here, later = fields[node], fields[min(node + 1, len(fields) - 1)]
        own, shared = weights[node, 0], weights[node, 1]
        for i in range(len(here)):
            total += here[i] * (own[i] * here[i] + 2 * shared[i] * later[i])
    return total


@compiled
def _weigh(fields: Array, weights: Array) -> Array:
    """Half the gradient of `_quadratic`. The last node shares nothing, so indices may wrap."""
    out = np.empty_like(fields)
    for node in range(len(fields)):
        earlier, here, later = fields[node - 1], fields[node], fields[(node + 1) % len(fields)]
        before, own, after, row = (
            weights[node - 1, 1],
            weights[node, 0],
            weights[node, 1],
            out[node],
        )
        for i in range(len(here)):
            row[i] = before[i] * earlier[i] + own[i] * here[i] + after[i] * later[i]
    return out
