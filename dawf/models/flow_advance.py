"""Navier–Stokes flow as the `advance` of a filtering problem."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.models.navier_stokes import NavierStokes


class FlowAdvance:
    """Moves velocity fields (member, 2, n, n) from one time to the next.

    A local analysis leaves a field slightly compressible, so each advance begins by projecting it
    on the flow's basis. That also removes any mean flow.
    """

    batch_size = 8

    def __init__(self, *, flow: NavierStokes) -> None:
        self.flow = flow

    def __call__(self, fields: Array, start: float, stop: float) -> Array:
        return self._advance(fields, stop - start, None)

    def _advance(self, fields: Array, span: float, wiener: Array | None) -> Array:
        basis, n = self.flow.basis, np.shape(fields)[-1]
        if n <= 2 * basis.kmax:
            raise InputError(f"A grid of {n} points cannot hold the modes up to kmax={basis.kmax}.")
        moved = self.flow.evolve(basis.project(fields), [span], wiener=wiener)
        return basis.velocity(moved[:, 0], n).reshape(np.shape(fields))


class StochasticFlowAdvance(FlowAdvance):
    """The same under white-noise forcing: mode k gets a Brownian motion of rate `rates[k]`."""

    def __init__(self, *, flow: NavierStokes, rates: ArrayLike) -> None:
        super().__init__(flow=flow)
        self.rates = finite_array(rates, "`rates`")
        if self.rates.shape != (flow.basis.size,) or (self.rates < 0).any():
            raise InputError(f"`rates` must be {flow.basis.size} numbers, none of them negative.")

    def __call__(self, fields: Array, start: float, stop: float, rng: Generator) -> Array:  # type: ignore[override]
        dt, span = self.flow.dt, stop - start
        steps = max(1, math.ceil(span / dt - 1e-9))
        # W is linear over a step, so a last part-step needs a larger kick to have its variance.
        shares = np.minimum(1, span / dt - np.arange(steps))[:, None]
        white = rng.standard_normal((math.prod(np.shape(fields)[:-3]), steps, self.rates.size))
        return self._advance(
            fields, span, (white * np.sqrt(self.rates * dt / shares)).cumsum(axis=1)
        )
