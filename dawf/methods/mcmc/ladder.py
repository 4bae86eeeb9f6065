"""One chain with all its rungs. It adapts on its own, so chains check one another."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from dawf.core import failures
from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import ModelError, Stopped
from dawf.core.model import Failure, Solver
from dawf.core.protocols import State
from dawf.core.randomness import Purpose, Stream, generator
from dawf.core.variables import Layout
from dawf.methods.mcmc import tempering
from dawf.methods.mcmc.bends import BentFrames
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.kernels import Kernel, walk_step
from dawf.methods.mcmc.learning import learn, learnt_frames, start_learning
from dawf.methods.mcmc.target import Ledger, Target
from dawf.methods.mcmc.warmup import WINDOW, Schedule
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import fails_everywhere
from dawf.stats.moments import add_value

MAX_START_TRIES = 10_000


@dataclass(frozen=True)
class Setup:
    """What all the chains of a run share."""

    problem: InverseProblem
    derived: Layout
    stored: int
    """How many of a chain's values, from the first on, are kept as draws."""
    kernel: Kernel
    acceptance: float
    step: float | None
    reference: Literal["prior", "supplied", "learnt"]
    from_reference: bool
    rungs: int
    thin: int
    schedule: Schedule
    seed: int


def start_chain(setup: Setup, chain: int, solver: Solver | None = None) -> State:
    """Put every rung at its own draw from the prior, where the model works."""
    rungs, problem = setup.rungs, setup.problem
    size, width = problem.prior.size, problem.parameters.size + setup.derived.size
    state = {
        "beta": tempering.first_ladder(
            rungs, 1 if setup.from_reference else setup.schedule.hottest
        ),
        "step": np.full((rungs, 1), setup.step or 0.5),
        "heading": np.full(rungs, tempering.NOWHERE),
        "accepted": np.zeros(rungs),
        "rejection": np.zeros(rungs - 1),
        "mean": np.zeros(width),
        "squares": np.zeros(width),
    }
    state |= {name: np.zeros((), int) for name in COUNTERS}
    state |= failures.empty_log(problem.parameters.size)
    state["step"][state["beta"] == 0] = 1
    if setup.reference == "learnt":
        state |= start_learning(rungs, size)
    ladder = Ladder(setup, chain, state, 0, solver)
    ladder.scatter_over_prior()
    return ladder.save()


def advance_chain(
    setup: Setup, task: tuple[int, State, int, int], solver: Solver | None = None
) -> tuple[State, State]:
    chain, state, start, stop = task
    ladder = Ladder(
        setup, chain, {name: array.copy() for name, array in state.items()}, start, solver
    )
    draws = ladder.advance(stop)
    return ladder.save(), draws


COUNTERS = (
    "solves",
    "failed",
    "failed_in_posterior",
    "timed_out",
    "round_trips",
    "counted_from",
    "steps",
)


class Ladder:
    """A chain's state, brought to life for some steps. Row 0 is the hottest rung."""

    def __init__(
        self, setup: Setup, chain: int, state: State, step: int, solver: Solver | None
    ) -> None:
        self.setup, self.chain, self.state, self.step = setup, chain, state, step
        self.ledger = Ledger(setup.problem, setup.derived, solver)
        self.target = Target(self.ledger, self._beta(), self._frames(), setup.from_reference)
        if "position" in state:
            self.chains = Chains._make(state[name] for name in Chains._fields)

    def save(self) -> State:
        self.state["solves"] += self.ledger.solves
        return {**self.state, **self.chains._asdict(), "steps": np.array(self.step)}

    @np.errstate(all="ignore")
    def scatter_over_prior(self) -> None:
        rng = self.ledger.rng = generator(self.setup.seed, Purpose.START, self.chain)
        found: list[tuple[Array, float, Array]] = []
        error = None
        for _ in range(MAX_START_TRIES):
            white = rng.standard_normal(
                (self.setup.rungs - len(found), self.setup.problem.prior.size)
            )
            misfit, values = self.ledger.solve(white, np.zeros(len(white)))
            found += [row for row in zip(white, misfit, values, strict=True) if np.isfinite(row[1])]
            error = self._collect_failures() or error
            if len(found) == self.setup.rungs:
                self.chains = self.target.adopt(*map(np.array, zip(*found, strict=True)))
                return
        raise ModelError(fails_everywhere(self.setup.problem, error, MAX_START_TRIES))

    @np.errstate(all="ignore")
    def advance(self, stop: int) -> State:
        """Step until `stop`, and return the draws on the way."""
        setup, state, ledger = self.setup, self.state, self.ledger
        warmup, thin = setup.schedule.steps, setup.thin
        moves = Stream(setup.seed, Purpose.MOVE, self.chain)
        noise = Stream(setup.seed, Purpose.MODEL, self.chain)
        count = max(0, stop - warmup) // thin - max(0, self.step - warmup) // thin
        values = np.empty((count, setup.stored))
        misfit, energy = np.empty(count), np.empty((count, setup.rungs))
        drawn, error = 0, None

        while self.step < stop:
            if setup.problem.model.stochastic:
                ledger.rng = noise.at(self.step)
            self._move(moves.at(self.step))
            error = self._collect_failures() if ledger.failures else None
            self.step += 1
            if self.step <= warmup:
                self._adapt()
                continue
            coldest = self.chains.values[-1]
            add_value(self.step - warmup, state["mean"], state["squares"], coldest)
            if (self.step - warmup) % thin == 0:
                values[drawn] = coldest[: setup.stored]
                misfit[drawn], energy[drawn] = self.chains.misfit[-1], self.chains.energy
                drawn += 1
        if error:
            self._check_model_still_works()
        return {"values": values, "misfit": misfit, "energy": energy}

    def _move(self, rng: Generator) -> None:
        state, target = self.state, self.target
        kernel = walk_step if self.step < self.setup.schedule.annealed_at else self.setup.kernel
        self.chains, accepted = kernel(self.chains, target, state["step"], rng)
        _count(state["accepted"], accepted)
        if self.setup.rungs > 1:
            uniform = rng.random(self.setup.rungs - 1)
            order, returned = tempering.swap(
                self.chains.energy,
                target.beta,
                self.step,
                uniform,
                state["rejection"],
                state["heading"],
            )
            self.chains = target.reorder(self.chains, order)
            state["round_trips"] += returned

    def _adapt(self) -> None:
        setup, state, step = self.setup, self.state, self.step
        schedule = setup.schedule
        refitted = schedule.learns and learn(state, schedule, step, self.chains.white)
        if step % WINDOW == 0:
            if setup.step is None:
                excess = state["accepted"] / WINDOW - setup.acceptance
                state["step"] = schedule.tune(state["step"], excess, step)
                state["step"][state["beta"] == 0] = 1
            state["accepted"][:] = 0
            self._retarget(refitted)
        if step == schedule.steps:
            for name in ("accepted", "rejection", "round_trips"):
                state[name][...] = 0
            state["heading"][:] = tempering.NOWHERE

    def _retarget(self, refitted: bool) -> None:
        """Move the ladder, the annealing and the learnt reference, if it is time."""
        state, step, schedule = self.state, self.step, self.setup.schedule
        moves_ladder = self.setup.rungs > 2 and step in schedule.ladder_moves
        if moves_ladder:
            rejection = state["rejection"] / (step - state["counted_from"])
            state["beta"] = tempering.even_out(state["beta"], rejection)
        if moves_ladder or step == schedule.annealed_at:
            state["rejection"][:], state["counted_from"][...] = 0, step
        if moves_ladder or refitted or step <= schedule.annealed_at:
            frames = self._frames() if moves_ladder or refitted else self.target.frames
            self.target = Target(self.ledger, self._beta(), frames, self.setup.from_reference)
            self.chains = self.target.adopt(
                self.chains.white, self.chains.misfit, self.chains.values
            )

    def _beta(self) -> Array:
        return self.state["beta"] * self.setup.schedule.annealing(self.step - self.step % WINDOW)

    def _frames(self) -> Frames | BentFrames | None:
        setup, state = self.setup, self.state
        if setup.reference == "learnt":
            return learnt_frames(state)
        if setup.reference == "supplied" and setup.problem.reference:
            beta = np.ones(1) if setup.from_reference else state["beta"]
            return Frames.tempered(setup.problem.reference, beta)
        return None

    def _collect_failures(self) -> Failure | None:
        state, warmup, error = self.state, self.setup.schedule.steps, None
        sampling = self.step >= warmup
        for beta, parameter, error in self.ledger.failures:
            state["failed"] += 1
            state["timed_out"] += error.timed_out
            state["failed_in_posterior"] += sampling and beta == 1
            # A few from the warm-up, and as many again after it.
            if np.count_nonzero((state["failure_step"] >= warmup) == sampling) < failures.KEPT:
                failures.note(state, self.step, self.chain, error.message, parameter)
        self.ledger.failures.clear()
        return error

    def _check_model_still_works(self) -> None:
        """A model that has lost its licence or its files would otherwise freeze the chain."""
        problem = self.setup.problem
        if problem.model.stochastic:
            return
        for _ in range(5):
            if not (
                errors := problem.evaluate(self.chains.white[-1:], None, self.ledger.solver).errors
            ):
                return
        raise Stopped(
            f"The model now fails on an input that it solved before: {errors[0].message}."
        )


@compiled
def _count(counts: Array, flags: Array) -> None:
    """`counts += flags`, which NumPy's casting makes a tenth of a cheap step."""
    counts += flags
