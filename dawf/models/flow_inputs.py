"""What drives a flow: initial coefficients, and a steady force plus the slope of a path W."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.models.checks import coefficient_array
from dawf.models.stepper import Schedule


def start_and_paths(
    coefficients: ArrayLike, wiener: ArrayLike | None, size: int, outputs: Schedule
) -> tuple[Array, Array | None]:
    """The checked initial states (member or 1, size), and paths (member or 1, step, size)."""
    initial = coefficient_array(coefficients, "coefficients", size)
    if initial.ndim > 2:
        raise InputError(f"coefficients must be (member, size) or (size,), not {initial.shape}.")
    initial = initial.reshape(-1, size)
    return initial, wiener_paths(wiener, initial, outputs)


def wiener_paths(wiener: ArrayLike | None, initial: Array, outputs: Schedule) -> Array | None:
    if wiener is None:
        return None
    members, size = initial.shape
    paths = coefficient_array(wiener, "wiener", size)
    if paths.ndim != 3:
        raise InputError(f"wiener must be (member, step, size), not {paths.shape}.")
    if members != len(paths) and 1 not in (members, len(paths)):
        raise InputError(f"There are {members} initial states, but {len(paths)} wiener paths.")
    if paths.shape[1] < outputs.steps:
        raise InputError(
            f"wiener has {paths.shape[1]} steps, but reaching time {outputs.times.max():g} "
            f"with dt={outputs.dt:g} takes {outputs.steps}."
        )
    return paths


def rows(array: Array, block: slice) -> Array:
    """A block of members, or the one row that they all share."""
    return array if len(array) == 1 else array[block]


@dataclass
class FlowForce:
    """The steady force plus the slope of W, as the stepper's `Force`."""

    steady: Array
    paths: Array | None
    dt: float

    def __call__(self, step: int, span: float) -> Array:
        if self.paths is None:
            return self.steady[None]
        return _add_slope(self.steady, self.paths, step, 1 / self.dt)

    def of(self, block: slice) -> "FlowForce":
        """The force on some of the members."""
        if self.paths is None:
            return self
        return FlowForce(self.steady, rows(self.paths, block), self.dt)

    def empty_path(self, initial: Array, outputs: Schedule) -> Array:
        """Room for the result (member, time, size). One state, or one path, serves every member."""
        members = len(initial if self.paths is None or len(self.paths) == 1 else self.paths)
        return np.empty((members, len(outputs.times), len(self.steady)))


@njit(nogil=True, cache=True)
def _add_slope(steady: Array, paths: Array, step: int, per_time: float) -> Array:
    out = np.empty((len(paths), len(steady)))
    for member in range(len(paths)):
        before, after, total = paths[member, step - 1], paths[member, step], out[member]
        for i in range(len(steady)):
            total[i] = steady[i] + per_time * (after[i] - (before[i] if step else 0.0))
    return out


@compiled
def slope_adjoint(gradient: Array, per_time: float) -> None:
    """Turn the gradient for each step's force into that for W at the step's end, in place."""
    members, steps, size = gradient.shape
    nothing = np.zeros(size)
    for member in range(members):
        for step in range(steps):
            this = gradient[member, step]
            following = gradient[member, step + 1] if step + 1 < steps else nothing
            for i in range(size):
                this[i] = per_time * (this[i] - following[i])
