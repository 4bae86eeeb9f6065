"""Forecasts and hindcasts from a finished run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dawf.core.errors import ModelError
from dawf.core.model import Solves
from dawf.core.protocols import Backend, Plan, Records, Series, State, Tables, Verdict
from dawf.core.settings import Count, settings
from dawf.problem.filtering import FilteringProblem
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import MAX_STORED_DERIVED
from dawf.runner.run import run
from dawf.stats.moments import Moments, add_value
from dawf.store.reader import opened
from dawf.studies.draws import doubts
from dawf.studies.predictors import of_filter, of_posterior
from dawf.studies.revisiting import Revisiting


class Question(NamedTuple):
    problem: InverseProblem | FilteringProblem
    result: xr.DataTree
    times: Any
    predict: Callable[..., Any] | None


@settings
class Forecast:
    draws: Count | None = None
    keep_draws: bool | None = None

    def plan(self, problem: Question, seed: int) -> Plan:
        return Forecasting(problem, self, seed)


def forecast(
    problem: InverseProblem | FilteringProblem,
    result: Any,
    times: Any = None,
    *,
    predict: Callable[..., Any] | None = None,
    draws: int | None = None,
    keep_draws: bool | None = None,
    **options: Any,
) -> xr.DataTree:
    """Carry a run's draws, or at most `draws` of them, to other `times`.

    For an inverse problem, `predict(parameter, times)` gives an array (time, ...). By default it is
    the model's own `predict`; with no `times` it is `forward`. A filter advances its members.
    The group `prediction` has the `mean` and `variance`, and `posterior` the draws if they are
    small or `keep_draws` is set. `options` are those of dawf.run, such as `backend` and `store`.
    """
    question = Question(problem, opened(result), times, predict)
    return run(question, Forecast(draws=draws, keep_draws=keep_draws), **options)


class Forecasting(Revisiting):
    def __init__(self, question: Question, method: Forecast, seed: int) -> None:
        build = of_filter if isinstance(question.problem, FilteringProblem) else of_posterior
        draws, model, self.layout = build(*question, method.draws)
        super().__init__([(draws, model)], seed, "predicting")
        self.doubts, self.memory = doubts(question.result, "The run"), 16 * self.layout.size
        small = self.layout.size <= MAX_STORED_DERIVED
        if keep := small if method.keep_draws is None else method.keep_draws:
            self.series = {"posterior": Series.of_draws(self.layout, draws.chains, draws.length)}
        times = None if question.times is None else np.ravel(question.times).astype(str).tolist()
        self.settings = {"name": "Forecast", "times": times, "draws": draws.rows, "kept": keep}

    def start(self, backend: Backend) -> State:
        counts = {name: np.array(0) for name in ("solves", "count")}
        moments = {name: np.zeros(self.layout.size) for name in ("mean", "squares")}
        return counts | moments | {"failure": np.array("")}

    def enter(self, state: State, visit: int, first_row: int, solves: Solves) -> Records:
        rows, [(draws, _)] = solves.output.reshape(len(solves.output), -1), self.visits
        for number, row in enumerate(rows):
            if number in solves.errors or not np.isfinite(row).any() or np.isinf(row).any():
                failure = solves.errors.get(number)
                state["failure"] = np.array(failure.message if failure else "NaN or infinity")
            else:
                state["count"] += 1
                add_value(int(state["count"]), state["mean"], state["squares"], row)
        return Series.draw_records(self.layout, draws.by_chain(rows), first_row // draws.chains)

    def conclude(self, result: Tables, state: State, backend: Backend, append: Any) -> Verdict:
        count, solves = int(state["count"]), int(state["solves"])
        if not count:
            raise ModelError(f"The prediction failed at every draw: {state['failure']}")
        moments = Moments(count, state["mean"], state["squares"])
        groups = {
            name: self.layout.dataset(getattr(moments, name)) for name in ("mean", "variance")
        }
        tables = {f"prediction/{name}": each for name, each in groups.items()}
        if list(self.layout.variables) == ["prediction"]:
            tables = {
                "prediction": xr.Dataset({n: each["prediction"] for n, each in groups.items()})
            }
        verdict = Verdict(tables, [f"Predicted from {count:,} draws"], list(self.doubts))
        if count < solves:
            verdict.warnings.append(
                f"The prediction failed at {solves - count:,} of {solves:,} draws "
                f"({state['failure']}). The moments leave those out, and may be biased."
            )
        if np.isnan(moments.mean).any():
            verdict.summary.append("Values that are NaN at any draw are NaN in the moments")
        return verdict
