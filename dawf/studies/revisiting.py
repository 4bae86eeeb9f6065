"""Plans that solve a model again at the draws of finished runs."""

import math
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dawf.core.arrays import Array, same
from dawf.core.model import Model, Solves
from dawf.core.protocols import Backend, Plan, Records, Stage, State
from dawf.core.randomness import Purpose, generator
from dawf.core.spread import Spread
from dawf.studies.draws import Draws


class Revisiting(Plan):
    """A step is the fewest rows that make whole batches and whole draws, whatever the backend."""

    def __init__(self, visits: Sequence[tuple[Draws, Model]], seed: int, stage: str) -> None:
        self.visits, self.seed = visits, seed
        self.sizes = [math.lcm(draws.chains, model.batch_size or 1) for draws, model in visits]
        self.stages = [
            Stage(stage, math.ceil(draws.rows / size))
            for (draws, _), size in zip(visits, self.sizes, strict=True)
        ]
        self.tasks = self.steps
        self._seconds = []
        self.first: list[Solves] = []
        """The solves at the first draw of each visit."""
        for number, (draws, model) in enumerate(visits):
            row, began = draws.read(0, 1), time.perf_counter()
            with np.errstate(all="ignore"):
                self.first.append(model.solve(row, self._generators(number, 0)))
            self._seconds.append(time.perf_counter() - began)
        self._row_bytes = row.nbytes + self.first[0].output.nbytes

    def fingerprint(self) -> State:
        ends = [draws.read(draws.rows - 1, draws.rows)[0] for draws, _ in self.visits]
        return {
            "the draws": np.concatenate(ends)[None],
            "the model": np.concatenate([each.output for each in self.first], axis=None)[None],
        }

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        return [
            name for name, now in self.fingerprint().items() if not same(fingerprint[name], now)
        ]

    @np.errstate(all="ignore")
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        number = 0
        while start >= (steps := self.stages[number].steps):  # a round lies within one stage
            number, start, stop = number + 1, start - steps, stop - steps
        (draws, model), size = self.visits[number], self.sizes[number]
        spread = Spread(model, backend, self._seconds[number])
        rows = draws.read(start * size, stop * size)
        solves = spread.solve(rows, self._generators(number, start * size))
        self._seconds[number] = spread.seconds
        state = {name: each.copy() for name, each in state.items()}
        state["solves"] += len(rows)
        return state, self.enter(state, number, start * size, solves)

    @abstractmethod
    def enter(self, state: State, visit: int, first_row: int, solves: Solves) -> Records: ...

    def longest_round(self, size: int) -> int:
        return max(1, size // (max(self.sizes) * self._row_bytes))

    def _generators(self, visit: int, first_row: int) -> Any:
        return lambda row: generator(self.seed, Purpose.MODEL, visit, first_row + row)
