"""What the two solvers share: their inputs, their steps and their stability limit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, positive_number
from dawf.core.errors import InputError, SolveFailed
from dawf.core.memory import require_memory
from dawf.core.threads import one_thread
from dawf.models.chemotaxis.box import Box
from dawf.models.chemotaxis.velocities import Velocities
from dawf.models.stepper import schedule

T = TypeVar("T")
Changing: TypeAlias = T | Callable[[float], T]
"""A thing, or a function that gives it at each time."""
Arrays = tuple[Array, ...]
"""Each is (member, ..., point), with the grid flattened."""

ROUNDING = 1e-9
TOO_LARGE = "Use fewer members, experiments, times, points or directions."


class Solver(ABC):
    def __init__(self, box: Box, dt: float, directions: int | None) -> None:
        self.box, self.dt = Box.require(box), positive_number(dt, "dt")
        self.velocities = Velocities(dimension=box.dimension, directions=directions)
        self._derivative = np.array([box.derivative, box.derivative.T])

    @abstractmethod
    def largest_dt(self, kernel: Any) -> float:
        """The longest step that is sure to be stable, for every member of `kernel`."""

    @abstractmethod
    def _fields(self, kernel: Any, step: float) -> list[tuple[Array, int]]:
        """What the compiled loop needs, each with the number of axes that follow the grid's."""

    @abstractmethod
    def _advance(self, state: Arrays, start: Arrays, end: Arrays, step: float, steps: int) -> None:
        """Move `state` in place, given the fields at the start and at the end of each step."""

    def _stable_step(self, diffusivity: float, drift_rate: float) -> float:
        """Within this, Heun's method damps every mode. With constant coefficients, 2 would do."""
        return 1.9 / (diffusivity * self.box.largest_wavenumber**2 + drift_rate)

    def _march(self, kernel: Changing[Any], initial: Arrays, times: ArrayLike, warn: bool) -> Array:
        """Each part of `initial` is (experiment, ..., point), and the first is the density."""
        stops = schedule(times, self.dt).times
        with one_thread():
            fields = _Fields(self, kernel)
            order = np.argsort(stops, kind="stable")
            plan = _plan(stops[order], self.dt)
            members = len(fields.at(0.0, next((h for _, h, n in plan if n), self.dt))[0])
            values = members * (len(stops) * initial[0].size + sum(each.size for each in initial))
            require_memory(8 * values, "This solve", TOO_LARGE)
            state = tuple(np.repeat(each[None], members, axis=0) for each in initial)
            out = np.empty((members, len(initial[0]), len(stops), self.box.size))
            for place, (start, step, steps) in zip(order, plan, strict=True):
                stride = 1 if callable(kernel) else max(steps, 1)
                for done in range(0, steps, stride):
                    first, last = (fields.at(start + n * step, step) for n in (done, done + stride))
                    if len(last[0]) != members:
                        raise InputError("A kernel must have the same members at every time.")
                    self._advance(state, first, last, step, stride)
                out[:, :, place] = state[0]
        if not math.isfinite(state[0].sum()):
            raise SolveFailed("The density overflowed.")
        density = out.reshape(*out.shape[:3], *self.box.shape)
        if warn:
            self.box.warn_if_too_small(density)
        return density


class _Fields:
    """A kernel in the form that a solver's loop takes. The latest is kept for the next step."""

    def __init__(self, solver: Solver, kernel: Changing[Any]) -> None:
        self.solver, self.kernel = solver, kernel
        self.time, self.step = math.nan, math.nan
        self.arrays: Arrays = ()

    def at(self, time: float, step: float) -> Arrays:
        time = time if callable(self.kernel) else 0.0
        if not abs(time - self.time) + abs(step - self.step) <= 1e-12 * step:
            kernel = self.kernel(time) if callable(self.kernel) else self.kernel
            if step > (1 + ROUNDING) * (limit := self.solver.largest_dt(kernel)):
                raise InputError(
                    f"dt = {self.solver.dt:g} is not stable for this kernel on this grid. It may "
                    f"be at most {limit:.4g}."
                )
            self.arrays = _on_grid(self.solver._fields(kernel, step), self.solver.box)
            self.time, self.step = time, step
        return self.arrays


def _plan(times: Array, dt: float) -> list[tuple[float, float, int]]:
    """For the stretch up to each time: its start, and the length and number of its equal steps."""
    plan = []
    for start, stop in zip([0.0, *times.tolist()], times.tolist(), strict=False):
        steps = math.ceil((stop - start) / dt * (1 - ROUNDING / 2))
        plan.append((start, (stop - start) / max(steps, 1), steps))
    return plan


def _on_grid(fields: list[tuple[Array, int]], box: Box) -> Arrays:
    """From (..., *tail) to (member, *tail, point), so that the loops run along the grid."""
    leading = [field.shape[: field.ndim - tail] for field, tail in fields]
    try:
        members, *grid = np.broadcast_shapes(*leading, (1, *box.shape))
    except ValueError:
        grid = []
    if tuple(grid) != box.shape:
        raise InputError(
            f"The leading axes of the kernel, {max(leading, key=len)}, must broadcast to "
            f"(member, {', '.join(map(str, box.shape))})."
        )
    tails = [field.shape[field.ndim - tail :] for field, tail in fields]
    require_memory(8 * members * box.size * sum(map(math.prod, tails)), "This kernel", TOO_LARGE)
    arrays = []
    for (field, _), tail in zip(fields, tails, strict=True):
        array = np.empty((members, math.prod(tail), *box.shape))
        array.transpose(0, *range(2, array.ndim), 1)[...] = field.reshape(
            *field.shape[: field.ndim - len(tail)], math.prod(tail)
        )
        arrays.append(array.reshape(members, *tail, box.size))
    return tuple(arrays)
