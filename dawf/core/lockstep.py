"""Running tasks side by side in the driver, so that all their solves go out together."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from dawf.core.arrays import Array
from dawf.core.errors import Stopped
from dawf.core.model import Generators, Solver, Solves
from dawf.core.protocols import Result
from dawf.core.spread import Spread


def in_lockstep(
    task: Callable[[Any, Solver], Result], items: Sequence[Any], spread: Spread
) -> list[Result]:
    """`task(item, solve)` for each item, each in a thread that waits whenever it needs solves."""
    requests: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
    answers: list[queue.SimpleQueue[Solves | None]] = [queue.SimpleQueue() for _ in items]
    outcomes: dict[int, Any] = {}

    def work(number: int) -> None:
        def solve(inputs: Array, generators: Generators) -> Solves:
            requests.put((number, (inputs, generators)))
            if (solves := answers[number].get()) is None:
                raise Stopped
            return solves

        try:
            outcomes[number] = task(items[number], solve)
        except BaseException as error:
            outcomes[number] = error
        requests.put((number, None))

    for number in range(waiting := len(items)):
        threading.Thread(target=work, args=(number,), daemon=True).start()
    try:
        while waiting:
            asked = dict(requests.get() for _ in range(waiting))
            for outcome in outcomes.values():
                if isinstance(outcome, BaseException):
                    raise outcome
            calls = {number: call for number, call in sorted(asked.items()) if call}
            if waiting := len(calls):
                for number, solves in zip(
                    calls, spread.together(list(calls.values())), strict=True
                ):
                    answers[number].put(solves)
    finally:
        for each in answers:
            each.put(None)
    return [outcomes[number] for number in range(len(items))]
