"""One population of sequential Monte Carlo: reweigh, resample and move, until β is 1."""

import numpy as np
import scipy.optimize
from numpy.random import Generator
from scipy.special import logsumexp

from dawf.core.arrays import Array
from dawf.core.model import Solver
from dawf.core.protocols import State
from dawf.core.randomness import Purpose, generator
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.ledger import Ledger, new_books
from dawf.methods.mcmc.setup import Setup
from dawf.methods.mcmc.target import Target

KEPT_SHARE = 0.6  # of the effective sample size, from one β to the next
FORGOTTEN = 0.1  # the correlation with their last resampled places at which moves end
FEWEST_MOVES = 3
GAIN = 1.0


@np.errstate(all="ignore")
def start_island(setup: Setup, number: int, solver: Solver | None = None) -> State:
    state, ledger = new_books(setup.problem), setup.ledger(solver)
    rng = ledger.rng = generator(setup.seed, Purpose.START, number)
    target = Target(ledger, np.zeros(setup.rows), setup.frames(np.zeros(1)), setup.from_reference)

    def draw(count: int) -> Array:
        position = rng.standard_normal((count, setup.problem.prior.size))
        return target.frames.to_white(position) if target.frames else position

    chains = target.scatter(rng, lambda: ledger.collect(state, 0, number, 1), draw)
    # The particles cover only the part of the start where there is a likelihood.
    covered = setup.rows / ledger.solves
    ledger.close(state)
    numbers = {"log_evidence": np.log(covered), "variance": (1 - covered) / setup.rows, "beta": 0.0}
    numbers |= {"step": setup.step or 0.5, "memory": 0.0, "moves": 0}
    history = {"history": np.zeros((0, 4))}
    return {**state, **history, **chains._asdict()} | {n: np.array(x) for n, x in numbers.items()}


def is_done(state: State, max_moves: int) -> bool:
    return bool(state["beta"] == 1) and _is_mixed(state, max_moves)


@np.errstate(all="ignore")
def advance_island(
    setup: Setup, task: tuple[int, State, int, int, int], solver: Solver | None = None
) -> State:
    """A step is one move of every particle, after a new β if they have mixed at the last."""
    number, given, start, stop, max_moves = task
    state, ledger = {name: array.copy() for name, array in given.items()}, setup.ledger(solver)
    chains = Chains._make(state[name] for name in Chains._fields)
    for step in range(start, stop):
        if is_done(state, max_moves):
            break
        rng = generator(setup.seed, Purpose.MOVE, number, step)
        ledger.rng = generator(setup.seed, Purpose.MODEL, number, step)
        if state["beta"] == 0 or _is_mixed(state, max_moves):
            chains = _reweigh(setup, state, chains, rng)
        chains = _move(setup, state, ledger, chains, rng)
        ledger.collect(state, step, number, 0)
    ledger.close(state)
    return {**state, **chains._asdict()}


def _is_mixed(state: State, max_moves: int) -> bool:
    return bool(
        state["moves"] >= max_moves
        or (state["moves"] >= FEWEST_MOVES and state["memory"] < FORGOTTEN)
    )


def _reweigh(setup: Setup, state: State, chains: Chains, rng: Generator) -> Chains:
    energy, count, room = chains.energy, setup.rows, 1 - float(state["beta"])

    def share(rise: float) -> float:
        log_weights = -rise * (energy - energy.min())
        return float(np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)) / count)

    rise = room
    if share(room) < KEPT_SHARE:  # in logarithms, since the first rise may be tiny
        rise = np.exp(
            scipy.optimize.brentq(lambda x: share(np.exp(x)) - KEPT_SHARE, -700, np.log(room))
        )
    total = logsumexp(-rise * energy)
    state["log_evidence"] += total - np.log(count)
    # What the moves have not forgotten of the last stage's copies adds to the error.
    state["variance"] += (
        (1 / share(rise) - 1) / count * (1 + state["memory"]) / (1 - state["memory"].clip(max=0.99))
    )
    state["beta"], state["moves"] = (
        np.array(1.0 if rise == room else state["beta"] + rise),
        np.array(0),
    )
    state["history"] = np.vstack([state["history"], np.zeros(4)])

    edges = np.exp(-rise * energy - total).cumsum()
    chains = chains.take(
        np.searchsorted(edges, (np.arange(count) + rng.random()) / count).clip(max=count - 1)
    )
    state["anchor"], state["anchor_energy"] = chains.white, chains.energy
    return chains


def _move(setup: Setup, state: State, ledger: Ledger, chains: Chains, rng: Generator) -> Chains:
    halves, moved, rates = np.array_split(np.arange(setup.rows), 2), [], []
    for own, other in (halves, halves[::-1]):
        frames = setup.frames(state["beta"].reshape(1))
        if setup.schedule.learns:  # from the other half: a particle's own would bias the evidence
            frames = _frames_of(state["anchor"][other])
        target = Target(ledger, np.full(len(own), state["beta"]), frames, setup.from_reference)
        step = np.full((len(own), 1), state["step"])
        half, accepted = setup.kernel(target.adopt(chains.take(own)), target, step, rng)
        moved.append(half)
        rates.append(accepted)
    chains, rate = Chains.join(moved), np.concatenate(rates).mean()
    if setup.step is None:
        state["step"] = np.array(min(1.0, state["step"] * np.exp(GAIN * (rate - setup.acceptance))))
    state["moves"] += 1
    memories = (
        _correlation(state["anchor"], chains.white),
        _correlation(state["anchor_energy"], chains.energy),
    )
    state["memory"] = np.array(max(*memories, 0.0))
    state["history"][-1] = state["beta"], state["moves"], rate, state["memory"]
    return chains


def _frames_of(particles: Array) -> Frames:
    cov = np.atleast_2d(np.cov(particles.T))
    share = min(1, 2 * len(cov) / len(particles)) / 10  # copies may leave the covariance singular
    cov = (1 - share**2) * cov + np.diag(share**2 * cov.diagonal() + 1e-24)
    return Frames.from_moments(particles.mean(axis=0)[None], cov[None])


def _correlation(before: Array, after: Array) -> float:
    """Over the particles, pooled over any coordinates."""
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    scale = np.sqrt(np.vdot(before, before) * np.vdot(after, after))
    return float(np.vdot(before, after) / scale) if scale > 1e-16 * before.size else 0.0
