"""The real Fourier basis of divergence-free, mean-free flows on a periodic square."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, positive_number
from dawf.core.errors import InputError, unknown_name
from dawf.models.checks import coefficient_array, count, velocity_array
from dawf.models.spectrum import half_plane, velocity_amplitudes
from dawf.models.synthesis import synthesize, synthesize_adjoint

MAX_KMAX = 1024
MAX_GRID = 4096
KINDS = ("cos", "sin")


class FourierBasis:
    """The fields √2 (k⊥/|k|) cos(2π k·x / length), and the same with sin, for k⊥ = (−k₂, k₁).

    It keeps |k₁|, |k₂| ≤ kmax, in the half plane k₁ > 0 or k₁ = 0 < k₂. Each field has unit mean
    square, so the sum of squared coefficients is the mean of |u|² over the square. The modes are
    sorted by k₁, then by k₂, with cos before sin.
    """

    def __init__(self, *, kmax: int, length: float) -> None:
        self.kmax = count(kmax, "kmax", limit=MAX_KMAX)
        self.length = positive_number(length, "length")
        self.wavenumbers = np.repeat(half_plane(self.kmax), 2, axis=0)
        self.size = len(self.wavenumbers)
        self.eigenvalues = (2 * np.pi / self.length) ** 2 * (self.wavenumbers**2).sum(axis=1)
        self.orders, self.complete_below = np.hypot(*self.wavenumbers.T), self.kmax + 1
        self._amplitudes = velocity_amplitudes(self.kmax)

    def __repr__(self) -> str:
        return f"FourierBasis(kmax={self.kmax}, length={self.length})"

    @property
    def coords(self) -> dict[str, Array]:
        """Labels for an axis of modes."""
        k1, k2 = self.wavenumbers.T.copy()
        return {"k1": k1, "k2": k2, "sine": np.arange(self.size) % 2}

    def index(self, wavenumber: tuple[int, int], kind: Literal["cos", "sin"]) -> int:
        """The place of one mode among the coefficients."""
        if kind not in KINDS:
            raise InputError(unknown_name("kind of mode", str(kind), KINDS))
        if np.shape(wavenumber) == (2,):
            matches = np.flatnonzero((self.wavenumbers == wavenumber).all(axis=1))
            if matches.size:
                return int(matches[KINDS.index(kind)])
        raise InputError(
            f"The basis has no wavenumber {wavenumber!r}. It holds the whole pairs (k1, k2) up to "
            f"kmax={self.kmax} in size with k1 > 0, or with k1 = 0 and k2 > 0."
        )

    def velocity(self, coefficients: ArrayLike, n: int) -> Array:
        """(..., size) -> (..., 2, n, n): the exact values at (x, y) = (i, j)·length/n."""
        checked = coefficient_array(coefficients, "coefficients", self.size)
        return synthesize(checked, self._amplitudes, self.kmax, grid_size(n))

    def velocity_adjoint(self, cotangent: ArrayLike) -> Array:
        """(..., 2, n, n) -> (..., size): the transpose of `velocity`, on any grid."""
        checked = velocity_array(cotangent, "cotangent")
        return synthesize_adjoint(checked, self._amplitudes, self.kmax)

    def vorticity(self, coefficients: ArrayLike, n: int) -> Array:
        """(..., size) -> (..., n, n): the exact values of ∂v/∂x − ∂u/∂y on the same grid."""
        checked = coefficient_array(coefficients, "coefficients", self.size)
        # The curl takes a·cos + b·sin to √eigenvalue times b·cos − a·sin.
        turned = (-1j * checked.view(complex)).view(float)
        amplitudes = np.sqrt(self.eigenvalues[::2] / 2).astype(complex)
        return synthesize(turned, amplitudes, self.kmax, grid_size(n))[..., 0, :, :].copy()

    def project(self, velocity: ArrayLike) -> Array:
        """(..., 2, n, n) -> (..., size): the orthogonal projection on the basis.

        Modes that the grid cannot resolve, those with |k₁| or |k₂| ≥ n/2, get zero.
        """
        field = velocity_array(velocity, "velocity")
        n = field.shape[-1]
        spectrum = np.fft.fft2(field[..., 0, :, :] + 1j * field[..., 1, :, :], norm="forward")
        k = self.wavenumbers[::2]
        along = np.where(2 * np.abs(k).max(axis=1) < n, self._amplitudes.conj(), 0)
        plus, minus = (along * spectrum[..., k1, k2] for k1, k2 in (k.T % n, -k.T % n))
        return np.ascontiguousarray(plus.conj() + minus).view(float)


def grid_size(n: int) -> int:
    return count(n, "The grid size n", limit=MAX_GRID)
