"""Measurements of a density: at points, or against test functions."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.memory import require_memory
from dawf.core.settings import keywords
from dawf.models.chemotaxis.box import Box


class Sensors:
    """The density at `positions`, (sensor, d), or its mean within `radius` of each.

    That mean is against the test function Π cos²(πsᵢ/2r)/r, where s is the offset from the sensor
    and each |sᵢ| < r. It is exact for the interpolant. For any others, give `test_functions` of
    shape (sensor, *grid) in place of positions.
    """

    @keywords
    def __init__(
        self,
        *,
        box: Box,
        positions: ArrayLike | None = None,
        radius: ArrayLike = 0.0,
        test_functions: ArrayLike | None = None,
    ) -> None:
        self.box = Box.require(box)
        if positions is not None and test_functions is None:
            self.weights = _weights(box, *_checked(box, positions, radius))
        elif test_functions is not None and positions is None:
            functions = finite_array(test_functions, "test_functions")
            if functions.shape[1:] != box.shape:
                raise InputError(
                    f"test_functions must have the grid's shape {box.shape} after an axis of "
                    f"sensors, not {functions.shape}."
                )
            self.weights = functions.reshape(-1, box.size) * box.spacing**box.dimension
        else:
            raise InputError("Give Sensors either `positions` or `test_functions`.")

    def __call__(self, density: Array) -> Array:
        """From (..., *grid) to (..., sensor)."""
        leading, grid = density.shape[: -self.box.dimension], density.shape[-self.box.dimension :]
        if grid != self.box.shape:
            raise InputError(f"density must end in the grid's shape {self.box.shape}, not {grid}.")
        return (density.reshape(-1, self.box.size) @ self.weights.T).reshape(*leading, -1)


def _checked(box: Box, positions: ArrayLike, radius: ArrayLike) -> tuple[Array, Array]:
    places, radii = finite_array(positions, "positions"), finite_array(radius, "radius")
    if places.ndim != 2 or places.shape[1] != box.dimension:
        raise InputError(f"positions must be (sensor, {box.dimension}), not {places.shape}.")
    if radii.shape not in ((), (len(places),)) or (radii < 0).any():
        raise InputError("radius must be one number, or one for each sensor, and not negative.")
    reach = np.abs(places - box.centre).max(axis=1) + radii
    if (outside := np.flatnonzero(reach > box.length / 2 * (1 + 1e-12))).size:
        raise InputError(
            f"The sensor at {places[outside[0]].tolist()} reaches outside the box, which has the "
            f"side {box.length:g} about {box.centre.tolist()}."
        )
    require_memory(16 * len(places) * box.size, "Measuring at these places", "Use fewer.")
    return places, radii * np.ones(len(places))


def _weights(box: Box, places: Array, radii: Array) -> Array:
    cycles = np.outer(radii, box.wavenumbers) / np.pi
    smoothing = np.sinc(cycles) + (np.sinc(cycles - 1) + np.sinc(cycles + 1)) / 2
    weights = np.ones((len(places), 1))
    for place, axis in zip(places.T, box.axes.values(), strict=True):
        shift = np.exp(-1j * np.outer(place - axis[0], box.wavenumbers))
        along = np.fft.irfft(smoothing * shift, box.points)
        weights = (weights[:, :, None] * along[:, None]).reshape(len(places), -1)
    return weights
