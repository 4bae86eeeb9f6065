"""Exponential Runge–Kutta of second order, for du/dt = symbol·u + N(u) + force.

The symbol is diagonal and is integrated exactly. So is the force, which is constant within a step.
The scheme is ETD2RK of Cox and Matthews.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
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
    steps: int
    """The number of steps that are begun."""
    outputs: dict[int, list[tuple[int, float]]]
    """For a number of whole steps: the place of each output that follows, and the time left."""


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
    return Schedule(times, int(np.ceil(position.max())), outputs)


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
        members, _, size = out.shape
        state, first, second = np.zeros((3, members, size))
        state[:] = initial
        bound = _norms(state)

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

        last = max(schedule.outputs)
        for step in range(last + 1):
            if term and step < schedule.steps:
                term(state, first)
            for place, time_left in schedule.outputs.get(step, ()):
                if time_left:
                    # A short step on a copy, so that the other outputs do not depend on this one.
                    weights = _weights(self.symbol, time_left)
                    out[:, place] = advance(state.copy(), bound.copy(), weights, step, time_left)
                else:
                    out[:, place] = state
            if step < last:
                advance(state, bound, self._weights, step, self.dt)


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
