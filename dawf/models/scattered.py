"""A periodic flow's velocity where each observation has its own time and place."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import j1

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.models.checks import coefficient_array, cotangent_array
from dawf.models.fourier_basis import FourierBasis
from dawf.models.stepper import schedule

MAX_OBSERVATIONS = 10**8


class ScatteredVelocity:
    """Both components at `points` (observation, 2) and `times`, or their means over discs.

    It takes the flow at the times `nodes`, as (..., node, size), to (..., observation, 2). If there
    are more distinct times than steps of `dt`, the nodes are the steps, and the velocity is linear
    between them, which is as accurate as the stepper.
    """

    def __init__(
        self,
        *,
        basis: FourierBasis,
        times: ArrayLike,
        points: ArrayLike,
        dt: float,
        radius: float = 0,
    ) -> None:
        if not isinstance(basis, FourierBasis):
            raise InputError("Scattered observations need a periodic flow's FourierBasis.")
        if np.ndim(points) != 2 or np.shape(points)[1] != 2 or not np.size(points):
            raise InputError(f"points must be (observation, 2), not {np.shape(points)}.")
        if np.shape(points)[0] > MAX_OBSERVATIONS:
            raise InputError(f"There can be at most {MAX_OBSERVATIONS:,} observations.")
        self.basis, self.points = basis, finite_array(points, "points")
        when, dt = finite_array(times, "times"), positive_number(dt, "dt")
        if when.shape not in ((), self.points.shape[:1]):
            raise InputError(
                f"There are {len(self.points)} points, but times has shape {when.shape}."
            )
        self.times = np.broadcast_to(when, len(self.points))
        first, last = math.floor(when.min() / dt), schedule([when.min(), when.max()], dt).steps
        self.nodes = np.unique(when)
        if len(self.nodes) > max(2, last - first + 1):
            self.nodes = dt * np.arange(first, max(last, first + 1) + 1)
        position = np.interp(self.times, self.nodes, np.arange(len(self.nodes)))
        whole, self.share = np.divmod(position, 1)
        self.node = whole.astype(int)
        """The node at or before each observation, which lies `share` of the way to the next."""
        self.turns = np.exp(2j * np.pi / basis.length * self.points)
        self.smoothing = np.ones(basis.size)
        """What the mean over a disc does to each mode."""
        if radius:
            phase = np.sqrt(basis.eigenvalues) * positive_number(radius, "radius")
            self.smoothing = 2 * j1(phase) / phase
        k1, k2 = np.sqrt(2) * self.smoothing * basis.wavenumbers.T / basis.orders
        self._layout = basis.kmax, self.node, self.share, self.turns, np.array([-k2, k1])

    def __call__(self, path: ArrayLike) -> Array:
        checked = self.checked(path)
        paths = checked.reshape(-1, *checked.shape[-2:])
        values = np.empty((len(paths), *self.points.shape))
        _observe(*self._layout, paths, values, False)
        return values.reshape(*checked.shape[:-2], -1, 2)

    def adjoint(self, cotangent: ArrayLike) -> Array:
        """(..., observation, 2) -> (..., node, size): the transpose."""
        checked = cotangent_array(cotangent, self.points.shape)
        values = checked.reshape(-1, *self.points.shape)
        paths = np.zeros((len(values), len(self.nodes), self.basis.size))
        _observe(*self._layout, paths, values, True)
        return paths.reshape(*checked.shape[:-2], *paths.shape[1:])

    def checked(self, path: ArrayLike) -> Array:
        checked = coefficient_array(path, "the path", self.basis.size)
        if checked.shape[-2:-1] != self.nodes.shape:
            raise InputError(
                f"The path must hold the flow at the {len(self.nodes)} times `nodes`, but has "
                f"shape {checked.shape}."
            )
        return checked


@compiled
def _observe(
    kmax: int,
    node: Array,
    share: Array,
    turns: Array,
    directions: Array,
    paths: Array,
    values: Array,
    transposed: bool,
) -> None:
    """Fill `values` from `paths` or, if `transposed`, add to `paths` from `values`."""
    along_y, pairs = (
        np.ones(2 * kmax + 1, np.complex128),
        np.empty(paths.shape[2] // 2, np.complex128),
    )
    waves, along_u, along_v = pairs.view(np.float64), directions[0], directions[1]
    for row in range(len(node)):
        _fill_waves(turns[row, 0], turns[row, 1], along_y, pairs)
        late = share[row]
        for member in range(len(paths)):
            before, after = paths[member, node[row]], paths[member, node[row] + (late > 0)]
            if transposed:
                u, v = values[member, row, 0], values[member, row, 1]
                for target, weight in ((before, 1 - late), (after, late)):
                    for i in range(len(waves) if weight else 0):
                        target[i] += weight * waves[i] * (u * along_u[i] + v * along_v[i])
            else:
                u = v = 0.0
                for i in range(len(waves)):
                    height = waves[i] * (before[i] + late * (after[i] - before[i]))
                    u, v = u + height * along_u[i], v + height * along_v[i]
                values[member, row, 0], values[member, row, 1] = u, v


@compiled
def _fill_waves(turn_x: complex, turn_y: complex, along_y: Array, pairs: Array) -> None:
    """exp(ik·x) over the half plane. As real numbers, these are the cosines and sines in turn."""
    width, kmax, along_x = len(along_y), len(along_y) // 2, 1 + 0j
    for k in range(kmax):
        pairs[k] = along_y[kmax + 1 + k] = along_y[kmax + k] * turn_y
        along_y[kmax - 1 - k] = pairs[k].conjugate()
    for k in range(kmax):
        along_x *= turn_x
        row = pairs[kmax + k * width :]
        for i in range(width):
            row[i] = along_x * along_y[i]
