"""The eigenfunctions of the Stokes operator on a square with no-slip walls.

The velocity is the curl of a stream function, which is a sum of products of polynomials that vanish
at both ends with their slopes. Δ²ψ = −λΔψ then falls into four problems, by ψ's parity in x and y.
"""

import functools
import math

import numpy as np
import scipy.linalg
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.core.threads import one_thread
from dawf.models.checks import coefficient_array, count, velocity_array
from dawf.models.fourier_basis import grid_size

MAX_MODES = 4096
LEAST_HALF = 16  # polynomials of each parity, for nine digits in the lowest eigenvalues


class StokesBasis:
    """The lowest `modes` eigenfunctions on [0, length]², in order, each of unit mean square."""

    def __init__(self, *, modes: int, length: float) -> None:
        self.size = count(modes, "modes", limit=MAX_MODES)
        self.length = positive_number(length, "length")
        # Legendre polynomials need π of them to a wavelength, and a few to spare.
        self.half = max(LEAST_HALF, math.ceil(math.sqrt(math.pi * self.size) / 2) + 7)
        values, self._slots, self._vectors = _eigenpairs(self.half, self.size)
        self.eigenvalues = values * (2 / self.length) ** 2
        self.orders = np.sqrt(self.eigenvalues) * self.length / (2 * np.pi)
        """What |k| is to a periodic mode."""
        self.complete_below = self.orders[-1]

    def __repr__(self) -> str:
        return f"StokesBasis(modes={self.size}, length={self.length})"

    @property
    def coords(self) -> dict[str, Array]:
        return {"eigenvalue": self.eigenvalues.copy()}

    def velocity_at(self, coefficients: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
        """(..., size) -> (..., 2, len(x), len(y)), on the grid of these axes."""
        (fx, dfx, _), (fy, dfy, _) = (self._along(axis) for axis in (x, y))
        stream = self.stream(coefficient_array(coefficients, "coefficients", self.size))
        return np.stack([fx @ stream @ dfy.T, -dfx @ stream @ fy.T], axis=-3)

    def velocity(self, coefficients: ArrayLike, n: int) -> Array:
        """(..., size) -> (..., 2, n, n), at the centres of n × n cells."""
        return self.velocity_at(coefficients, *[self._centres(n)] * 2)

    def velocity_adjoint(self, cotangent: ArrayLike) -> Array:
        field = velocity_array(cotangent, "cotangent")
        f, df, _ = self._along(self._centres(field.shape[-1]))
        return self.stream_adjoint(f.T @ field[..., 0, :, :] @ df - df.T @ field[..., 1, :, :] @ f)

    def vorticity(self, coefficients: ArrayLike, n: int) -> Array:
        f, _, ddf = self._along(self._centres(n))
        stream = self.stream(coefficient_array(coefficients, "coefficients", self.size))
        return -(2 / self.length) * (ddf @ stream @ f.T + f @ stream @ ddf.T)

    def project(self, velocity: ArrayLike) -> Array:
        """From the cells' centres, by the midpoint rule. Modes too fine for the grid get zero."""
        n = np.shape(velocity)[-1]
        return self.velocity_adjoint(velocity) * (2 * self.orders < n) / n**2

    def stream(self, coefficients: Array) -> Array:
        """(..., size) -> (..., 2·half, 2·half): ψ in the polynomials, the even ones first."""
        rows, half = coefficients.reshape(-1, self.size), self.half
        by_parity = np.zeros((len(rows), self._vectors[..., 0].size))
        by_parity[:, self._slots] = rows
        blocks = by_parity.reshape(len(rows), 4, -1).swapaxes(0, 1) @ self._vectors
        square = blocks.reshape(2, 2, len(rows), half, half).transpose(2, 0, 3, 1, 4)
        return square.reshape(*coefficients.shape[:-1], 2 * half, 2 * half)

    def stream_adjoint(self, square: Array) -> Array:
        blocks = square.reshape(-1, 2, self.half, 2, self.half).transpose(1, 3, 0, 2, 4)
        by_parity = (blocks.reshape(4, -1, self.half**2) @ self._vectors.mT).swapaxes(0, 1)
        flat = by_parity.reshape(len(by_parity), -1).take(self._slots, axis=1)
        return flat.reshape(*square.shape[:-2], self.size)

    def _centres(self, n: int) -> Array:
        return (np.arange(grid_size(n)) + 0.5) * self.length / n

    def _along(self, positions: ArrayLike) -> Array:
        axis = finite_array(positions, "An axis")
        if axis.ndim != 1 or ((axis < 0) | (axis > self.length)).any():
            raise InputError(f"An axis must be a list of positions from 0 to {self.length:g}.")
        return polynomials(self.half, 2 * axis / self.length - 1)


def polynomials(half: int, x: Array) -> Array:
    """(value, slope and curvature; point of [−1, 1]; polynomial)."""
    return _polynomials(half, x.tobytes())


@functools.lru_cache(maxsize=8)
def _polynomials(half: int, packed: bytes) -> Array:
    """Their curvatures are the Legendre polynomials from degree 2 on, so they are clamped."""
    degrees = 2 + np.arange(2 * half).reshape(half, 2).T.ravel()
    curvatures = np.eye(2 * half + 2)[:, degrees] * np.sqrt(degrees + 0.5)
    series = (legendre.legint(curvatures, times, lbnd=-1) for times in (2, 1, 0))
    return np.array([legendre.legval(np.frombuffer(packed), each).T for each in series])


@functools.lru_cache(maxsize=4)
@one_thread()
def _eigenpairs(half: int, modes: int) -> tuple[Array, Array, Array]:
    """On [−1, 1]²: the eigenvalues, each mode's slot, and the vectors (parity, slot, half²)."""
    x, weights = legendre.leggauss(2 * half + 4)
    f, df, _ = polynomials(half, x).reshape(3, len(x), 2, half).transpose(0, 2, 1, 3)
    mass, slope, one = (f.mT * weights) @ f, (df.mT * weights) @ df, np.eye(half)

    def solve(p: int, q: int) -> tuple[Array, Array]:
        bending = np.kron(one, mass[q]) + 2 * np.kron(slope[p], slope[q]) + np.kron(mass[p], one)
        energy = (np.kron(slope[p], mass[q]) + np.kron(mass[p], slope[q])) / 4
        # The lowest modes are the largest of this pencil, and so the most accurate.
        inverses, vectors = (each[..., ::-1] for each in scipy.linalg.eigh(energy, bending / 4))
        inverses, vectors = inverses[:modes], vectors[:, :modes].T
        signs = np.sign(vectors @ np.sin(1 + np.arange(half**2)))  # the same on every machine
        return 1 / inverses, vectors * (signs / np.sqrt(inverses))[:, None]

    even, mixed, odd = solve(0, 0), solve(0, 1), solve(1, 1)
    mirrored = mixed[0], mixed[1].reshape(-1, half, half).mT.reshape(len(mixed[1]), -1)
    values, vectors = map(np.array, zip(even, mixed, mirrored, odd, strict=True))
    parity, rank = np.divmod(np.argsort(values.ravel(), kind="stable")[:modes], values.shape[1])
    slots = rank.max() + 1
    return values[parity, rank], parity * slots + rank, vectors[:, :slots].copy()
