"""The exact derivatives of a Navier–Stokes solve, for its initial state and its path W."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.checks import check_directions, finite_view
from dawf.models.flow_inputs import FlowForce, rows, slope_adjoint, start_and_paths
from dawf.models.stepper import ExponentialRK2, Schedule
from dawf.models.tape import DifferentiableTerm, Tape, field_bytes, member_blocks


class FlowLinearization:
    """What `NavierStokes.linearize` returns. `path` (member, time, size) is the solution.

    The derivatives take one direction for each member. If there is one member, they take any
    number of directions along that axis.
    """

    def __init__(
        self,
        *,
        stepper: ExponentialRK2,
        term: DifferentiableTerm | None,
        block: int,
        initial: Array,
        force: FlowForce,
        outputs: Schedule,
        memory: float,
    ) -> None:
        self.path = force.empty_path(initial, outputs)
        self._outputs = outputs
        self._wiener_steps = None if force.paths is None else force.paths.shape[1]
        members = len(self.path)
        share = memory / max(1, members)
        if force.paths is not None and field_bytes(term, outputs, outputs.stops) > share:
            # Recomputing reads W again, and by then the caller may have changed it.
            force = replace(force, paths=force.paths.copy())
        self._tapes: list[tuple[slice, Tape]] = []
        for some in member_blocks(members, block):
            start, out = rows(initial, some), self.path[some]
            tape = Tape(
                stepper, term, outputs, start, force.of(some), out, block=block, memory=share
            )
            self._tapes.append((slice(None) if members == 1 else some, tape))

    def tangent(self, initial: ArrayLike | None = None, wiener: ArrayLike | None = None) -> Array:
        """The change in `path` for changes in the arguments, which are shaped as for `evolve`."""
        if initial is None and wiener is None:
            raise InputError("A tangent needs a direction: give initial, wiener or both.")
        members, _, size = self.path.shape
        zero = np.zeros(size)
        start, paths = start_and_paths(
            zero if initial is None else initial, wiener, size, self._outputs
        )
        force = FlowForce(zero, paths, self._outputs.dt)
        out = force.empty_path(start, self._outputs)
        if len(out) == 1:
            out = np.empty_like(self.path)
        if members not in (1, len(out)):
            raise InputError(
                f"The base point has {members} members, but there are {len(out)} directions."
            )
        for some, tape in self._tapes:
            tape.tangent(rows(start, some), force.of(some).of, out[some])
        return out

    def adjoint(self, cotangent: ArrayLike) -> tuple[Array, Array | None]:
        """Each member's gradients of Σ cotangent·path, for its initial coefficients and for W.

        They are (member, size) and (member, step, size). The second is None if no W was given.
        """
        checked = finite_view(cotangent, "cotangent")
        check_directions(checked, "cotangent", len(self.path), self.path.shape[1:])
        directions, _, size = checked.shape
        for_initial, steps = np.zeros((directions, size)), self._wiener_steps
        for_wiener = None if steps is None else np.zeros((directions, steps, size))
        for some, tape in self._tapes:
            for_force = None if for_wiener is None else for_wiener[some]
            tape.adjoint(checked[some], for_initial[some], for_force)
        if for_wiener is not None:
            slope_adjoint(for_wiener, 1 / self._outputs.dt)
        return for_initial, for_wiener
