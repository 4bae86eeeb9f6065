"""A flow in the eigenbasis of the Stokes operator, whatever its boundary."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.models.flow_inputs import FlowForce, rows, start_and_paths
from dawf.models.flow_linearization import FlowLinearization
from dawf.models.stepper import ExponentialRK2, schedule
from dawf.models.tape import FIELD_BYTES, DifferentiableTerm, member_blocks


class Flow:
    """du + (viscosity·Au + B(u, u)) dt = forcing dt + dW. The settings are fixed once built."""

    def __init__(
        self,
        basis: Any,
        advection: DifferentiableTerm,
        viscosity: float,
        dt: float,
        forcing: Array,
        nonlinear: bool,
    ) -> None:
        if (checked := finite_array(viscosity, "viscosity")).ndim or checked < 0:
            raise InputError(f"viscosity must be one number, zero or more, not {viscosity!r}.")
        if not isinstance(nonlinear, bool | np.bool_):
            raise InputError(f"nonlinear must be True or False, not {nonlinear!r}.")
        self.basis, self.viscosity, self.dt = basis, float(checked), positive_number(dt, "dt")
        self.forcing, self.nonlinear = forcing, bool(nonlinear)
        self._term, self._block = advection if nonlinear else None, advection.block
        self._stepper = ExponentialRK2(symbol=-self.viscosity * basis.eigenvalues, dt=self.dt)

    def evolve(
        self, coefficients: ArrayLike, times: ArrayLike, *, wiener: ArrayLike | None = None
    ) -> Array:
        """From coefficients at time 0, (member, size) or (size,), to (member, time, size).

        `wiener` (member, step, size) holds W at dt, 2·dt, ...; W starts at zero and is linear
        between steps. A single initial state, or a single path, serves every member.
        """
        outputs = schedule(times, self.dt)
        initial, paths = start_and_paths(coefficients, wiener, self.basis.size, outputs)
        force = FlowForce(self.forcing, paths, self.dt)
        out = force.empty_path(initial, outputs)
        for block in member_blocks(len(out), self._block):
            self._stepper.march(
                rows(initial, block), outputs, self._term, force.of(block), out[block]
            )
        return out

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
            term=self._term,
            block=self._block,
            initial=initial,
            force=FlowForce(self.forcing, paths, self.dt),
            outputs=outputs,
            memory=positive_number(memory, "memory"),
        )
