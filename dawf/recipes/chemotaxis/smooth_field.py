"""Smooth Gaussian fields with few white coordinates, however fine the grid."""

import itertools
import math

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.memory import require_memory
from dawf.core.variables import Variable
from dawf.problem.priors.base import ArrayPrior

CUTOFF = 3.0  # in wavenumbers times the length; the first mode left out has 1% of the variance
MAX_MODES = 5000


class SmoothField(ArrayPrior):
    """A periodic field of unit variance, whose correlation is near exp(−r²/2·length²).

    `positions` is (..., d). A last axis of independent fields follows if `components` is given.
    """

    def __init__(
        self, *, positions: Array, period: float, length: float, components: tuple[int, ...] = ()
    ) -> None:
        *grid, dimension = positions.shape
        unit = 2 * np.pi / period
        reach = int(CUTOFF / (length * unit))
        if 2 * reach >= grid[0] or (2 * reach + 1) ** dimension > MAX_MODES:
            raise InputError(
                f"A correlation length of {length:g} needs more than {MAX_MODES:,} modes, or more "
                "than the grid holds. Lengthen it."
            )
        waves = unit * np.array(list(itertools.product(range(-reach, reach + 1), repeat=dimension)))
        waves = waves[np.linalg.norm(waves, axis=1) * length <= CUTOFF]
        require_memory(24 * len(waves) * math.prod(grid), "This prior", "Raise its `length`.")
        variances = np.exp(-np.vecdot(waves, waves) * length**2 / 2)
        phases = positions.reshape(-1, dimension) @ waves.T
        # Hartley's basis: the waves k and −k share a cosine and a sine between them.
        self._root = (np.cos(phases) + np.sin(phases)) * np.sqrt(variances / variances.sum())
        self._fields = math.prod(components)
        super().__init__("u", Variable((*grid, *components)), len(waves) * self._fields)

    def transform(self, white: Array) -> Array:
        return (self._root @ white.reshape(len(white), -1, self._fields)).reshape(len(white), -1)

    def latent_adjoint(self, cotangent: Array) -> Array:
        pulled = self._root.T @ cotangent.reshape(len(cotangent), -1, self._fields)
        return pulled.reshape(len(cotangent), -1)

    def latent_variance(self) -> Array:
        return np.ones(self.layout.size)
