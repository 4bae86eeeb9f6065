"""The directions in which cells run."""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.checks import count

USUAL_DIRECTIONS = {1: 2, 2: 12, 3: 26}
MAX_DIRECTIONS = 256
# The degree of each of Lebedev's rules whose weights are all positive, by its number of nodes.
LEBEDEV = {6: 3, 14: 5, 26: 7, 38: 9, 50: 11, 86: 15, 110: 17, 146: 19, 170: 21, 194: 23}


class Velocities:
    """A quadrature rule on V: the pair ±1, the circle or the sphere. With v it holds −v."""

    @keywords
    def __init__(self, *, dimension: int, directions: int | None = None) -> None:
        self.dimension = count(dimension, "dimension", limit=len(USUAL_DIRECTIONS))
        wanted = USUAL_DIRECTIONS[self.dimension] if directions is None else directions
        self.directions = count(wanted, "directions", limit=MAX_DIRECTIONS)
        nodes, self.weights = (_pair, _circle, _sphere)[self.dimension - 1](self.directions)
        self.nodes = np.ascontiguousarray(nodes)
        """Of shape (direction, dimension)."""
        self.measure = float(self.weights.sum())
        """|V|, which is 2, 2π or 4π."""


def _pair(directions: int) -> tuple[Array, Array]:
    if directions != 2:
        raise InputError(f"In 1D there are 2 directions, not {directions}.")
    return np.array([[-1.0], [1.0]]), np.ones(2)


def _circle(directions: int) -> tuple[Array, Array]:
    if directions < 4 or directions % 2:
        raise InputError(f"In 2D, directions must be even and at least 4, not {directions}.")
    angles = 2 * np.pi * np.arange(directions) / directions
    return np.c_[np.cos(angles), np.sin(angles)], np.full(directions, angles[1])


def _sphere(directions: int) -> tuple[Array, Array]:
    from scipy.integrate import lebedev_rule

    if directions not in LEBEDEV:
        raise InputError(f"In 3D, directions must be one of {list(LEBEDEV)}, not {directions}.")
    nodes, weights = lebedev_rule(LEBEDEV[directions])
    return nodes.T, weights
