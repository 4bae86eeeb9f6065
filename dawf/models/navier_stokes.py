"""Two-dimensional Navier–Stokes flow on a periodic square."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.models.advection import Advection
from dawf.models.checks import coefficient_array, velocity_array
from dawf.models.fourier_basis import FourierBasis
from dawf.models.grid_fields import NEGLIGIBLE, split_field
from dawf.models.mean_flow import DriftingFrame
from dawf.models.stepper import ExponentialRK2, Force, Schedule, schedule


class NavierStokes:
    """du + (viscosity·Au + B(u, u)) dt = forcing dt + dW, in the modes of a `FourierBasis`.

    `forcing` is a steady force: coefficients (size,), or a field (2, n, n) with no uniform part.
    `nonlinear=False` drops B, which leaves independent modes. The settings are fixed once built.
    """

    def __init__(
        self,
        *,
        kmax: int,
        length: float,
        viscosity: float,
        dt: float,
        forcing: ArrayLike | None = None,
        nonlinear: bool = True,
    ) -> None:
        self.basis = FourierBasis(kmax=kmax, length=length)
        self.viscosity = _viscosity(viscosity)
        self.dt = positive_number(dt, "dt")
        self.forcing = _steady_force(self.basis, forcing)
        if not isinstance(nonlinear, bool | np.bool_):
            raise InputError(f"nonlinear must be True or False, not {nonlinear!r}.")
        self.nonlinear = bool(nonlinear)
        self._advection = Advection(kmax=self.basis.kmax, length=self.basis.length)
        self._stepper = ExponentialRK2(symbol=-self.viscosity * self.basis.eigenvalues, dt=self.dt)

    def evolve(
        self, coefficients: ArrayLike, times: ArrayLike, *, wiener: ArrayLike | None = None
    ) -> Array:
        """From coefficients at time 0, (member, size) or (size,), to (member, time, size).

        `wiener` (member, step, size) holds W at dt, 2·dt, ...; W starts at zero and is linear
        between steps. A single initial state, or a single path, serves every member.
        """
        initial = coefficient_array(coefficients, "coefficients", self.basis.size)
        if initial.ndim > 2:
            raise InputError(
                f"coefficients must be (member, size) or (size,), not {initial.shape}."
            )
        initial = initial.reshape(-1, self.basis.size)
        return self._march(initial, schedule(times, self.dt), wiener, mean_flow=None)

    def solve(self, u0: ArrayLike, times: ArrayLike, *, wiener: ArrayLike | None = None) -> Array:
        """From velocities at time 0, (member, 2, n, n), to (member, time, 2, n, n).

        The grid is uniform, x before y. A mean flow is carried along. Any other part of `u0` that
        the basis cannot hold is dropped with a warning. `wiener` is as for `evolve`.
        """
        field = velocity_array(u0, "u0")
        if field.ndim != 4:
            raise InputError(
                f"u0 must be (member, 2, n, n), not {field.shape}. For one field, pass u0[None]."
            )
        outputs = schedule(times, self.dt)
        mean_flow, initial = split_field(self.basis, field, "u0")
        # The mean flow enters through the nonlinear term alone.
        path = self._march(initial, outputs, wiener, mean_flow if self.nonlinear else None)
        velocity = self.basis.velocity(path, field.shape[-1])
        velocity += mean_flow[:, None, :, None, None]
        return velocity

    def _march(
        self, initial: Array, outputs: Schedule, wiener: ArrayLike | None, mean_flow: Array | None
    ) -> Array:
        paths = None if wiener is None else self._paths(wiener, len(initial), outputs)
        members = len(initial) if paths is None or len(paths) == 1 else len(paths)
        out = np.empty((members, len(outputs.times), self.basis.size))
        term = self._advection if self.nonlinear else None
        for start in range(0, members, self._advection.block):
            block = slice(start, start + self._advection.block)
            force = self._force(None if paths is None else _rows(paths, block))
            frame = (
                None if mean_flow is None else DriftingFrame(self.basis, _rows(mean_flow, block))
            )
            felt = frame.felt_force(force, self.dt) if frame else force
            self._stepper.march(_rows(initial, block), outputs, term, felt, out[block])
            if frame:
                frame.to_fixed_frame(out[block], outputs.times)
        return out

    def _paths(self, wiener: ArrayLike, members: int, outputs: Schedule) -> Array:
        paths = coefficient_array(wiener, "wiener", self.basis.size)
        if paths.ndim != 3:
            raise InputError(f"wiener must be (member, step, size), not {paths.shape}.")
        if members != len(paths) and 1 not in (members, len(paths)):
            raise InputError(f"There are {members} initial states, but {len(paths)} wiener paths.")
        if paths.shape[1] < outputs.steps:
            raise InputError(
                f"wiener has {paths.shape[1]} steps, but reaching time {outputs.times.max():g} "
                f"with dt={self.dt:g} takes {outputs.steps}."
            )
        return paths

    def _force(self, paths: Array | None) -> Force:
        """The steady force, plus the slope of W."""
        if paths is None:
            steady = self.forcing[None]
            return lambda step, span: steady
        total = np.empty((len(paths), self.basis.size))

        def force(step: int, span: float) -> Array:
            _add_slope(self.forcing, paths, step, 1 / self.dt, total)
            return total

        return force


def _rows(array: Array, block: slice) -> Array:
    """A block of members, or the one row that they all share."""
    return array if len(array) == 1 else array[block]


def _viscosity(value: float) -> float:
    viscosity = finite_array(value, "viscosity")
    if viscosity.ndim or viscosity < 0:
        raise InputError(f"viscosity must be one number, zero or more, not {value!r}.")
    return float(viscosity)


def _steady_force(basis: FourierBasis, forcing: ArrayLike | None) -> Array:
    if forcing is None:
        return np.zeros(basis.size)
    force = finite_array(forcing, "forcing")
    if force.shape == (basis.size,):
        return force
    if force.ndim != 3:
        raise InputError(
            f"forcing must be {basis.size} coefficients or a field (2, n, n), "
            f"but the shape is {force.shape}."
        )
    uniform, coefficients = split_field(basis, velocity_array(force, "forcing"), "forcing")
    if np.abs(uniform).max() > NEGLIGIBLE * np.abs(force).max():
        raise InputError(
            f"forcing has the mean ({uniform[0]:.3g}, {uniform[1]:.3g}), which would speed the "
            "flow up without end. Subtract it."
        )
    return coefficients


@njit(nogil=True, cache=True)
def _add_slope(steady: Array, paths: Array, step: int, per_time: float, out: Array) -> None:
    for member in range(len(paths)):
        before, after, total = paths[member, step - 1], paths[member, step], out[member]
        for i in range(len(steady)):
            total[i] = steady[i] + per_time * (after[i] - (before[i] if step else 0.0))
