"""What all the chains of a run share."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.model import Solver
from dawf.core.variables import Layout
from dawf.methods.mcmc.frames import Frames, LowRankFrames
from dawf.methods.mcmc.kernels import Kernel
from dawf.methods.mcmc.ledger import Ledger
from dawf.methods.mcmc.warmup import Schedule
from dawf.methods.variational.low_rank import LowRank
from dawf.problem.inverse import InverseProblem
from dawf.problem.reference import Reference


@dataclass(frozen=True)
class Setup:
    problem: InverseProblem
    derived: Layout
    stored: int
    """How many of a chain's values, from the first on, are kept as draws."""
    kernel: Kernel
    gradients: bool
    acceptance: float
    step: float | None
    from_reference: bool
    rows: int
    """A chain's rungs, or an island's particles."""
    thin: int
    schedule: Schedule
    seed: int
    reference: Reference | LowRank | None = None
    """Supplied or fitted. Without it, the reference is learnt or is the prior."""
    centres: Array | None = None
    """Modes that searches from the prior have found, for chains to start about."""

    def ledger(self, solver: Solver | None) -> Ledger:
        return Ledger(self.problem, self.derived, solver, self.gradients)

    def frames(self, beta: Array) -> Frames | LowRankFrames | None:
        beta = np.ones(1) if self.from_reference else beta
        if isinstance(self.reference, LowRank):
            return LowRankFrames.tempered(self.reference, beta)
        return Frames.tempered(self.reference, beta) if self.reference else None

    def first_points(self, chain: int, rng: Generator, count: int) -> Array:
        white = rng.standard_normal((count, self.problem.prior.size))
        if self.centres is None or not len(self.centres) or not isinstance(self.reference, LowRank):
            return white
        spread = self.reference.scale(white, (1 + self.reference.eigenvalues) ** -0.5)
        return self.centres[chain % len(self.centres)] + spread
