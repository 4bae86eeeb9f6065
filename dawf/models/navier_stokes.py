"""Two-dimensional Navier–Stokes flow on a periodic square."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.models.advection import Advection
from dawf.models.checks import velocity_array
from dawf.models.flow_inputs import FlowForce, rows, start_and_paths, wiener_paths
from dawf.models.flow_linearization import FlowLinearization
from dawf.models.fourier_basis import FourierBasis
from dawf.models.grid_fields import NEGLIGIBLE, split_field
from dawf.models.mean_flow import DriftingFrame
from dawf.models.stepper import ExponentialRK2, Schedule, schedule
from dawf.models.tape import FIELD_BYTES, member_blocks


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
        outputs = schedule(times, self.dt)
        initial, paths = start_and_paths(coefficients, wiener, self.basis.size, outputs)
        return self._march(initial, outputs, paths, mean_flow=None)

    def linearize(
        self,
        coefficients: ArrayLike,
        times: ArrayLike,
        *,
        wiener: ArrayLike | None = None,
        memory: float = FIELD_BYTES,
    ) -> FlowLinearization:
        """`evolve`, as `.path`, with its exact `.tangent` and `.adjoint` at these arguments.

        It keeps up to `memory` bytes of the solve's grid fields, and recomputes any others.
        """
        outputs = schedule(times, self.dt)
        initial, paths = start_and_paths(coefficients, wiener, self.basis.size, outputs)
        return FlowLinearization(
            stepper=self._stepper,
            term=self._advection if self.nonlinear else None,
            block=self._advection.block,
            initial=initial,
            force=FlowForce(self.forcing, paths, self.dt),
            outputs=outputs,
            memory=positive_number(memory, "memory"),
        )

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
        paths = wiener_paths(wiener, initial, outputs)
        # The mean flow enters through the nonlinear term alone.
        path = self._march(initial, outputs, paths, mean_flow if self.nonlinear else None)
        velocity = self.basis.velocity(path, field.shape[-1])
        velocity += mean_flow[:, None, :, None, None]
        return velocity

    def _march(
        self, initial: Array, outputs: Schedule, paths: Array | None, mean_flow: Array | None
    ) -> Array:
        forces = FlowForce(self.forcing, paths, self.dt)
        out = forces.empty_path(initial, outputs)
        term = self._advection if self.nonlinear else None
        for block in member_blocks(len(out), self._advection.block):
            force = forces.of(block)
            frame = None if mean_flow is None else DriftingFrame(self.basis, rows(mean_flow, block))
            felt = frame.felt_force(force, self.dt) if frame else force
            self._stepper.march(rows(initial, block), outputs, term, felt, out[block])
            if frame:
                frame.to_fixed_frame(out[block], outputs.times)
        return out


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
