"""The distributions that the rungs of a ladder sample, as a kernel sees them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Failure
from dawf.methods.mcmc.bends import BentFrames
from dawf.methods.mcmc.chains import Chains, Solved
from dawf.methods.mcmc.frames import Frames, LowRankFrames
from dawf.methods.mcmc.ledger import Ledger
from dawf.problem.probe import fails_everywhere

MAX_START_TRIES = 10_000


@dataclass(frozen=True, slots=True)
class Target:
    """One density for each row of some chains, at the inverse temperatures `beta`.

    At β = 1 it is the posterior. At β = 0 it is the prior or, with `from_reference`, the reference.
    """

    ledger: Ledger
    beta: Array
    frames: Frames | BentFrames | LowRankFrames | None = None
    from_reference: bool = False

    def evaluate(self, position: Array) -> Chains:
        """Chains at `position`, (row, size). The potential is NaN where the model failed."""
        if len(position) != len(self.beta):
            raise InputError(
                f"`target.evaluate` got {len(position)} rows for {len(self.beta)} chains. To move "
                "only some, use `target.take(rows)`."
            )
        return self._assemble(position, *self.ledger.solve(self.to_white(position), self.beta))

    def to_white(self, position: Array) -> Array:
        return self.frames.to_white(position) if self.frames else position

    def gradient(self, chains: Chains) -> Array:
        """Of the potential, by the position."""
        beta, frames = self.beta[:, None], self.frames
        if frames is None:
            return beta * chains.gradient
        assert not isinstance(frames, BentFrames), "a reference learnt with gradients is straight"
        if self.from_reference:
            return beta * (frames.pull(chains.gradient + chains.white) - chains.position)
        return frames.pull(beta * chains.gradient + chains.white) - chains.position

    def adopt(self, solved: Solved | Chains) -> Chains:
        """Chains at points that have been solved already."""
        position = self.frames.to_position(solved.white) if self.frames else solved.white
        return self._assemble(position, solved.white, solved.misfit, solved.gradient, solved.values)

    def scatter(
        self,
        rng: Generator,
        collect: Callable[[], Failure | None],
        draw: Callable[[int], Array] | None = None,
    ) -> Chains:
        """Chains at draws from the prior, or from `draw(count)`, where the model works."""
        problem, found, error, missing = self.ledger.problem, [], None, len(self.beta)
        for _ in range(MAX_START_TRIES):
            white = draw(missing) if draw else rng.standard_normal((missing, problem.prior.size))
            solved = self.ledger.solve(white, np.zeros(missing))
            found.append([each[np.isfinite(solved.misfit)] for each in solved])
            error, missing = collect() or error, missing - len(found[-1][0])
            if not missing:
                return self.adopt(Solved._make(map(np.concatenate, zip(*found, strict=True))))
        raise ModelError(fails_everywhere(problem, error, MAX_START_TRIES))

    def reorder(self, chains: Chains, order: Array) -> Chains:
        """Move the chain in row `order[i]` to row i."""
        moved = chains.take(order)
        if self.frames and not self.from_reference:
            return self.adopt(moved)
        return moved._replace(potential=self.beta * moved.energy)

    def take(self, rows: Any) -> "Target":
        return replace(self, beta=self.beta[rows], frames=self.frames and self.frames.take(rows))

    def surrogate(self) -> "Target":
        return replace(self, ledger=self.ledger.surrogate())

    def _assemble(
        self, position: Array, white: Array, misfit: Array, gradient: Array, values: Array
    ) -> Chains:
        if self.frames is None:
            energy, potential = misfit, self.beta * misfit
        elif self.from_reference:
            energy = misfit + self.frames.log_ratio(position, white)
            potential = self.beta * energy
        else:
            energy, potential = misfit, self.beta * misfit + self.frames.log_ratio(position, white)
        return Chains(position, potential, white, misfit, energy, gradient, values)
