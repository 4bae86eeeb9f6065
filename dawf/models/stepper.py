"""Exponential Runge–Kutta of second order, for du/dt = symbol·u + N(u) + force.

The symbol is diagonal and is integrated exactly. So is the force, which is constant within a step.
The scheme is ETD2RK of Cox and Matthews.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError, SolveFailed
from dawf.models.checks import finite_view

MAX_STEPS = 10_000_000

Term = Callable[[Array, Array], None]
"""`term(state, out)` writes N(state) to `out`. Both are (member, size)."""

Force = Callable[[int, float], Array]
"""`force(step, span)` is the mean force from step·dt to step·dt + span: (member or 1, size)."""


@dataclass(frozen=True)
class Schedule:
    """Where the output times fall among the steps."""

    times: Array
    dt: float
    steps: int
    """The number of steps that are begun."""
    outputs: dict[int, list[tuple[int, float]]]
    """For a number of whole steps: the place of each output that follows, and the time left."""

    @property
    def stops(self) -> range:
        """The numbers of whole steps at which there is a step or an output to make."""
        return range(max(self.outputs) + 1)


def schedule(times: ArrayLike, dt: float) -> Schedule:
    checked = finite_view(times, "times")
    if checked.ndim > 1 or checked.size == 0:
        raise InputError(f"times must be a list of one or more times, not shape {checked.shape}.")
    return _schedule(checked.tobytes(), dt)


@lru_cache(maxsize=16)
def _schedule(packed_times: bytes, dt: float) -> Schedule:
    times = np.frombuffer(packed_times)
    if times.min() < 0:
        raise InputError(f"times must not be negative, but one is {times.min():g}.")
    if times.max() > MAX_STEPS * dt:
        raise InputError(
            f"Reaching time {times.max():g} with dt={dt:g} takes more than the limit of "
            f"{MAX_STEPS:,} steps. Raise dt, or solve in stages."
        )
    position = times / dt
    # 0.3 / 0.1 is a little under 3, and is meant to be 3.
    on_step = np.isclose(position, np.rint(position), rtol=1e-12, atol=0)
    position = np.where(on_step, np.rint(position), position)
    outputs: dict[int, list[tuple[int, float]]] = {}
    for place, (whole, fraction) in enumerate(zip(*np.divmod(position, 1), strict=True)):
        outputs.setdefault(int(whole), []).append((place, float(fraction * dt)))
    return Schedule(times, dt, int(np.ceil(position.max())), outputs)


def evaluations(schedule: Schedule, stops: range) -> int:
    """How many times the scheme evaluates N in some of the stops."""
    begun, whole = (
        len(range(stops.start, min(stops.stop, end)))
        for end in (schedule.steps, schedule.stops[-1])
    )
    outputs = (output for step in stops for output in schedule.outputs.get(step, ()))
    return begun + whole + sum(time_left > 0 for _, time_left in outputs)


class Position(NamedTuple):
    """All that a march needs to carry on."""

    state: Array
    bound: Array
    """For each member, the most that the true solution's norm can be."""

    def copy(self) -> "Position":
        return Position(self.state.copy(), self.bound.copy())


class ExponentialRK2:
    """Steps a system in which only the force adds energy: symbol ≤ 0 and u·N(u) = 0.

    The true solution then has |u(t)| ≤ |u(0)| + ∫|force|. A state that is twice as large has blown
    up, which shows long before it overflows.
    """

    def __init__(self, *, symbol: Array, dt: float) -> None:
        self.symbol = symbol
        self.dt = dt
        self._weights = _weights(symbol, dt)

    def march(
        self, initial: Array, schedule: Schedule, term: Term | None, force: Force, out: Array
    ) -> None:
        """Fill `out` (member, time, size), starting from `initial` (member or 1, size)."""
        self.resume(self.start(initial, len(out)), schedule.stops, schedule, term, force, out)

    def start(self, initial: Array, members: int) -> Position:
        state = np.empty((members, initial.shape[-1]))
        state[:] = initial
        return Position(state, _norms(state))

    def resume(
        self,
        position: Position,
        stops: range,
        schedule: Schedule,
        term: Term | None,
        force: Force,
        out: Array | None,
    ) -> None:
        """Move `position` in place through some of the stops, and fill in their outputs.

        With the tangent of N for `term`, and no bound, this is also the scheme's own tangent.
        """
        state, bound = position
        first, second = np.zeros((2, *state.shape))

        def advance(state: Array, bound: Array, weights: Array, step: int, span: float) -> Array:
            _predict(state, first, force(step, span), weights, span, bound)
            if term:
                term(state, second)
            if not _correct(state, first, second, weights, bound):
                raise SolveFailed(
                    f"The solution blew up by time {step * self.dt + span:g}: "
                    f"dt={self.dt:g} is too long a step for this flow. Lower dt."
                )
            return state

        last = schedule.stops[-1]
        for step in stops:
            if term and step < schedule.steps:
                term(state, first)
            for place, time_left in schedule.outputs.get(step, ()):
                output = state
                if time_left:
                    # A short step on a copy, so that the other outputs do not depend on this one.
                    weights = _weights(self.symbol, time_left)
                    output = advance(state.copy(), bound.copy(), weights, step, time_left)
                if out is not None:
                    out[:, place] = output
            if step < last:
                advance(state, bound, self._weights, step, self.dt)

    def pull_back(
        self,
        gradient: Array,
        stops: range,
        schedule: Schedule,
        term: Term | None,
        cotangent: Array,
        for_force: Array | None,
    ) -> None:
        """The adjoint of `resume`: take `gradient` in place from the end of `stops` to their start.

        `term` is the adjoint of N, and is called for N's evaluations in reverse order. The gradient
        for each step's force is added to `for_force` (member, step, size).
        """
        for_first, for_second, pulled, ending = np.zeros((4, *gradient.shape))
        for_force = np.zeros_like(gradient)[:, None] if for_force is None else for_force

        def retreat(for_end: Array, weights: Array, step: int) -> None:
            _correct_adjoint(for_end, weights, for_second, for_first)
            if term:
                term(for_second, pulled)
            _predict_adjoint(for_end, pulled, weights, for_first, for_force, step)

        last = schedule.stops[-1]
        for step in reversed(stops):
            for_first.fill(0)
            if step < last:
                retreat(gradient, self._weights, step)
            for place, time_left in reversed(schedule.outputs.get(step, ())):
                for_output = cotangent[:, place]
                if time_left:
                    ending[:] = for_output
                    retreat(ending, _weights(self.symbol, time_left), step)
                    for_output = ending
                gradient += for_output
            if term and step < schedule.steps:
                term(for_first, pulled)
                gradient += pulled


def _weights(symbol: Array, span: float) -> Array:
    """The rows e^z, span·φ₁(z) and span·φ₂(z), for z = span·symbol."""
    z = span * symbol
    # Near zero (e^z − 1 − z) / z² cancels, so its Taylor series takes over.
    near = np.abs(z) < 0.5
    small, large = np.where(near, z, 0), np.where(near, -1, z)
    series = np.polyval(1 / np.cumprod(np.arange(2.0, 17))[::-1], small)
    phi1 = np.where(near, 1 + small * series, np.expm1(large) / large)
    phi2 = np.where(near, series, (phi1 - 1) / large)
    return np.stack([np.exp(z), span * phi1, span * phi2])


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _norm(vector: Array) -> float:
    """Free to sum in any order, and so in vector registers. The state never depends on it."""
    total = 0.0
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return np.sqrt(total)


@njit(nogil=True, cache=True)
def _norms(state: Array) -> Array:
    return np.array([_norm(state[member]) for member in range(len(state))])


@njit(nogil=True, cache=True)
def _predict(
    state: Array, first: Array, force: Array, weights: Array, span: float, bound: Array
) -> None:
    """The exponential Euler step, in place. It also raises `bound` by what the force can add."""
    decay, gain = weights[0], weights[1]
    for member in range(len(state)):
        u, tendency, push = state[member], first[member], force[member % len(force)]
        for i in range(len(u)):
            u[i] = decay[i] * u[i] + gain[i] * (tendency[i] + push[i])
        bound[member] += span * _norm(push)


@njit(nogil=True, cache=True)
def _correct(state: Array, first: Array, second: Array, weights: Array, bound: Array) -> bool:
    """Raise the predicted `state` to second order, and say whether it is still sound."""
    gain = weights[2]
    for member in range(len(state)):
        u, before, after = state[member], first[member], second[member]
        for i in range(len(u)):
            u[i] += gain[i] * (after[i] - before[i])
        # The floor allows for squares that underflow. NaN fails the comparison.
        if not _norm(u) < 2 * bound[member] + 1e-150:
            return False
    return True


@compiled
def _correct_adjoint(for_end: Array, weights: Array, for_second: Array, for_first: Array) -> None:
    gain = weights[2]
    for member in range(len(for_end)):
        end, second, first = for_end[member], for_second[member], for_first[member]
        for i in range(len(end)):
            second[i] = gain[i] * end[i]
            first[i] -= second[i]


@compiled
def _predict_adjoint(
    for_end: Array, pulled: Array, weights: Array, for_first: Array, for_force: Array, step: int
) -> None:
    """Turn `for_end` into the gradient for the step's start, but for the part through N there."""
    decay, gain = weights[0], weights[1]
    for member in range(len(for_end)):
        end, through_second, first = for_end[member], pulled[member], for_first[member]
        # An array of one step takes the gradients that nobody wants.
        force = for_force[member, step % for_force.shape[1]]
        for i in range(len(end)):
            predicted = end[i] + through_second[i]
            first[i] += gain[i] * predicted
            force[i] += gain[i] * predicted
            end[i] = decay[i] * predicted
