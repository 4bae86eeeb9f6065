"""Periodic fields given by their spectrum."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, real_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.problem.priors.base import ArrayPrior
from dawf.problem.priors.gaussian import broadcast, non_negative
from dawf.problem.priors.grids import Circulant, Points, norm_on_grid


class Spectral(ArrayPrior):
    """A periodic Gaussian field in which the mode exp(i k·x) has the variance `spectrum(|k|)`.

    `points` holds the axes of a uniform grid, without the far end of the period. The variance at
    a point is the sum over all modes. A spectrum that is infinite at 0 leaves that mode out.
    """

    @keywords
    def __init__(
        self,
        *,
        points: Any,
        spectrum: Callable[[Array], ArrayLike],
        mean: ArrayLike = 0.0,
        name: str = "u",
    ) -> None:
        where = Points(points)
        if (spacing := where.spacing()) is None:
            raise InputError("The `points` of a Spectral field must be a uniform grid.")
        shape = where.variable.shape
        super().__init__(name, where.variable, where.variable.size)
        [self.mean] = broadcast({"mean": finite_array(mean, "`mean`")}, "a Spectral field", shape)

        cycles = [np.fft.fftfreq(n, step) for n, step in zip(shape, spacing, strict=True)]
        wavenumber = 2 * np.pi * norm_on_grid(cycles)[..., : shape[-1] // 2 + 1]
        with np.errstate(divide="ignore"):
            variance = real_array(spectrum(wavenumber), "The `spectrum`")
        [variance] = broadcast({"spectrum": variance}, "a Spectral field", wavenumber.shape)
        variance[(wavenumber == 0) & np.isposinf(variance)] = 0
        eigenvalues = self.size * non_negative(variance, "The `spectrum`")
        self._circulant = Circulant(eigenvalues, shape, shape)

    def transform(self, white: Array) -> Array:
        return self.mean.reshape(-1) + self._circulant(white)

    def latent_adjoint(self, cotangent: Array) -> Array:
        return self._circulant.adjoint(cotangent)

    def latent_variance(self) -> Array:
        return np.full(self.size, (self._circulant(np.eye(1, self.size)) ** 2).sum())
