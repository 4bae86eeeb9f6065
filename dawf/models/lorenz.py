"""Lorenz's chaotic models, as the `advance` of a filtering problem."""

import math

import numpy as np

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.compiled import compiled
from dawf.core.errors import InputError

MAX_STEPS = 10**7


class RungeKutta:
    """Classical fourth-order steps of at most `dt`, which divide each interval evenly."""

    batch_size = 4096

    def __init__(self, dt: float) -> None:
        self.dt = positive_number(dt, "dt")

    def _advance(self, states: Array, start: float, stop: float, parameters: Array) -> Array:
        steps = max(1, math.ceil((stop - start) / self.dt - 1e-9))
        if steps > MAX_STEPS:
            raise InputError(f"From {start:g} to {stop:g} is more than {MAX_STEPS:,} steps of dt.")
        moved = np.array(states, dtype=float, order="C")
        _integrate(moved.reshape(-1, moved.shape[-1]), parameters, (stop - start) / steps, steps)
        return moved


class Lorenz63(RungeKutta):
    """Three variables, along the last axis."""

    def __init__(
        self, *, sigma: float = 10, rho: float = 28, beta: float = 8 / 3, dt: float = 0.01
    ) -> None:
        super().__init__(dt)
        self._parameters = finite_array([[sigma, rho, beta]], "Lorenz-63's parameters")

    def __call__(self, states: Array, start: float, stop: float) -> Array:
        if np.shape(states)[-1:] != (3,):
            raise InputError(f"A Lorenz-63 state has 3 variables, not shape {np.shape(states)}.")
        return self._advance(states, start, stop, self._parameters)


class Lorenz96(RungeKutta):
    """Four or more variables on a ring, along the last axis."""

    def __init__(self, *, forcing: float = 8, dt: float = 0.05) -> None:
        super().__init__(dt)
        self._forcing = finite_array(forcing, "forcing").reshape(1, 1)

    def __call__(
        self, states: Array, start: float, stop: float, forcing: Array | None = None
    ) -> Array:
        """`forcing`, one for each member, overrides the model's own."""
        if not np.ndim(states) or np.shape(states)[-1] < 4:
            raise InputError(f"A Lorenz-96 state has 4 or more variables, not {np.shape(states)}.")
        if forcing is None:
            return self._advance(states, start, stop, self._forcing)
        each = np.broadcast_to(forcing, np.shape(states)[:-1]).astype(float).reshape(-1, 1)
        return self._advance(states, start, stop, each)


@compiled
def _integrate(states: Array, parameters: Array, dt: float, steps: int) -> None:
    size = states.shape[1]
    trial, rate, total = np.empty(size), np.empty(size), np.empty(size)
    for member in range(len(states)):
        x, own = states[member], parameters[member % len(parameters)]
        for _ in range(steps):
            for i in range(size):
                trial[i], total[i] = x[i], 0
            for weight, reach in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)):
                _tendency(trial, own, rate)
                for i in range(size):
                    total[i] += weight * rate[i]
                    trial[i] = x[i] + reach * dt * rate[i]
            for i in range(size):
                x[i] += dt * total[i]


@compiled
def _tendency(x: Array, parameters: Array, rate: Array) -> None:
    """The size tells the models apart. Numba cannot cache a loop that takes a function."""
    size = len(x)
    if size == 3:
        rate[0] = parameters[0] * (x[1] - x[0])
        rate[1] = x[0] * (parameters[1] - x[2]) - x[1]
        rate[2] = x[0] * x[1] - parameters[2] * x[2]
        return
    forcing = parameters[0]
    for i in range(size - 3):
        rate[i + 2] = (x[i + 3] - x[i]) * x[i + 1] - x[i + 2] + forcing
    for i in (-1, 0, 1):
        rate[i] = (x[i + 1] - x[i - 2]) * x[i - 1] - x[i] + forcing
