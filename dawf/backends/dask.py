"""Tasks and resident blocks on the workers of a Dask client."""

import itertools
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed, wait
from distributed.comm import CommClosedError

from dawf.backends import dask_worker
from dawf.backends.shipping import pack
from dawf.backends.site import Site, apply_over_sites
from dawf.core.errors import Lost, Stopped
from dawf.core.protocols import Backend, Blocks, Item, Result, Shared

IN_FLIGHT = 4  # tasks of a stream, for each worker
LARGE_JOB = 2**22  # bytes
RECOUNT_SECONDS = 2.0


class Dask(Backend):
    """Tasks depend on no earlier future, so Dask can redo one anywhere, and keeps no history."""

    def __init__(self, connect: Callable[[], Client], expected: int | None = None) -> None:
        """`connect` is called only once there is work to send. `expected` counts the workers."""
        self._connect, self._expected = connect, expected
        self._parcels: dict[int, tuple[Any, str]] = {}  # holding the object keeps its id unique
        self._count = (-RECOUNT_SECONDS, 0)

    @cached_property
    def client(self) -> Client:
        warnings.filterwarnings("ignore", "Sending large graph")  # a state has to travel somehow
        return self._connect()

    @property
    def workers(self) -> int:
        if not self._expected and time.monotonic() > self._count[0] + RECOUNT_SECONDS:
            with _reported():
                self._count = time.monotonic(), sum(self.client.nthreads().values())
        return self._expected or max(1, self._count[1])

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
            running = as_completed(with_results=True, loop=self.client.loop)
            while True:
                room = IN_FLIGHT * self.workers - len(indices)
                if room >= self.workers:
                    futures = self._submit(task, shared, itertools.islice(waiting, room))
                    indices.update(zip(futures, submitted, strict=False))
                    running.update(futures)
                if not indices:
                    return
                future, result = next(running)
                if isinstance(result, BaseException):
                    raise result
                yield indices.pop(future), pickle.loads(result)

    def hold(self, shared: Any, here: bool = False) -> Blocks:
        if here:
            return Site(shared)
        with _reported():
            return DaskBlocks(self, self._deliver(shared))

    def release(self) -> None:
        while self._parcels:
            with suppress(OSError, RuntimeError, CancelledError):  # the cluster may be gone
                self.client.unregister_worker_plugin(self._parcels.popitem()[1][1])

    def gather(self, futures: list[Future]) -> list[Any]:
        try:
            results = self.client.gather(futures)
            return [pickle.loads(results.pop(0)) for _ in futures]
        finally:
            for future in futures:
                future.release()

    def _submit(self, task: Callable[..., Any], shared: Any, items: Iterable[Any]) -> list[Future]:
        jobs = [pack((dask_worker.run_task, (task, item))) for item in items]
        return self.client.map(dask_worker.work, jobs, name=self._deliver(shared), pure=False)

    def _deliver(self, shared: Any) -> str:
        if id(shared) not in self._parcels:
            name = f"dawf_{uuid.uuid4().hex}"
            self.client.register_plugin(dask_worker.Parcel(name, pack(shared)), name=name)
            self._parcels[id(shared)] = shared, name
        return self._parcels[id(shared)][1]


class DaskBlocks:
    """A site for each thread of the workers that are there now."""

    def __init__(self, backend: Dask, parcel: str) -> None:
        self.backend, self.client, self.parcel = backend, backend.client, parcel
        while not (threads := self.client.nthreads()):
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
            while True:
                # A task that is bound to a dead worker would wait for ever.
                with suppress(TimeoutError):
                    with self.client.as_current():
                        wait(futures, timeout=1)
                    return self.backend.gather(futures)
                if not self.client.nthreads().keys() >= set(self.addresses):
                    raise Lost("A worker is gone, and with it a part of the ensemble.")


@contextmanager
def _reported(kind: type[Stopped] = Stopped) -> Iterator[None]:
    try:
        yield
    except (KilledWorker, CancelledError, CommClosedError) as error:
        raise kind(f"The Dask cluster lost the work: {error!r}.") from error
