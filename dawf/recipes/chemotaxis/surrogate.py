"""Keller–Segel as a stand-in for the kinetic model, at the least cost."""

from collections.abc import Mapping

import numpy as np

from dawf.core.arrays import Array
from dawf.models.chemotaxis import KellerSegel
from dawf.recipes.chemotaxis.design import Design
from dawf.recipes.chemotaxis.priors import KernelPrior

STRETCHES = (1, 1.4, 2, 2.8, 4, 5.6, 8)


class Surrogate:
    """Each kernel takes the longest step that suits it, not the `dt` that suits the whole prior.

    The predictions then jump a little between kernels, which a likelihood must not. A surrogate
    may, since the kinetic model corrects it.
    """

    def __init__(
        self,
        *,
        kernels: KernelPrior,
        initial: Array,
        rows: Design,
        dt: float,
        directions: int,
    ) -> None:
        self.kernels, self.initial, self.rows = kernels, initial, rows
        self.solvers = [
            KellerSegel(box=kernels.box, dt=stretch * dt, directions=directions)
            for stretch in STRETCHES
        ]

    def predict(self, parameters: Mapping[str, Array]) -> Array:
        # One at a time, so that no member's step depends on its batch.
        members = zip(*(each[:, None] for each in parameters.values()), strict=True)
        densities = [self._solve(dict(zip(parameters, each, strict=True))) for each in members]
        return self.rows.predict(np.concatenate(densities))

    def _solve(self, parameters: Mapping[str, Array]) -> Array:
        kernel, (safe, *bolder) = self.kernels.kernel(parameters), self.solvers
        if callable(kernel):
            return safe.solve(kernel, self.initial, self.rows.times, warn=False)
        coefficients = kernel.coefficients(safe.velocities)
        limit = safe.largest_dt(coefficients)
        solver = next((each for each in reversed(bolder) if each.dt <= limit), safe)
        return solver.solve(coefficients, self.initial, self.rows.times, warn=False)
