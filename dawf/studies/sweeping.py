"""A sweep as a plan: each step is one more finished point, whichever that is."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError
from dawf.core.memory import require_memory
from dawf.core.model import MESSAGE_LENGTH
from dawf.core.protocols import Backend, Plan, Records, Stage, State, Tables, Verdict
from dawf.studies.point_results import layout_of
from dawf.studies.points import MAX_POINTS, Outcome, Points
from dawf.studies.study_rates import add_rates, check_axis, rate_axis


class Sweeping(Plan):
    extensible = ("replicates", "rates")

    def __init__(self, points: Points, replicates: int | None, rates: Any, seed: int) -> None:
        self.points, self.replicates, self.seed = points, replicates, seed
        self.tasks = points.size * (replicates or 1)
        if self.tasks > MAX_POINTS:
            raise InputError(f"A sweep can have at most {MAX_POINTS:,} points, not {self.tasks:,}.")
        self.along = rate_axis(points.coords, rates)
        grid = {name: values.tolist() for name, values in points.coords.items()}
        self.settings = {"name": "Sweep", "replicates": replicates, "rates": self.along}
        self.settings |= {"order": list(grid)} | {
            f"grid.{name}": each for name, each in grid.items()
        }
        self.stages = [Stage("sweeping", self.tasks)]
        self.memory, self.tasks = 100 * self.tasks, MAX_POINTS  # a point may use many workers
        self._outcomes: Iterator[tuple[int, Outcome]] | None = None

    def fingerprint(self) -> State:
        return {}

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        """The quickest finished point in each half of the grid is run again."""
        if state["done"][self.steps :].any():
            return ["the number of replicates"]
        for index in (
            state["quickest"][np.isfinite(state["quickest"][:, 1]), 0].astype(int).tolist()
        ):
            layout, values, *_ = self.points.evaluate((index, self.seed))
            if layout != state["layout"].item() or not same(
                state["values"][index][None], values[None]
            ):
                return [f"the result at {self.points.name(index)}"]
        return []

    def start(self, backend: Backend) -> State:
        return {
            "done": np.zeros(self.steps, bool),
            "warned": np.zeros(self.steps, int),
            "values": np.zeros((self.steps, 0)),
            "layout": np.array(""),
            "quickest": np.array([[0, np.inf]] * 2),
            "first_warning": np.array(""),
        }

    def resume(self, state: State, backend: Backend) -> State:
        self._outcomes, resized = None, dict(state)
        for name, blank in (("done", False), ("warned", 0), ("values", np.nan)):
            kept = resized[name][: self.steps]
            more = np.full((self.steps - len(kept), *kept.shape[1:]), blank)
            resized[name] = np.concatenate([kept, more])
        return resized

    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        # One stream runs through all the rounds, so that no worker waits for a round to end.
        self._outcomes = self._outcomes or self._run(
            np.flatnonzero(~state["done"]).tolist(), backend
        )
        # The values are filled in place. A row counts only once it is marked as done.
        state = {name: each if name == "values" else each.copy() for name, each in state.items()}
        for index, outcome in itertools.islice(self._outcomes, stop - start):
            self._enter(state, index, outcome)
        return state, {}

    def longest_round(self, size: int) -> int:
        return 1 + self.steps // 200

    def tables(self, state: State) -> Tables:
        if not state["done"].any():
            return {}
        dims, shape = (*self.points.grid, "replicate"), (self.replicates or 1, *self.points.shape)

        def arranged(rows: Array) -> Array:
            return np.moveaxis(rows.reshape(*shape, *rows.shape[1:]), 0, len(dims) - 1)

        values = np.where(state["done"][:, None], state["values"], np.nan)
        study = layout_of(state["layout"].item()).dataset(arranged(values), dims)
        study["warnings"] = dims, arranged(state["warned"])
        study = study.assign_coords(self.points.coords | {"replicate": np.arange(shape[0])})
        return {"study": study if self.replicates else study.isel(replicate=0, drop=True)}

    def health(self, state: State) -> dict[str, Any]:
        return {
            "solves": int(state["done"].sum()),
            "points_that_warned": int((state["warned"] > 0).sum()),
        }

    def conclude(self, result: Tables, state: State, backend: Backend, append: Any) -> Verdict:
        study = self.tables(state)["study"]
        verdict = Verdict({"study": study}, [f"Points: {self.steps:,}"])
        if self.along:
            verdict.summary += add_rates(study, self.along)
        if (warned := np.flatnonzero(state["warned"])).size:
            verdict.warnings.append(
                f"{warned.size:,} of {self.steps:,} points raised warnings, which `study/warnings` "
                f"counts. At {self.points.name(int(warned[0]))}: {state['first_warning'].item()}"
            )
        return verdict

    def _run(self, pending: list[int], backend: Backend) -> Iterator[tuple[int, Outcome]]:
        tasks = [(index, self.seed) for index in pending]
        if self.steps < backend.workers:
            return ((task[0], self.points.evaluate(task, backend)) for task in tasks)
        finished = backend.stream(Points.evaluate, self.points, tasks)
        return ((pending[place], outcome) for place, outcome in finished)

    def _enter(self, state: State, index: int, outcome: Outcome) -> None:
        layout, values = outcome.layout, outcome.values
        if not state["layout"].item():
            table = layout_of(layout).dataset(values)
            if taken := {*table.variables, *table.dims} & {
                *self.points.grid,
                "replicate",
                "warnings",
            }:
                raise InputError(f"A point's result cannot use the name {taken.pop()!r}.")
            if self.along:
                inner = {str(name): each.values for name, each in table.indexes.items()}
                check_axis(self.points.coords | inner, self.along)
            require_memory(32 * self.steps * values.size, "This sweep's table", "Return less.")
            state["layout"], state["values"] = (
                np.array(layout),
                np.full((self.steps, values.size), np.nan),
            )
        if layout != state["layout"].item():
            raise InputError(
                "Every point must return the same variables, shapes and coordinates, but "
                f"{self.points.name(index)} differs from the others:\n"
                f"{layout_of(layout).dataset(values)}"
            )
        if outcome.warnings and not state["warned"][:index].any():
            state["first_warning"] = np.array(outcome.warnings[0][:MESSAGE_LENGTH])
        state["done"][index], state["warned"][index] = True, len(outcome.warnings)
        state["values"][index] = values
        quickest = state["quickest"][2 * (index % self.points.size) // self.points.size]
        if outcome.seconds < quickest[1]:
            quickest[:] = index, outcome.seconds
