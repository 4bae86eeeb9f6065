"""The kinetic equation of running and tumbling, by a scheme that keeps its limit.

Write f = ρF + εg, where F = 1/|V| and g has zero mean over v. With 𝒦 = 𝒦₀ + ε𝒦₁,

    ∂ₜρ = −∫ v·∇g dv,
    ε²∂ₜg = [𝒦g + ρ𝒦₁F − Fv·∇ρ] − εv·∇g, less its mean.

The bracket is implicit, and is local since each stage knows its ρ already. The rest is explicit.
The scheme pairs Heun's method with an L-stable one of two stages: Pareschi and Russo's SSP2(2,2,2).
At ε = 0 the stages solve the cell problems, and what is left is `KellerSegel`'s own step.
"""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.chemotaxis.box import Box
from dawf.models.chemotaxis.kernel import Kernel
from dawf.models.chemotaxis.loops import kinetic_steps
from dawf.models.chemotaxis.solver import Arrays, Changing, Solver


class Kinetic(Solver):
    """ε²∂ₜf + εv·∇f = 𝒦₀f + ε𝒦₁f, spectral in space and of second order in time.

    Its steps are at most `dt` long, and neither their limit nor their cost grows as ε → 0.
    """

    @keywords
    def __init__(
        self, *, box: Box, epsilon: float, dt: float, directions: int | None = None
    ) -> None:
        super().__init__(box, dt, directions)
        self.epsilon = positive_number(epsilon, "epsilon")
        # Two diagonals make the scheme L-stable. The small one is far more accurate, but once a
        # cell outruns the grid in a step only the large one is stable up to Keller–Segel's limit.
        outruns = self.dt * box.largest_wavenumber > self.epsilon
        self._gamma = 1 + 0.5**0.5 if outruns else 1 - 0.5**0.5

    def solve(
        self,
        kernel: Changing[Kernel],
        density: ArrayLike,
        times: ArrayLike,
        *,
        headings: ArrayLike = 1.0,
        warn: bool = True,
    ) -> Array:
        """From the density at time 0, ([experiment,] *grid), to (member, experiment, time, *grid).

        `headings` broadcasts to (experiment, *grid, direction), and shares the cells out among
        `velocities.nodes` at time 0. The rest is as in `KellerSegel.solve`.
        """
        initial = self.box.densities(density)
        excess = initial[..., None] * (
            self._shares(headings, initial) - 1 / self.velocities.measure
        )
        scaled = self.epsilon * excess.reshape(len(initial), self.box.size, -1).mT
        return self._march(kernel, (initial.reshape(len(initial), -1), scaled.copy()), times, warn)

    def largest_dt(self, kernel: Kernel) -> float:
        if not isinstance(kernel, Kernel):
            raise InputError(f"The kinetic model needs a Kernel, not {type(kernel).__name__}.")
        kernel.require_positive(self.velocities, self.epsilon)
        damping = self.box.dimension * kernel.slowest_relaxation(self.velocities, self.epsilon)
        if damping <= 0:
            raise InputError(
                f"At ε = {self.epsilon:g}, K₁ cancels the damping of K₀, and no step is sure to "
                "be stable. Lower ε."
            )
        return self._stable_step(1 / damping, kernel.coefficients(self.velocities).drift_rate)

    def _shares(self, headings: ArrayLike, density: Array) -> Array:
        given, shape = (
            finite_array(headings, "headings"),
            (*density.shape, len(self.velocities.nodes)),
        )
        try:
            spread = np.broadcast_to(given, shape)
        except ValueError:
            raise InputError(
                f"headings must broadcast to (experiment, *grid, direction), which is {shape}, but "
                f"its shape is {given.shape}."
            ) from None
        total = spread @ self.velocities.weights
        if given.min() < 0 or total.min() == 0:
            raise InputError("headings must not be negative, nor zero in every direction.")
        return spread / total[..., None]

    def _fields(self, kernel: Kernel, step: float) -> list[tuple[Array, int]]:
        diagonal, left, right = kernel.resolvent(self.velocities, self.epsilon, self._gamma * step)
        return [(kernel.source(self.velocities), 1), (diagonal, 1), (left, 2), (right, 2)]

    def _advance(self, state: Arrays, start: Arrays, end: Arrays, step: float, steps: int) -> None:
        (density, excess), rule = state, (self.velocities.nodes, self.velocities.weights)
        scheme = self.epsilon, self._gamma, step
        kinetic_steps(density, excess, start, end, self._derivative, *rule, *scheme, steps)
