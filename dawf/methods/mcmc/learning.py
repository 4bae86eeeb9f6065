"""Learning a reference in warm-up: a mean and a covariance for each rung, and at last a bend."""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.protocols import State
from dawf.methods.mcmc.bends import BentFrames, fit_bend
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.warmup import Schedule
from dawf.stats.moments import add_rows

HISTORY = 500  # draws from the last stretch, to fit the bend to


def start_learning(rungs: int, size: int, gradients: bool) -> State:
    """From the prior, which counts for a few steps."""
    weight, cov = np.array(1.0 if gradients else 1.0 + size), np.tile(np.eye(size), (rungs, 1, 1))
    slopes = {"slope_mean": np.zeros((rungs, size)), "slope_scatter": weight * cov}
    return (slopes if gradients else {}) | {
        "frame_mean": np.zeros((rungs, size)),
        "frame_cov": cov,
        "fit_weight": weight,
        "fit_mean": np.zeros((rungs, size)),
        "fit_scatter": weight * cov,
        "history": np.zeros((rungs, HISTORY, size)),
    }


def learn(state: State, schedule: Schedule, step: int, chains: Chains, beta: Array) -> bool:
    """Take in the chains' places after `step`. Returns whether the reference has changed."""
    white, (begin, end) = chains.white, schedule.last_stretch
    if step > end:
        return False
    state["fit_weight"] += 1
    add_rows(float(state["fit_weight"]), state["fit_mean"], state["fit_scatter"], white)
    if sloped := "slope_mean" in state:
        slope = beta[:, None] * chains.gradient + white
        add_rows(float(state["fit_weight"]), state["slope_mean"], state["slope_scatter"], slope)
    if step > begin:
        state["history"][:, (step - begin - 1) * HISTORY // (end - begin)] = white
    if not schedule.refits(step):
        return False

    tempered = state["beta"] > 0  # at 0 the prior is exact
    state["frame_mean"][tempered] = state["fit_mean"][tempered]
    state["frame_cov"][tempered] = state["fit_scatter"][tempered] / state["fit_weight"]
    kept = min(1, schedule.memory(step, sloped) / state["fit_weight"])
    if sloped:
        state["frame_cov"][tempered] = _balanced(state["fit_scatter"], state["slope_scatter"])[
            tempered
        ]
        state["slope_scatter"] *= kept
    state["fit_weight"] *= kept
    state["fit_scatter"] *= kept
    if step == end and end - begin >= HISTORY and white.shape[1] > 1 and not sloped:
        _bend(state, np.flatnonzero(tempered))
    return True


def learnt_frames(state: State) -> Frames | BentFrames:
    straight = Frames.from_moments(state["frame_mean"], state["frame_cov"])
    if "bend" not in state:
        return straight
    return BentFrames(straight, state["bend_centre"], state["bend_axes"], state["bend"])


def _balanced(places: Array, slopes: Array) -> Array:
    """The C with C · slopes · C = places. For a Gaussian it is the covariance, whichever points
    were visited, so it is right long before the chain has mixed."""
    root = _power(slopes, 0.5)
    inverse = _power(slopes, -0.5)
    return inverse @ _power(root @ places @ root, 0.5) @ inverse


def _power(matrices: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    values = values.clip(min=1e-15 * values.max(axis=-1, keepdims=True))
    return (vectors * values[:, None] ** power) @ vectors.mT


def _bend(state: State, rungs: Array) -> None:
    history = state.pop("history")
    for rung in rungs:
        moves = np.count_nonzero(np.diff(history[rung], axis=0).any(axis=1))
        if moves >= 10 * history.shape[-1] and (fitted := fit_bend(history[rung]))["bend"].any():
            for name, value in fitted.items():
                state.setdefault(name, np.zeros((len(history), *value.shape)))[rung] = value
