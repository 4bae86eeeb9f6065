"""What every MPI rank does on rank 0's orders, rank 0 included."""

import pickle
import time
import traceback
from collections.abc import Callable
from typing import Any

from dawf.backends.shipping import unpack
from dawf.backends.site import Site
from dawf.core.errors import DawfError, Stopped
from dawf.core.model import was_cut_short
from dawf.core.signals import Signals
from dawf.core.threads import one_thread

LONGEST_NAP = 0.002  # seconds


class Server:
    def __init__(self, comm: Any) -> None:
        self.comm = comm
        self.shared: dict[int, Any] = {}
        self.sites: dict[int, Site] = {}

    def serve(self) -> Any:
        """Until rank 0 sends the run's result or error. After a signal, every order is refused."""
        signals = Signals()
        with signals.listening():
            while True:
                wait_until(lambda: self.comm.iprobe(source=0))
                name, payload = self.comm.recv(source=0)
                if name == "finish":
                    self.comm.send(None, 0)
                    succeeded, outcome = pickle.loads(payload)
                    if not succeeded:
                        raise outcome
                    return outcome
                self.comm.send(self._obey(name, payload, signals), 0)

    def keep(self, key: int, payload: bytes) -> None:
        self.shared[key] = unpack(payload)

    def forget(self) -> None:
        self.shared.clear()
        self.sites.clear()

    def run(self, key: int, task: Callable[..., Any], item: Any) -> Any:
        return task(self.shared[key], item)

    def apply(self, key: int, task: Callable[..., Any], numbers: list[int], args: Any) -> Any:
        return self._site(key).apply(task, numbers, *args)

    def exchange(self, key: int) -> None:
        site, rank, size = self._site(key), self.comm.rank, self.comm.size
        mail = site.collect(size)
        site.deliver(mail.pop(rank, []))
        for distance in range(1, size):  # one partner at a time, to bound the copies
            letters = pickle.dumps(mail.pop((rank + distance) % size, []))
            received = self.comm.sendrecv(
                letters, (rank + distance) % size, 1, None, (rank - distance) % size, 1
            )
            site.deliver(pickle.loads(received))

    def _site(self, key: int) -> Site:
        if key not in self.sites:
            self.sites[key] = Site(self.shared[key])
        return self.sites[key]

    def _obey(self, name: str, payload: bytes, signals: Signals) -> tuple[bool, bytes]:
        try:
            if name == "exchange":  # the others would wait for ever for a rank that left it
                self.exchange(*unpack(payload))
                return True, pickle.dumps(None)
            with one_thread(), signals.interruptible():
                return True, pickle.dumps(getattr(self, name)(*unpack(payload)))
        except Exception as error:
            if name == "exchange":
                traceback.print_exc()
                self.comm.Abort(1)
            return False, pickle.dumps(portable(error, self.comm.rank))


def portable(error: BaseException, rank: int) -> DawfError:
    """An error that every rank can unpickle and raise."""
    if isinstance(error, DawfError):
        return type(error)(str(error))
    if was_cut_short(error):
        return Stopped(f"Rank {rank} was cut short: {error!r}.")
    return DawfError(
        f"Rank {rank} failed:\n\n{''.join(traceback.format_exception(error)).rstrip()}"
    )


def wait_until(condition: Callable[[], Any], seconds: float = float("inf")) -> bool:
    """By polling with naps, since a rank that blocks in MPI spins, and takes a whole core."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > seconds:
            return False
        time.sleep(min(waited / 20, LONGEST_NAP))
    return True
