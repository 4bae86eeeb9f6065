"""One chain with all its rungs. It adapts on its own, so chains check one another."""

import functools
from typing import Any

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import Stopped
from dawf.core.model import Failure, Solver
from dawf.core.protocols import State
from dawf.core.randomness import Purpose, Stream, generator
from dawf.methods.mcmc import tempering
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.kernels import walk_step
from dawf.methods.mcmc.learning import learn, learnt_frames, start_learning
from dawf.methods.mcmc.ledger import new_books
from dawf.methods.mcmc.setup import Setup
from dawf.methods.mcmc.target import Target
from dawf.methods.mcmc.warmup import WINDOW
from dawf.stats.moments import add_value


def start_chain(setup: Setup, chain: int, solver: Solver | None = None) -> State:
    """Put every rung at its own dispersed draw, where the model works."""
    rungs, problem = setup.rows, setup.problem
    size, width = problem.prior.size, problem.parameters.size + setup.derived.size
    state = {
        "beta": tempering.first_ladder(
            rungs, 1 if setup.from_reference else setup.schedule.hottest
        ),
        "step": np.full((rungs, 1), setup.step or (0.5 if setup.centres is None else 1.0)),
        "heading": np.full(rungs, tempering.NOWHERE),
        "accepted": np.zeros(rungs),
        "rejection": np.zeros(rungs - 1),
        "mean": np.zeros(width),
        "squares": np.zeros(width),
    }
    state |= {name: np.zeros((), int) for name in ("round_trips", "counted_from", "steps")}
    state |= new_books(problem)
    state["step"][state["beta"] == 0] = 1
    if setup.schedule.learns:
        state |= start_learning(rungs, size, setup.gradients)
    ladder = Ladder(setup, chain, state, 0, solver)
    ladder.scatter()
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


class Ladder:
    """A chain's state, brought to life for some steps. Row 0 is the hottest rung."""

    def __init__(
        self, setup: Setup, chain: int, state: State, step: int, solver: Solver | None
    ) -> None:
        self.setup, self.chain, self.state, self.step = setup, chain, state, step
        self.ledger = setup.ledger(solver)
        self.target = Target(self.ledger, self._beta(), self._frames(), setup.from_reference)
        if "position" in state:
            self.chains = Chains._make(state[name] for name in Chains._fields)

    def save(self) -> State:
        self.ledger.close(self.state)
        return {**self.state, **self.chains._asdict(), "steps": np.array(self.step)}

    @np.errstate(all="ignore")
    def scatter(self) -> None:
        rng = self.ledger.rng = generator(self.setup.seed, Purpose.START, self.chain)
        draw = functools.partial(self.setup.first_points, self.chain, rng)
        self.chains = self.target.scatter(rng, self._collect_failures, draw)

    @np.errstate(all="ignore")
    def advance(self, stop: int) -> State:
        """Step until `stop`, and return the draws on the way."""
        setup, state, ledger = self.setup, self.state, self.ledger
        warmup, thin = setup.schedule.steps, setup.thin
        moves = Stream(setup.seed, Purpose.MOVE, self.chain)
        noise = Stream(setup.seed, Purpose.MODEL, self.chain)
        count = max(0, stop - warmup) // thin - max(0, self.step - warmup) // thin
        values = np.empty((count, setup.stored))
        misfit, energy = np.empty(count), np.empty((count, setup.rows))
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
        walks = self.step < self.setup.schedule.annealed_at and not self.setup.gradients
        kernel = walk_step if walks else self.setup.kernel
        self.chains, accepted = kernel(self.chains, target, state["step"], rng)
        _count(state["accepted"], accepted)
        if self.setup.rows > 1:
            uniform = rng.random(self.setup.rows - 1)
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
        refitted = schedule.learns and learn(state, schedule, step, self.chains, self.target.beta)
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
        moves_ladder = self.setup.rows > 2 and step in schedule.ladder_moves
        if moves_ladder:
            rejection = state["rejection"] / (step - state["counted_from"])
            state["beta"] = tempering.even_out(state["beta"], rejection)
        if moves_ladder or step == schedule.annealed_at:
            state["rejection"][:], state["counted_from"][...] = 0, step
        if moves_ladder or refitted or step <= schedule.annealed_at:
            frames = self._frames() if moves_ladder or refitted else self.target.frames
            self.target = Target(self.ledger, self._beta(), frames, self.setup.from_reference)
            self.chains = self.target.adopt(self.chains)

    def _beta(self) -> Array:
        return self.state["beta"] * self.setup.schedule.annealing(self.step - self.step % WINDOW)

    def _frames(self) -> Any:
        setup, state = self.setup, self.state
        return learnt_frames(state) if setup.schedule.learns else setup.frames(state["beta"])

    def _collect_failures(self) -> Failure | None:
        return self.ledger.collect(self.state, self.step, self.chain, self.setup.schedule.steps)

    def _check_model_still_works(self) -> None:
        """A model that has lost its licence or its files would otherwise freeze the chain."""
        problem = self.setup.problem
        if problem.model.stochastic:
            return
        for _ in range(5):
            found = problem.evaluate(
                self.chains.white[-1:], None, self.ledger.solver, self.setup.gradients
            )
            if not (errors := found.errors):
                return
        raise Stopped(
            f"The model now fails on an input that it solved before: {errors[0].message}."
        )


@compiled
def _count(counts: Array, flags: Array) -> None:
    """`counts += flags`, which NumPy's casting makes a tenth of a cheap step."""
    counts += flags
