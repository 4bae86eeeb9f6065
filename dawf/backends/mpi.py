"""Tasks and resident blocks on MPI ranks. Rank 0 gives the orders, and works too."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dawf.backends.mpi_server import Server, wait_until
from dawf.backends.shipping import pack
from dawf.backends.site import Site, apply_over_sites
from dawf.core.protocols import Backend, Blocks, Item, Result, Shared


class Mpi(Backend):
    def __init__(self, comm: Any) -> None:
        self.comm, self.own = comm, Server(comm)
        self.in_process = comm.size == 1
        self.others = range(1, comm.size)
        self.busy: dict[int, Any] = {}
        """The ranks that owe an answer, and what each was asked."""

    @property
    def workers(self) -> int:
        return int(self.comm.size)

    def stream(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        key, waiting = self._deliver(shared), deque(enumerate(items))
        finished: deque[tuple[int, tuple[bool, bytes]]] = deque()

        def tend() -> bool:
            """Take in the answers, and give every idle rank a task."""
            for rank in [rank for rank in self.busy if self.comm.iprobe(source=rank)]:
                finished.append((self.busy.pop(rank), self.comm.recv(source=rank)))
            for rank in self.others:
                if waiting and rank not in self.busy:
                    index, item = waiting.popleft()
                    self._order(rank, "run", pack((key, task, item)), index)
            return bool(finished)

        while waiting or self.busy or finished:
            tend()
            if waiting and not finished:
                index, item = waiting.popleft()
                with _meanwhile(tend if waiting else None):
                    result = task(shared, item)
                yield index, result
            elif self.busy:
                wait_until(tend)
            while finished:
                index, answer = finished.popleft()
                yield index, _opened(answer)

    def hold(self, shared: Any, here: bool = False) -> Blocks:
        return Site(shared) if here else MpiBlocks(self, self._deliver(shared))

    def release(self) -> None:
        if not self.busy:  # else the run has failed, and the job is about to end
            self.own.forget()
            for rank in self.others:
                self.comm.send(("forget", pack(())), rank)
                self.comm.recv(source=rank)

    def on_ranks(self, name: str, orders: dict[int, tuple[Any, ...]]) -> list[Any]:
        """Call that method of each rank's Server, with its own arguments."""
        for rank in orders.keys() - {0}:
            self._order(rank, name, pack(orders[rank]))
        results = {0: getattr(self.own, name)(*orders[0])} if 0 in orders else {}
        while self.busy:
            wait_until(self.comm.iprobe)
            for rank in [rank for rank in self.busy if self.comm.iprobe(source=rank)]:
                del self.busy[rank]
                results[rank] = _opened(self.comm.recv(source=rank))
        return [results[rank] for rank in orders]

    def dismiss(self, outcome: Any, patience: float) -> bool:
        """Tell the other ranks how the run ended. False if one works on past `patience`."""
        payload, unanswered = pickle.dumps(outcome), set(self.others)

        def all_gone() -> bool:
            for rank in [rank for rank in unanswered if self.comm.iprobe(source=rank)]:
                if self.comm.recv(source=rank) is None:
                    unanswered.remove(rank)
            return not unanswered

        sends = [self.comm.isend(("finish", payload), rank) for rank in self.others]
        if gone := wait_until(all_gone, patience):
            for send in sends:
                send.wait()
        return gone

    def _order(self, rank: int, name: str, payload: bytes, note: Any = None) -> None:
        self.busy[rank] = note
        self.comm.send((name, payload), rank)

    def _deliver(self, shared: Any) -> int:
        if (key := id(shared)) not in self.own.shared:  # holding the object keeps its id unique
            self.on_ranks(
                "keep", dict.fromkeys(self.others, (key, pack(shared)) if self.others else ())
            )
            self.own.shared[key] = shared
        return key


class MpiBlocks:
    def __init__(self, backend: Mpi, key: int) -> None:
        self.backend, self.key = backend, key

    def apply(
        self, task: Callable[..., Result], numbers: Iterable[int], *args: Any
    ) -> list[Result]:
        def visit(by_rank: dict[int, list[int]]) -> list[list[Result]]:
            orders = {rank: (self.key, task, own, args) for rank, own in by_rank.items()}
            return self.backend.on_ranks("apply", orders)

        return apply_over_sites(numbers, self.backend.workers, visit)

    def exchange(self) -> None:
        self.backend.on_ranks("exchange", dict.fromkeys(range(self.backend.workers), (self.key,)))


def _opened(answer: tuple[bool, bytes]) -> Any:
    succeeded, outcome = answer[0], pickle.loads(answer[1])
    if not succeeded:
        raise outcome
    return outcome


@contextmanager
def _meanwhile(chore: Callable[[], Any] | None) -> Iterator[None]:
    """Keep the other ranks fed while this one works. Only one thread is in MPI at a time."""
    done, errors = threading.Event(), []

    def repeat() -> None:
        try:
            while chore and not done.wait(0.002):
                chore()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    for error in errors:
        raise error
