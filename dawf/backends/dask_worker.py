"""What runs on a Dask worker."""

import asyncio
import pickle
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any, cast

from distributed import Worker, WorkerPlugin, get_worker
from distributed.protocol import to_serialize
from distributed.utils import sync

from dawf.backends.shipping import unpack
from dawf.backends.site import Letter, Site
from dawf.core.errors import Lost
from dawf.core.memory import tune_allocator
from dawf.core.threads import one_thread


class Parcel(WorkerPlugin):
    """What tasks share. Unlike scattered data, a plugin also reaches late workers."""

    def __init__(self, name: str, payload: bytes) -> None:
        self.name, self.payload = name, payload
        self.copies: dict[int, Any] = {}
        self.sites: dict[int, Site] = {}
        self.mail: dict[int, dict[int, list[Letter]]] = {}

    def setup(self, worker: Worker) -> None:
        tune_allocator(reuse=True)
        # Dask caches a handler for good, so one that held this parcel would hold its ensemble too.
        worker.handlers["dawf_hand_over"] = MethodType(hand_over, worker)

    def contents(self) -> Any:
        """A copy for each thread, since a user's model need not be thread-safe."""
        thread = threading.get_ident()
        if thread not in self.copies:
            self.copies[thread] = unpack(self.payload)
        return self.copies[thread]

    def site(self, number: int) -> Site:
        if number not in self.sites:
            raise Lost("A worker has restarted, and lost its part of the ensemble.")
        return self.sites[number]


def hand_over(worker: Worker, name: str, sender: int, receiver: int) -> Any:
    parcel = cast(Parcel, worker.plugins[name])
    return to_serialize(pickle.dumps(parcel.mail[sender].pop(receiver, [])))


def work(job: bytes, name: str) -> bytes:
    """As bytes, a job is not searched for futures or taken for a task."""
    function, args = unpack(job)
    with one_thread():
        return pickle.dumps(function(get_worker().plugins[name], *args))


def run_task(parcel: Parcel, task: Callable[..., Any], item: Any) -> Any:
    return task(parcel.contents(), item)


def open_site(parcel: Parcel, site: int) -> None:
    parcel.sites[site] = Site(unpack(parcel.payload))


def apply_at(
    parcel: Parcel, site: int, task: Callable[..., Any], numbers: list[int], args: Any
) -> Any:
    return parcel.site(site).apply(task, numbers, *args)


def post(parcel: Parcel, site: int, sites: int) -> list[int]:
    """Returns the sites that there is mail for."""
    parcel.mail[site] = parcel.site(site).collect(sites)
    return list(parcel.mail[site])


def fetch(parcel: Parcel, site: int, senders: dict[int, str]) -> None:
    """Straight from the other workers, so that nothing passes through the driver."""
    worker = get_worker()

    async def ask(sender: int, address: str) -> bytes:
        return await worker.rpc(address).dawf_hand_over(
            name=parcel.name, sender=sender, receiver=site
        )

    async def ask_all() -> list[bytes]:
        return await asyncio.gather(*(ask(*each) for each in senders.items()))

    if senders.pop(site, None):
        parcel.site(site).deliver(parcel.mail[site].pop(site))
    try:
        replies = sync(worker.loop, ask_all)
    except (OSError, KeyError) as error:
        raise Lost(f"A worker cannot be reached by another: {error!r}.") from None
    while replies:
        parcel.site(site).deliver(pickle.loads(replies.pop()))
