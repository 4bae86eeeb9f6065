"""Twin experiments: data made by the model itself, with the truth kept."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Solves
from dawf.core.randomness import Purpose, child, generator
from dawf.core.settings import Count, check_keywords, validated
from dawf.core.threads import one_thread
from dawf.core.variables import Labels
from dawf.problem.filtering import FilteringProblem, starting_time, state_space
from dawf.problem.observations import check_times
from dawf.problem.priors.base import Prior
from dawf.problem.state_space import GivenEnsemble


@one_thread()
def twin(
    *,
    times: Any = None,
    rows: pd.DataFrame | None = None,
    truth: Any = None,
    seed: int = 0,
    **parts: Any,
) -> FilteringProblem:
    """A FilteringProblem of the other keywords, whose data come from a simulated truth.

    `times` is a list, or a count for 1, 2, ... For observations that move, `rows` is a long table
    without its `value`. The truth starts at `truth`, or else at a draw from the prior. With more
    times, the earlier data stay the same.
    """
    check_keywords(FilteringProblem.__init__, [*parts, "data"], "twin")
    if parts.get("noise") is None:
        raise InputError("twin needs `noise`.")
    initial = parts["initial"]
    initial = initial if isinstance(initial, Prior) else GivenEnsemble(initial)
    start = starting_time(initial, parts.get("start"))
    if isinstance(times, int):
        times = start + np.arange(1, validated(times, Count, "times") + 1)
    if times is None and rows is None:
        raise InputError("A twin experiment needs `times`, or a table of `rows`.")
    space, _ = state_space(initial, Labels(parts.get("dims"), parts.get("coords")), None)
    rngs = [generator(seed, Purpose.TRUTH, stream) for stream in range(3)]
    if truth is not None:
        state = space.pack(truth, np.full(space.size, np.nan), "`truth`")[None]
    elif isinstance(initial, Prior):
        state = initial.transform(rngs[0].standard_normal((1, initial.size)))
    else:
        raise InputError("With an ensemble as `initial`, a twin experiment needs a first `truth`.")

    if rows is not None:
        blank: Any = rows.assign(value=0.0)
    else:
        shape = _observed_shape(parts.get("observe"), space.unpack, state)
        blank = np.zeros((len(check_times(times, start)), *shape))
        if parts.get("observe") is None and space.active is not None:
            blank += space.expand(np.zeros(space.size)).reshape(shape)  # masked cells are missing
    problem = FilteringProblem(data=blank, times=times, **parts)
    dynamics, observations = problem.dynamics, problem.observations
    states = np.empty((len(problem.times), space.size))
    for cycle, (first, last) in enumerate(itertools.pairwise(observations.offsets)):
        interval, seen = problem.interval(cycle), observations.at(cycle)
        if interval[0] < interval[1]:
            state = _solved(
                dynamics.advance.solve(state, lambda _: child(rngs[1]), *interval), interval
            )
            if noise := dynamics.noise_between(*interval):
                white = rngs[1].standard_normal((1, dynamics.noise_size(noise)))
                state = dynamics.add_noise(state, noise, white)
        if not np.isfinite(state).all():
            raise ModelError(f"The truth is not finite at time {interval[1]:g}.")
        states[cycle] = state
        if last > first:
            exact = _solved(
                dynamics.observe.solve(state, lambda _: child(rngs[1]), *seen.arguments), interval
            )
            white = rngs[2].standard_normal(last - first)
            error = seen.sd * white if seen.cov is None else parts["noise"].root @ white
            observations.values[first:last] = exact[0] + error - seen.values
    if observations.table is not None:
        observations.table = observations.table.assign(value=observations.values)
    problem.truth = states
    return problem


def _observed_shape(observe: Any, unpack: Any, state: Array) -> tuple[int, ...]:
    if observe is None:
        whole = unpack(state[0])
        return np.shape(whole) if isinstance(whole, np.ndarray | float) else state[0].shape
    if not callable(observe):
        return np.shape(observe)[:1] if np.ndim(observe) == 2 else (1,)
    if getattr(observe, "batch_size", None):
        return np.shape(observe(unpack(state.copy())))[1:]
    return np.shape(observe(unpack(state[0].copy())))


def _solved(solves: Solves, interval: tuple[float, float]) -> Array:
    for error in solves.errors.values():
        raise ModelError(f"The truth failed on its way to time {interval[1]:g}: {error.report}")
    return solves.output.reshape(1, -1)
