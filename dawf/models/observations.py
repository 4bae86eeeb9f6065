"""What can be observed of a flow, as functions of its coefficients (..., size)."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, positive_number
from dawf.core.errors import InputError
from dawf.models.checks import coefficient_array, cotangent_array
from dawf.models.fourier_basis import FourierBasis, grid_size
from dawf.models.stokes_basis import StokesBasis


class GridVelocity:
    """Both components of the velocity at the points of a uniform grid: (..., 2, n, n)."""

    def __init__(self, *, basis: FourierBasis | StokesBasis, n: int) -> None:
        self.basis = basis
        self.n = grid_size(n)

    def __call__(self, coefficients: ArrayLike) -> Array:
        return self.basis.velocity(coefficients, self.n)

    def adjoint(self, cotangent: ArrayLike) -> Array:
        """(..., 2, n, n) -> (..., size): the transpose, exact on a grid that aliases too."""
        return self.basis.velocity_adjoint(cotangent_array(cotangent, (2, self.n, self.n)))


class LowModes:
    """The coefficients with |k| < `below`. `indices` gives their places in the basis."""

    def __init__(self, *, basis: FourierBasis | StokesBasis, below: float) -> None:
        self.basis = basis
        self.below = positive_number(below, "below")
        lowest, complete = basis.orders.min(), basis.complete_below
        if not lowest < self.below <= complete:
            raise InputError(
                f"below must be over {lowest:.3g}, the lowest |k|, and at most {complete:.3g} "
                f"for the basis to hold every mode under it, not {below!r}."
            )
        self.indices = np.flatnonzero(basis.orders < self.below)

    def __call__(self, coefficients: ArrayLike) -> Array:
        checked = coefficient_array(coefficients, "coefficients", self.basis.size)
        return checked.take(self.indices, axis=-1)

    def adjoint(self, cotangent: ArrayLike) -> Array:
        """(..., len(indices)) -> (..., size): the transpose."""
        checked = cotangent_array(cotangent, self.indices.shape)
        gradient = np.zeros((*checked.shape[:-1], self.basis.size))
        gradient[..., self.indices] = checked
        return gradient
