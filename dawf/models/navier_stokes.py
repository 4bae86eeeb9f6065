"""Two-dimensional Navier–Stokes flow on a periodic square."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.models.advection import Advection
from dawf.models.checks import velocity_array
from dawf.models.flow import Flow
from dawf.models.flow_inputs import FlowForce, rows, wiener_paths
from dawf.models.fourier_basis import FourierBasis
from dawf.models.grid_fields import NEGLIGIBLE, split_field
from dawf.models.mean_flow import DriftingFrame
from dawf.models.stepper import schedule
from dawf.models.tape import member_blocks


class NavierStokes(Flow):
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
        basis = FourierBasis(kmax=kmax, length=length)
        advection = Advection(kmax=basis.kmax, length=basis.length)
        super().__init__(basis, advection, viscosity, dt, _steady_force(basis, forcing), nonlinear)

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
        force = FlowForce(self.forcing, paths, self.dt)
        path = force.empty_path(initial, outputs)
        for block in member_blocks(len(path), self._block):
            # The mean flow enters through the nonlinear term alone.
            frame = DriftingFrame(self.basis, rows(mean_flow, block) * self.nonlinear)
            felt = frame.felt_force(force.of(block), self.dt)
            self._stepper.march(rows(initial, block), outputs, self._term, felt, path[block])
            frame.to_fixed_frame(path[block], outputs.times)
        velocity = self.basis.velocity(path, field.shape[-1])
        velocity += mean_flow[:, None, :, None, None]
        return velocity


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
