"""The distributions that the rungs of a ladder sample, as a kernel sees them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.model import Failure, Solver
from dawf.core.variables import Layout
from dawf.methods.mcmc.bends import BentFrames
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.frames import Frames
from dawf.problem.inverse import Evaluation, InverseProblem


class Ledger:
    """Solves a problem and keeps the books: how often, and what failed."""

    def __init__(
        self, problem: InverseProblem, derived: Layout, solver: Solver | None = None
    ) -> None:
        self.problem, self.derived, self.solver = problem, derived, solver
        self.rng: Generator | None = None  # for a stochastic model
        self.solves = 0
        self.failures: list[tuple[float, Array, Failure]] = []
        """The inverse temperature, parameter and error of each failure not yet collected."""

    def solve(self, white: Array, beta: Array) -> tuple[Array, Array]:
        """The misfit and the flat values at `white`."""
        evaluation = self.problem.evaluate(white, self.rng, self.solver)
        self.solves += len(white)
        for row, error in evaluation.errors.items():
            self.failures.append((beta[row], evaluation.parameters[row], error))
        if not self.derived.variables and not evaluation.derived:
            return evaluation.misfit, evaluation.parameters
        return evaluation.misfit, self._with_derived(evaluation)

    def _with_derived(self, evaluation: Evaluation) -> Array:
        rows, derived = len(evaluation.misfit), evaluation.derived
        if not np.isfinite(evaluation.misfit).any():  # such solves need give no outputs
            return np.hstack([evaluation.parameters, np.full((rows, self.derived.size), np.nan)])
        shapes = {name: values.shape[1:] for name, values in derived.items()}
        expected = {name: variable.shape for name, variable in self.derived.variables.items()}
        if shapes != expected:
            raise InputError(
                f"The derived outputs must keep their names and shapes, but {expected} became "
                f"{shapes}."
            )
        flat = [derived[name].reshape(rows, -1) for name in expected]
        return np.concatenate([evaluation.parameters, *flat], axis=1)


@dataclass(frozen=True, slots=True)
class Target:
    """One density for each row of some chains, at the inverse temperatures `beta`.

    At β = 1 it is the posterior. At β = 0 it is the prior or, with `from_reference`, the reference.
    """

    ledger: Ledger
    beta: Array
    frames: Frames | BentFrames | None = None
    from_reference: bool = False

    def evaluate(self, position: Array) -> Chains:
        """Chains at `position`, (row, size). The potential is NaN where the model failed."""
        if len(position) != len(self.beta):
            raise InputError(
                f"`target.evaluate` got {len(position)} rows for {len(self.beta)} chains. To move "
                "only some, use `target.take(rows)`."
            )
        white = self.frames.to_white(position) if self.frames else position
        return self._assemble(position, white, *self.ledger.solve(white, self.beta))

    def adopt(self, white: Array, misfit: Array, values: Array) -> Chains:
        """Chains at points that have been solved already."""
        position = self.frames.to_position(white) if self.frames else white
        return self._assemble(position, white, misfit, values)

    def reorder(self, chains: Chains, order: Array) -> Chains:
        """Move the chain in row `order[i]` to row i."""
        moved = chains.take(order)
        if self.frames and not self.from_reference:
            return self.adopt(moved.white, moved.misfit, moved.values)
        return moved._replace(potential=self.beta * moved.energy)

    def take(self, rows: Any) -> "Target":
        return replace(self, beta=self.beta[rows], frames=self.frames and self.frames.take(rows))

    def _assemble(self, position: Array, white: Array, misfit: Array, values: Array) -> Chains:
        if self.frames is None:
            energy, potential = misfit, self.beta * misfit
        elif self.from_reference:
            energy = misfit + self.frames.log_ratio(position, white)
            potential = self.beta * energy
        else:
            energy, potential = misfit, self.beta * misfit + self.frames.log_ratio(position, white)
        return Chains(position, potential, white, misfit, energy, values)
