"""What a forecast solves: the draws, a model from each to its predictions, and their layout."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError, SolveFailed
from dawf.core.model import Model, batched, declares
from dawf.core.randomness import Purpose, child, generator
from dawf.core.variables import Layout, Variable, plain_coords, unit_attrs
from dawf.problem.data.clock import Clock
from dawf.problem.filtering import FilteringProblem
from dawf.problem.inverse import InverseProblem
from dawf.problem.priors.base import Prior
from dawf.studies.draws import Draws

MAX_TIMES = 10**6
Predictor = tuple[Draws, Model, Layout]
Predict = Callable[..., Any] | None


def of_posterior(
    problem: Any, result: xr.DataTree, times: Any, predict: Predict, most: int | None
) -> Predictor:
    problem = InverseProblem.require(problem, "A forecast")
    draws, own = Draws.of_posterior(result, problem, most), problem.model
    if times is None and predict is None and problem.misfit and own.result:
        return draws, own, Layout({"prediction": own.result})
    function = predict or getattr(inspect.unwrap(own.function, stop=_predicts), "predict", None)
    if times is None:
        raise InputError("This forecast needs `times`.")
    if not callable(function):
        raise InputError(
            "The model gives only the data's times. For others, give `predict` (or --predict): a "
            "function of (parameter, times) that returns an array with a row for each time."
        )
    when = _checked(times, problem.clock)
    at_times = _AtTimes(function, when)
    size = getattr(function if predict else own.function, "batch_size", None)
    first = draws.read(0, 1)
    options = {"rng": generator(0, Purpose.PROBE)} if declares(function, "rng") else {}
    example = at_times(problem.prior.unpack(first if size else first[0]), **options)
    example = example[0] if size else example
    if np.shape(example)[:1] != when.shape:
        raise InputError(
            f"`predict` must give a row for each of {when.size} times, not shape "
            f"{np.shape(example)}."
        )
    variable = _labelled(example, problem.clock.labels(when))
    model = Model(at_times, "predict", problem.prior.unpack, variable)
    model.batch_size, model.stochastic = size, bool(options)
    return draws, model, Layout({"prediction": variable})


def of_filter(
    problem: Any, result: xr.DataTree, times: Any, predict: Predict, most: int | None
) -> Predictor:
    """Each time is reached from the latest ensemble that was kept at or before it."""
    if times is None or predict is not None:
        raise InputError("A filter's forecast takes `times`, and uses the problem's `advance`.")
    when, space = _checked(times, problem.clock), problem.space
    cycles = np.searchsorted(problem.times, when, "right") - 1
    if cycles.min() < 0:
        first, wanted = map(problem.clock.text, (problem.times[0], when[0]))
        raise InputError(f"The first analysis is at {first}, after {wanted}.")
    if result["analysis/mean" if space.structure != "array" else "analysis"].sizes["time"] != len(
        problem.times
    ):
        raise InputError("The result is not of this problem, or not finished: its times differ.")
    if when[-1] - problem.times[-1] > MAX_TIMES * (_spacing(problem) or np.inf):
        raise InputError(f"That time is more than {MAX_TIMES:,} steps past the data.")
    used, last = np.unique(cycles), len(problem.times) - 1
    if "members" in result.children:
        kept = result["members"].to_dataset().isel(time=used)
    elif "ensemble" in result.children and used[0] == last:
        kept = result["ensemble"].to_dataset().expand_dims("time")
    else:
        wanted = "ensemble" if used[0] == last else "members"
        raise InputError(
            f"For these times, the filter must be run with keep=[{wanted!r}], or with "
            f"`--set method.keep={wanted}`."
        )
    starts = Layout(
        {n: Variable((used.size, *each.shape)) for n, each in space.layout.variables.items()}
    )
    table = kept[list(starts.variables)].rename(member="draw").expand_dims("chain")
    layout = Layout(
        {
            "prediction" if space.structure == "array" else name: Variable(
                (when.size, *each.shape),
                ("time", *each.axes(name)),
                {**each.labels(each.axes(name)), "time": problem.clock.labels(when)},
                attrs=each.attrs,
            )
            for name, each in space.layout.variables.items()
        }
    )
    march = functools.partial(_march, problem, starts, cycles, when)
    size = problem.dynamics.advance.batch_size or 1
    model = Model(batched(march, size=size), "advance", np.asarray, Variable((layout.size,)))
    return Draws(table.transpose("chain", "draw", "time", ...), starts, most), model, layout


class _AtTimes:
    def __init__(self, function: Callable[..., Any], times: Array) -> None:
        self.function, self.times = function, times

    def __call__(self, parameter: Any, **options: Any) -> Any:
        return self.function(parameter, self.times.copy(), **options)


def _predicts(function: Any) -> bool:
    return hasattr(function, "predict")


def _march(
    problem: FilteringProblem,
    starts: Layout,
    cycles: Array,
    times: Array,
    rows: Array,
    rng: Generator,
) -> Array:
    space, fields, spacing = problem.space, starts.split(rows).values(), _spacing(problem)
    path = np.empty((len(rows), len(times), space.layout.size))
    for place, cycle in enumerate(np.unique(cycles)):
        parts = [each[:, place].reshape(len(rows), -1) for each in fields]
        states, now = space.compress(np.hstack(parts)), float(problem.times[cycle])
        for index in np.flatnonzero(cycles == cycle):
            stop = float(times[index])
            while spacing and now + spacing * (1 - 1e-9) <= stop:
                states, now = _advanced(problem, states, now, now + spacing, rng), now + spacing
            reached = (
                _advanced(problem, states, now, stop, rng)
                if stop - now > 1e-9 * spacing
                else states
            )
            path[:, index] = space.expand(reached)
            if not spacing:
                states, now = reached, stop
    return np.hstack([each.reshape(len(rows), -1) for each in space.layout.split(path).values()])


def _spacing(problem: FilteringProblem) -> float:
    """The length of a step if the dynamics count advances and not time, or else 0."""
    dynamics, gaps = problem.dynamics, np.diff(problem.times, prepend=problem.start)
    counts = dynamics.advance.matrix is not None or isinstance(dynamics.model_noise, Prior)
    return float(np.median(gaps[gaps > 0])) if counts and gaps.any() else 0.0


def _advanced(
    problem: FilteringProblem, states: Array, start: float, stop: float, rng: Generator
) -> Array:
    dynamics = problem.dynamics
    solves = dynamics.advance.solve(states, lambda _: child(rng), start, stop)
    if not np.isfinite(moved := solves.output.reshape(states.shape)).all():
        reasons = (each.message for each in solves.errors.values())
        raise SolveFailed(next(reasons, "`advance` gave NaN or infinity"))
    if not (noise := dynamics.noise_between(start, stop)):
        return moved
    return dynamics.add_noise(
        moved, noise, rng.standard_normal((len(moved), dynamics.noise_size(noise)))
    )


def _checked(times: Any, clock: Clock) -> Array:
    if np.size(times) > MAX_TIMES:
        raise InputError(f"A forecast can have at most {MAX_TIMES:,} times.")
    when = np.atleast_1d(finite_array(clock.numbers(times, "`times`"), "`times`"))
    if when.ndim > 1 or not when.size or (np.diff(when) <= 0).any():
        raise InputError(f"`times` must be a list of increasing times, not {times!r}.")
    return when


def _labelled(example: Any, times: Array) -> Variable:
    shape = np.shape(example)
    if isinstance(example, xr.DataArray) and example.dims[0] == "time":
        coords = {n: each for n, each in plain_coords(example).items() if each.ndim}
        return Variable(
            shape,
            tuple(map(str, example.dims)),
            {**coords, "time": times},
            attrs=unit_attrs(example.attrs.get("units")),
        )
    return Variable(shape, ("time", *Variable(shape).axes("prediction")[1:]), {"time": times})
