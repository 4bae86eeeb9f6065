"""Sending a model's solves to whichever workers are free, when they are slow enough to pay."""

import math
import time
from typing import Any

from dawf.core.arrays import Array
from dawf.core.model import Generators, Model, Solves
from dawf.core.protocols import Backend

ROUND_TRIP = 0.03  # seconds, with a margin
TASK_SECONDS = 0.05  # quicker batches travel in groups


class Spread:
    """Stands in for a Model. The batches are the same wherever they run, and so are the bits."""

    def __init__(self, model: Model, backend: Backend, seconds: float) -> None:
        """`seconds` is a first guess at the time of one batch. It follows what is measured."""
        self.model, self.backend, self.seconds = model, backend, seconds

    def batches(self, members: int) -> int:
        return math.ceil(members / (self.model.batch_size or 1))

    def pays(self, batches: int, in_turn: int) -> bool:
        """Whether to spread `batches`, of which the longest queue would otherwise be `in_turn`."""
        if self.seconds * in_turn < ROUND_TRIP:
            return False  # with no need to count the workers
        return self.seconds * (in_turn - math.ceil(batches / self.backend.workers)) > ROUND_TRIP

    def solve(self, inputs: Array, generators: Generators, *args: Any) -> Solves:
        batches = self.batches(len(inputs))
        if self.pays(batches, batches):
            return self.together([(inputs, generators)], *args)[0]
        began = time.perf_counter()
        solves = self.model.solve(inputs, generators, *args)
        self.seconds = min((time.perf_counter() - began) / batches, 4 * self.seconds)
        return solves

    def together(self, calls: list[tuple[Array, Generators]], *args: Any) -> list[Solves]:
        """Several calls of the model's `solve`, in one round trip."""
        size = self.model.batch_size or 1
        batches = sum(self.batches(len(inputs)) for inputs, _ in calls)
        span = size * max(1, min(int(TASK_SECONDS / self.seconds), batches // self.backend.workers))
        tasks, owners = [], []
        for call, (inputs, generators) in enumerate(calls):
            for first in range(0, len(inputs), span):
                piece, rngs = inputs[first : first + span], {}
                if generators and self.model.stochastic:
                    rngs = {row: generators(first + row) for row in range(0, len(piece), size)}
                tasks.append((piece, rngs, args))
                owners.append(call)
        results = self.backend.map(_solve, self.model, tasks)
        self.seconds = sum(seconds for _, seconds in results) / batches
        pieces: list[list[Solves]] = [[] for _ in calls]
        for call, (solves, _) in zip(owners, results, strict=True):
            pieces[call].append(solves)
        return [Solves.join(each) for each in pieces]


def _solve(model: Model, task: tuple[Array, dict[int, Any], Any]) -> tuple[Solves, float]:
    inputs, generators, args = task
    began = time.perf_counter()
    solves = model.solve(inputs, generators.get, *args)
    return solves, time.perf_counter() - began
