"""Where a field lives, and stationary fields on uniform grids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.fft

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.variables import Variable


class Points:
    """A grid, given as a mapping or a tuple of axes, or else an array of scattered points."""

    def __init__(self, points: Any) -> None:
        self.axes: list[Array] = []
        if isinstance(points, Mapping | tuple):
            given = points.values() if isinstance(points, Mapping) else points
            self.axes = [finite_array(axis, "`points`") for axis in given]
            if not self.axes or any(axis.ndim != 1 for axis in self.axes):
                raise InputError(
                    "A mapping or tuple of `points` holds the axes of a grid, each one-dimensional."
                    " Give scattered points as one array, of shape (point, dimension)."
                )
        elif (listed := finite_array(points, "`points`")).ndim == 1:
            self.axes = [listed]
        elif listed.ndim == 0:
            raise InputError("`points` must be positions, not one number.")

        if self.axes:
            dims = tuple(points) if isinstance(points, Mapping) else None
            self.variable = Variable(tuple(map(len, self.axes)), dims, ticks=self.axes)
            self.dimension = len(self.axes)
        else:
            self.variable, self.dimension = Variable(listed.shape[:-1]), listed.shape[-1]
            self._listed = listed

    def listed(self) -> Array:
        """All the positions, as (point, dimension)."""
        grid = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1) if self.axes else self._listed
        return grid.reshape(-1, self.dimension)

    def spacing(self) -> Array | None:
        """The step along each axis, or None if this is no uniform grid."""
        steps = [np.diff(axis) for axis in self.axes]
        uniform = all(s.size and s[0] and np.allclose(s, s[0], rtol=1e-7, atol=0) for s in steps)
        return np.abs([s.mean() for s in steps]) if steps and uniform else None


class Circulant:
    """A periodic stationary field from white noise on its grid, by the symmetric square root."""

    def __init__(self, eigenvalues: Array, periodic: Sequence[int], shape: Sequence[int]) -> None:
        """`eigenvalues` are laid out as by `rfftn`. The field is the first `shape` of the grid."""
        self.root = np.sqrt(eigenvalues)
        self.periodic, self.shape = tuple(periodic), tuple(shape)
        self.window = (slice(None), *map(slice, shape))
        self.size = int(np.prod(periodic))

    def __call__(self, white: Array) -> Array:
        return self._filter(white.reshape(-1, *self.periodic))[self.window].reshape(len(white), -1)

    def adjoint(self, cotangent: Array) -> Array:
        return self._filter(cotangent.reshape(-1, *self.shape)).reshape(len(cotangent), -1)

    def _filter(self, fields: Array) -> Array:
        """Smaller fields are padded with zeros."""
        axes = range(1, len(self.periodic) + 1)
        spectrum = scipy.fft.rfftn(fields, self.periodic, axes=axes)
        return scipy.fft.irfftn(spectrum * self.root, self.periodic, axes=axes)


def norm_on_grid(axes: Sequence[Array]) -> Array:
    """The distance from the origin to every point of a grid."""
    return np.sqrt(np.asarray(sum(axis**2 for axis in np.ix_(*axes))))
