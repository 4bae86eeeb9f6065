"""The periodic box that stands in for the whole space."""

import warnings
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import DawfWarning, InputError
from dawf.core.settings import keywords
from dawf.models.checks import count, finite_view

AXES = ("x", "y", "z")
MAX_POINTS = {1: 1024, 2: 256, 3: 64}
MIN_POINTS = 4
# Both are shares of the peak density.
AT_THE_EDGE = 1e-3
RIPPLE = 1e-2


class Box:
    """A cube of side `length` about `centre`, with `points` grid points along each axis.

    A field on it is the trigonometric interpolant of its grid values, x before y before z.
    """

    @keywords
    def __init__(
        self, *, dimension: int, length: float, points: int, centre: ArrayLike = 0.0
    ) -> None:
        self.dimension = count(dimension, "dimension", limit=len(AXES))
        self.length = positive_number(length, "length")
        self.points = count(points, f"In {dimension}D, points", limit=MAX_POINTS[self.dimension])
        if self.points < MIN_POINTS:
            raise InputError(f"A box needs at least {MIN_POINTS} points, not {points}.")
        self.centre = self.vector(centre, "centre")
        self.shape, self.size = (self.points,) * self.dimension, self.points**self.dimension
        self.spacing = self.length / self.points
        offsets = self.spacing * np.arange(self.points) - self.length / 2
        self.axes = {
            name: middle + offsets for name, middle in zip(AXES, self.centre, strict=False)
        }
        self.positions = np.stack(np.meshgrid(*self.axes.values(), indexing="ij"), axis=-1)
        """Of shape (*grid, dimension)."""
        self.wavenumbers = 2 * np.pi * np.fft.rfftfreq(self.points, self.spacing)
        # The inverse transform drops the derivative of an even grid's last mode.
        self.derivative = scipy.linalg.circulant(np.fft.irfft(1j * self.wavenumbers, self.points))
        """The matrix that differentiates along one axis."""
        self.largest_wavenumber = self.dimension**0.5 * self.wavenumbers[(self.points - 1) // 2]

    @staticmethod
    def require(box: Any) -> "Box":
        if not isinstance(box, Box):
            raise InputError(f"box must be a Box, not {type(box).__name__}.")
        return box

    def vector(self, value: ArrayLike, what: str) -> Array:
        """One number for each axis. A lone number serves them all."""
        vector = finite_array(value, what)
        if vector.shape not in ((), (self.dimension,)):
            raise InputError(f"{what} must be 1 or {self.dimension} numbers, not {value!r}.")
        return vector * np.ones(self.dimension)

    def colony(self, *, width: float, centre: ArrayLike = 0.0) -> Array:
        """A Gaussian density of unit mass, with the standard deviation `width` along each axis."""
        offsets = (self.positions - self.vector(centre, "centre")) / positive_number(width, "width")
        return np.exp(-(offsets**2).sum(axis=-1) / 2) / (2 * np.pi * width**2) ** (
            self.dimension / 2
        )

    def densities(self, density: Any) -> Array:
        """One initial density or several, checked, with the shape (experiment, *grid)."""
        initial, grid = finite_view(density, "density"), self.shape
        if initial.shape != grid and (initial.shape[1:] != grid or not initial.size):
            raise InputError(
                f"density must have the grid's shape {grid}, perhaps after an axis of experiments, "
                f"not {initial.shape}."
            )
        initial = initial.reshape(-1, *grid)
        if self.mass(initial).min() <= 0:
            raise InputError("Each experiment's density must have a positive mass.")
        return initial

    def mass(self, density: ArrayLike) -> Array:
        """The integral over the last axes, which are the grid's."""
        return np.sum(density, axis=tuple(range(-self.dimension, 0))) * self.spacing**self.dimension

    def edge_share(self, density: Array) -> Array:
        """The most density on a face of the box, over its peak: (..., *grid) to (...)."""
        leading = density.shape[: -self.dimension]
        faces = [density.take(0, axis).reshape(*leading, -1) for axis in range(-self.dimension, 0)]
        return np.concatenate(faces, axis=-1).max(axis=-1) / self._peak(density)

    def dip(self, density: Array) -> Array:
        """How far the density goes below zero, over its peak."""
        return -density.min(axis=tuple(range(-self.dimension, 0))).clip(max=0) / self._peak(density)

    def warn_if_too_small(self, density: Array) -> None:
        """Whether the box is wide enough, and its grid fine enough, for these densities."""
        if message := complaint(self.dip(density).max(), self.edge_share(density).max()):
            warnings.warn(message, DawfWarning, stacklevel=4)

    def _peak(self, density: Array) -> Array:
        return density.max(axis=tuple(range(-self.dimension, 0)))


def complaint(dip: float, edge_share: float) -> str | None:
    if dip > RIPPLE:
        return (
            f"The density dips below zero by {dip:.1%} of its peak, so the grid does not resolve "
            "it. Raise `points`, or smooth the initial density."
        )
    if edge_share > AT_THE_EDGE:
        return (
            f"Cells reach the edge of the box, at {edge_share:.1%} of the peak density, and come "
            "back in on the other side. Raise its `length`, or stop sooner."
        )
    return None
