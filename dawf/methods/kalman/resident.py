"""What every ensemble method's plan shares: a live ensemble, and a state that stands for it."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from dawf.core import failures
from dawf.core.arrays import Array
from dawf.core.protocols import Backend, Plan, State
from dawf.methods.kalman.ensemble import Ensemble, Setup, kept_input_size
from dawf.methods.kalman.screening import screen
from dawf.problem.observations import Observed

# Seconds that a cycle spends on a local cluster: in round trips, and in transposing one value.
TRIPS, MOVING = 0.1, 3e-8
MOST_KEPT = 2**24  # values


class EnsemblePlan(Plan):
    ensemble: Ensemble
    """Made by `start` or `resume`, and moved on by each `advance`."""

    def __init__(
        self,
        setup: Setup,
        seconds: Mapping[str, float],
        max_failed: float,
    ) -> None:
        self.setup, self.seconds, self.max_failed = setup, seconds, max_failed
        self.memory, self.tasks = 8 * setup.count * setup.size * setup.slots, setup.count
        self.resident, values = not setup.cuts.small, self.memory // 8
        solving = setup.count * sum(seconds.values())
        transposed = self.resident and not setup.geometry and setup.size > setup.count
        if transposed and values <= MOST_KEPT and solving < TRIPS + values * MOVING:
            self.tasks = 0

    @abstractmethod
    def populate(self) -> Array:
        """Give the ensemble its first members, by its `draw` or its `place`."""

    def start(self, backend: Backend) -> State:
        self.ensemble = Ensemble(self.setup, backend, self.seconds)
        largest = self.populate()
        counters = {name: np.array(0) for name in ("solves", "failed", "timed_out", "steps")}
        log = failures.empty_log(kept_input_size(self.setup.size))
        return self.with_members({**counters, **log, "largest": largest})

    def resume(self, state: State, backend: Backend) -> State:
        self.ensemble = Ensemble(self.setup, backend, self.seconds)
        self.ensemble.restore(state)
        return self.with_members(self.without_members(state))

    def health(self, state: State) -> dict[str, Any]:
        return {"solves": int(state["solves"]), "failed_solves": int(state["failed"])}

    def with_members(self, rest: State) -> State:
        members: Any = self.ensemble if self.resident else dict(self.ensemble)
        return ChainMap(rest, members)

    @staticmethod
    def without_members(state: State) -> State:
        return {name: state[name] for name in state if not name.startswith("members/")}

    def forecast(
        self, state: State, step: int, interval: tuple[float, float], seen: Observed | None
    ) -> int:
        """Move the members and predict their data. Returns how many had to be replaced."""
        outcome = self.ensemble.forecast(step, interval, seen)
        state["solves"] = np.array(int(state["solves"]) + self.setup.count)
        scale = state["largest"].copy()
        scale[-1] = seen.magnitude if seen else 0
        return screen(self.ensemble, outcome, state, step, scale, self.max_failed)
