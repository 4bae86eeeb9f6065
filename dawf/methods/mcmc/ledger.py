"""Solving a problem for some chains, and keeping the books: how often, and what failed."""

import threading

import numpy as np
from numpy.random import Generator

from dawf.core import failures
from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.model import Failure, Solver
from dawf.core.protocols import State
from dawf.core.variables import Layout
from dawf.methods.mcmc.chains import Solved
from dawf.problem.inverse import Evaluation, InverseProblem

COUNTERS = ("solves", "surrogate_solves", "failed", "failed_in_posterior", "timed_out")


def new_books(problem: InverseProblem) -> State:
    return {
        **{name: np.zeros((), int) for name in COUNTERS},
        **failures.empty_log(problem.parameters.size),
    }


class Ledger:
    def __init__(
        self,
        problem: InverseProblem,
        derived: Layout | None,
        solver: Solver | None = None,
        gradients: bool = False,
    ) -> None:
        """Without a layout for them, the derived outputs are ignored."""
        self.problem, self.derived, self.solver, self.gradients = (
            problem,
            derived,
            solver,
            gradients,
        )
        self.rng: Generator | None = None  # for a stochastic model
        self.solves = 0
        self.failures: list[tuple[float, Array, Failure]] = []
        """The inverse temperature, parameter and error of each failure not yet collected."""
        self._cheap: Ledger | None = None

    def solve(self, white: Array, beta: Array) -> Solved:
        found = self.problem.evaluate(white, self.rng, self.solver, self.gradients)
        self.solves += len(white)
        for row, error in found.errors.items():
            self.failures.append((beta[row], found.parameters[row], error))
        if self.derived is None or not (self.derived.variables or found.derived):
            return Solved(white, found.misfit, found.gradient, found.parameters)
        return Solved(white, found.misfit, found.gradient, _with_derived(found, self.derived))

    def surrogate(self) -> "Ledger":
        self._cheap = self._cheap or SurrogateLedger(self)
        return self._cheap

    def collect(self, books: State, step: int, chain: int, warmup: int) -> Failure | None:
        """Enter the failures since the last call, and return the latest."""
        sampling, error = step >= warmup, None
        for beta, parameter, error in self.failures:
            books["failed"] += 1
            books["timed_out"] += error.timed_out
            books["failed_in_posterior"] += sampling and beta == 1
            # A few from the warm-up, and as many again after it.
            if np.count_nonzero((books["failure_step"] >= warmup) == sampling) < failures.KEPT:
                failures.note(books, step, chain, error.message, parameter)
        self.failures.clear()
        return error

    def close(self, books: State) -> None:
        books["solves"] += self.solves
        books["surrogate_solves"] += self._cheap.solves if self._cheap else 0


class SurrogateLedger(Ledger):
    """Where the surrogate has no likelihood, the model itself stands in, so nothing is cut off."""

    _turn = threading.Lock()  # chains in lockstep are threads that share one surrogate

    def __init__(self, costly: Ledger) -> None:
        assert costly.problem.surrogate
        super().__init__(costly.problem.surrogate, None, None, costly.gradients)
        self.costly = costly

    def solve(self, white: Array, beta: Array) -> Solved:
        with self._turn:
            solved = super().solve(white, beta)
        self.failures.clear()
        if (gaps := np.flatnonzero(~np.isfinite(solved.misfit))).size:
            exact = self.costly.solve(white[gaps], beta[gaps])
            solved.misfit[gaps], solved.gradient[gaps] = exact.misfit, exact.gradient
        return solved


class CarryingLedger(Ledger):
    """Solves a point at β = 0 along with the first request, so that no worker waits for it."""

    def __init__(self, ledger: Ledger, white: Array) -> None:
        super().__init__(ledger.problem, ledger.derived)
        self._ledger, self._white = ledger, white
        self._carried: Solved | None = None

    def solve(self, white: Array, beta: Array) -> Solved:
        if self._carried:
            return self._ledger.solve(white, beta)
        both = self._ledger.solve(np.vstack([self._white, white]), np.append(0, beta))
        self._carried = Solved._make(each[:1] for each in both)
        return Solved._make(each[1:] for each in both)

    def carried(self) -> Solved:
        return self._carried or self._ledger.solve(self._white, np.zeros(1))

    def surrogate(self) -> Ledger:
        return self._ledger.surrogate()


def _with_derived(found: Evaluation, layout: Layout) -> Array:
    rows = len(found.misfit)
    if not np.isfinite(found.misfit).any():  # such solves need give no outputs
        return np.hstack([found.parameters, np.full((rows, layout.size), np.nan)])
    shapes = {name: values.shape[1:] for name, values in found.derived.items()}
    expected = {name: variable.shape for name, variable in layout.variables.items()}
    if shapes != expected:
        raise InputError(
            f"The derived outputs must keep their names and shapes, but {expected} became {shapes}."
        )
    flat = [found.derived[name].reshape(rows, -1) for name in expected]
    return np.concatenate([found.parameters, *flat], axis=1)
