"""Tasks on the workers of a Dask client."""

import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from dawf.backends.shipping import pack, unpack
from dawf.core.errors import Stopped
from dawf.core.memory import reuse_freed_memory
from dawf.core.protocols import Item, Result, Shared
from dawf.core.threads import one_thread

LOST = (KilledWorker, CancelledError, CommClosedError)


class Dask:
    """Tasks depend on no earlier future, so Dask can redo one anywhere, and keeps no history."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._parcels: dict[int, tuple[Any, str]] = {}  # holding the object keeps its id unique

    def map(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        futures = []
        try:
            name = self._deliver(shared)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # As bytes, an item is not searched for futures or taken for a task.
                jobs = [pack((task, item)) for item in items]
                futures = self.client.map(_work, jobs, parcel=name, pure=False)
            return [pickle.loads(result) for result in self.client.gather(futures)]
        except LOST as error:
            raise Stopped(f"The Dask cluster lost the work: {error!r}.") from error
        finally:
            for future in futures:
                future.release()

    def close(self) -> None:
        for _, name in self._parcels.values():
            with suppress(OSError, RuntimeError):  # the cluster may be gone
                self.client.unregister_worker_plugin(name)

    def _deliver(self, shared: Any) -> str:
        if id(shared) not in self._parcels:
            name = f"dawf-{uuid.uuid4().hex}"
            self.client.register_plugin(Parcel(pack(shared)), name=name)
            self._parcels[id(shared)] = shared, name
        return self._parcels[id(shared)][1]


class Parcel(WorkerPlugin):
    """Unlike scattered data, a plugin also reaches the workers that join later."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.copies: dict[int, Any] = {}

    def contents(self) -> Any:
        """A copy for each thread, since a user's model need not be thread-safe."""
        thread = threading.get_ident()
        if thread not in self.copies:
            reuse_freed_memory()
            self.copies[thread] = unpack(self.payload)
        return self.copies[thread]


def _work(job: bytes, parcel: str) -> bytes:
    holder: Any = get_worker().plugins[parcel]
    shared = holder.contents()
    task, item = unpack(job)
    with one_thread():
        return pickle.dumps(task(shared, item))
