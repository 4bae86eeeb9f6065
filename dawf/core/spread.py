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
        """`seconds` is a first guess at the time of one batch."""
        self.model, self.backend, self.seconds = model, backend, seconds

    def solve(self, inputs: Array, generators: Generators, *args: Any) -> Solves:
        model = self.model
        batches = math.ceil(len(inputs) / (model.batch_size or 1))
        if pays_to_spread(self.seconds, batches, self.backend.workers):
            [solves], self.seconds = solve_together(
                model, self.backend, self.seconds, [(inputs, generators)], args
            )
            return solves
        began = time.perf_counter()
        solves = model.solve(inputs, generators, *args)
        self.seconds = min((time.perf_counter() - began) / batches, 4 * self.seconds)
        return solves


def pays_to_spread(seconds: float, batches: int, workers: int) -> bool:
    return seconds * (batches - math.ceil(batches / workers)) > ROUND_TRIP


def solve_together(
    model: Model, backend: Backend, seconds: float, calls: list[tuple[Array, Generators]], args: Any
) -> tuple[list[Solves], float]:
    """Several calls of `model.solve` in one round trip, and the mean time that a batch took."""
    size = model.batch_size or 1
    batches = sum(math.ceil(len(inputs) / size) for inputs, _ in calls)
    span = size * max(1, min(int(TASK_SECONDS / seconds), batches // backend.workers))
    tasks, owners = [], []
    for call, (inputs, generators) in enumerate(calls):
        for first in range(0, len(inputs), span):
            piece = inputs[first : first + span]
            starts = range(0, len(piece), size) if generators and model.stochastic else ()
            tasks.append(
                (piece, {row: generators(first + row) for row in starts if generators}, args)
            )
            owners.append(call)
    results = backend.map(_solve, model, tasks)
    pieces: list[list[Solves]] = [[] for _ in calls]
    for call, (solves, _) in zip(owners, results, strict=True):
        pieces[call].append(solves)
    return [Solves.join(each) for each in pieces], sum(each for _, each in results) / batches


def _solve(model: Model, task: tuple[Array, dict[int, Any], Any]) -> tuple[Solves, float]:
    inputs, generators, args = task
    began = time.perf_counter()
    solves = model.solve(inputs, generators.get, *args)
    return solves, time.perf_counter() - began
