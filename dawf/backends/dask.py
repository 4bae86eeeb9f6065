"""Tasks and resident blocks on the workers of a Dask client."""

import asyncio
import concurrent.futures
import itertools
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from distributed import Client, Future, KilledWorker, wait
from distributed.comm import CommClosedError

from dawf.backends import dask_worker
from dawf.backends.shipping import pack
from dawf.backends.site import Site, apply_over_sites
from dawf.core.errors import InputError, Lost, Stopped
from dawf.core.protocols import Backend, Blocks, Item, Result, Shared

IN_FLIGHT = 4  # tasks of a stream, for each worker
LARGE_JOB = 2**22  # bytes
RECOUNT_SECONDS = 2.0
WORTH_REGROUPING = 1.25


class Dask(Backend):
    """Tasks depend on no earlier future, so Dask can redo one anywhere, and keeps no history."""

    def __init__(
        self,
        connect: Callable[[], Client],
        expected: int | None = None,
        tend: Callable[[], None] = lambda: None,
    ) -> None:
        """`connect` is called only once there is work to send, and `tend` whenever it is awaited.

        `expected` counts the workers, if that is known.
        """
        self._connect, self._expected, self.tend = connect, expected, tend
        self._parcels: dict[int, tuple[Any, str]] = {}  # holding the object keeps its id unique
        self._counted_at, self._count, self._sites = -RECOUNT_SECONDS, 0, 0

    @cached_property
    def client(self) -> Client:
        warnings.filterwarnings("ignore", "Sending large graph")  # a state has to travel somehow
        return self._connect()

    @property
    def workers(self) -> int:
        return self._expected or max(1, self._present())

    def map(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        with _reported():
            return self.gather(self._submit(task, shared, items))

    def stream(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        waiting, submitted = iter(items), itertools.count()
        indices: dict[Future, int] = {}
        with _reported():
            while True:
                if (room := IN_FLIGHT * self.workers - len(indices)) >= self.workers:
                    futures = self._submit(task, shared, itertools.islice(waiting, room))
                    indices.update(zip(futures, submitted, strict=False))
                if not indices:
                    return
                finished = self._first_finished(list(indices))
                for future in sorted(finished, key=lambda each: each.status != "finished"):
                    yield indices.pop(future), self.gather([future])[0]

    def hold(self, shared: Any, here: bool = False) -> Blocks:
        if here:
            return Site(shared)
        with _reported():
            blocks = DaskBlocks(self, self._deliver(shared))
        self._sites = len(blocks.addresses)
        return blocks

    def outgrown(self) -> bool:
        return 0 < WORTH_REGROUPING * self._sites <= self._present()

    def release(self) -> None:
        self._sites = 0
        while self._parcels:
            with suppress(Exception):  # the cluster may be gone, or the worker that had it
                self.client.unregister_worker_plugin(self._parcels.popitem()[1][1])

    def gather(self, futures: list[Future], check: Callable[[], None] | None = None) -> list[Any]:
        """`check` goes on while results are fetched, since their worker may die holding them."""
        loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
        fetching = asyncio.run_coroutine_threadsafe(
            self.client.gather(futures, asynchronous=True), loop
        )
        try:
            self.tend()
            while not concurrent.futures.wait([fetching], timeout=1).done:
                self.tend()
                if check:
                    check()
            results = fetching.result()
            return [pickle.loads(results.pop(0)) for _ in futures]
        finally:
            for future in futures:
                future.release()

    def _first_finished(self, futures: list[Future]) -> Collection[Future]:
        while True:
            self.tend()
            with suppress(TimeoutError), self.client.as_current():
                return wait(futures, timeout=1, return_when="FIRST_COMPLETED").done

    def _present(self) -> int:
        if time.monotonic() > self._counted_at + RECOUNT_SECONDS:
            with _reported():
                self._counted_at, self._count = (
                    time.monotonic(),
                    sum(self.client.nthreads().values()),
                )
        return self._count

    def _submit(self, task: Callable[..., Any], shared: Any, items: Iterable[Any]) -> list[Future]:
        jobs = [pack((dask_worker.run_task, (task, item))) for item in items]
        return self.client.map(dask_worker.work, jobs, name=self._deliver(shared), pure=False)

    def _deliver(self, shared: Any) -> str:
        if id(shared) not in self._parcels:
            name = f"dawf_{uuid.uuid4().hex}"
            parcel = dask_worker.Parcel(name, pack(shared))
            self._parcels[id(shared)] = shared, name
            try:
                self.client.register_plugin(parcel, name=name)
            except ImportError as error:
                raise InputError(
                    f"A worker cannot import dawf: {error}. Install it there."
                ) from None
            except OSError:
                self.client.nthreads()  # raises if it was the scheduler that went, not a worker
        return self._parcels[id(shared)][1]


class DaskBlocks:
    """A site for each thread of the workers that are there now."""

    def __init__(self, backend: Dask, parcel: str) -> None:
        self.backend, self.client, self.parcel = backend, backend.client, parcel
        while not (threads := self.client.nthreads()):
            backend.tend()
            time.sleep(0.2)
        self.addresses = [
            address for address, count in sorted(threads.items()) for _ in range(count)
        ]
        self._visit(dask_worker.open_site, dict.fromkeys(range(len(self.addresses)), ()))

    def apply(
        self, task: Callable[..., Result], numbers: Iterable[int], *args: Any
    ) -> list[Result]:
        def visit(by_site: dict[int, list[int]]) -> list[list[Result]]:
            jobs = {site: (task, own, args) for site, own in by_site.items()}
            return self._visit(dask_worker.apply_at, jobs)

        return apply_over_sites(numbers, len(self.addresses), visit)

    def exchange(self) -> None:
        sites = range(len(self.addresses))
        senders: dict[int, dict[int, str]] = {}
        posted = self._visit(dask_worker.post, dict.fromkeys(sites, (len(sites),)))
        for sender, receivers in enumerate(posted):
            for receiver in receivers:
                senders.setdefault(receiver, {})[sender] = self.addresses[sender]
        self._visit(dask_worker.fetch, {site: (each,) for site, each in senders.items()})

    def _visit(self, function: Callable[..., Any], jobs: dict[int, tuple[Any, ...]]) -> list[Any]:
        with _reported(Lost):
            futures = [
                self.client.submit(
                    dask_worker.work,
                    self._send(pack((function, (site, *args))), site),
                    self.parcel,
                    workers=[self.addresses[site]],
                    pure=False,
                )
                for site, args in jobs.items()
            ]
            return self.backend.gather(futures, self._check_workers)

    def _send(self, job: bytes, site: int) -> Any:
        """A large job goes straight to its worker, or the scheduler would hold copies of it."""
        if len(job) < LARGE_JOB:
            return job
        try:
            return self.client.scatter(
                job, [self.addresses[site]], direct=True, hash=False, timeout=2
            )
        except OSError as error:
            raise Lost(f"A worker cannot be reached: {error!r}.") from None

    def _check_workers(self) -> None:
        """A task that is bound to a dead worker would wait for ever."""
        if not self.client.nthreads().keys() >= set(self.addresses):
            raise Lost("A worker is gone, and with it a part of the ensemble.")


@contextmanager
def _reported(kind: type[Stopped] = Stopped) -> Iterator[None]:
    try:
        yield
    except (KilledWorker, concurrent.futures.CancelledError, CommClosedError) as error:
        raise kind(f"The Dask cluster lost the work: {error!r}.") from error
