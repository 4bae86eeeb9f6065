"""From what the user named to a running backend."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dawf.backends.serial import Serial
from dawf.core.errors import InputError, unknown_name
from dawf.core.protocols import Backend
from dawf.core.settings import Count, validated

NAMES = ("serial", "dask")
MAX_WORKERS = 1024


def check_backend(backend: Any, workers: int | None) -> None:
    if isinstance(backend, str):
        if backend not in NAMES:
            raise InputError(unknown_name("backend", backend, NAMES))
    elif not isinstance(backend, Backend | None) and not hasattr(backend, "register_plugin"):
        raise InputError(f"`backend` must be one of {NAMES} or a Dask Client, not {backend!r}.")
    if workers is not None and backend != "dask":
        raise InputError("`workers` sets the size of a local cluster, so it needs backend 'dask'.")
    if workers is not None and validated(workers, Count, "workers") > MAX_WORKERS:
        raise InputError(f"A local cluster can have at most {MAX_WORKERS} workers, not {workers}.")


@contextmanager
def start_backend(backend: Any, workers: int | None, tasks: int) -> Iterator[Backend]:
    """`tasks` is how many workers can be kept busy."""
    with ExitStack() as stack:
        if backend in (None, "serial"):
            backend = Serial()
        elif backend == "dask":
            backend = _local_cluster(stack, workers, tasks)
        elif not isinstance(backend, Backend):
            from dawf.backends.dask import Dask

            client = backend
            backend = Dask(lambda: client)
        try:
            yield backend
        finally:
            backend.release()


def _local_cluster(stack: ExitStack, workers: int | None, tasks: int) -> Backend:
    from dask.system import CPU_COUNT

    from dawf.backends.dask import Dask
    from dawf.backends.local_cluster import local_client

    count = workers or min(CPU_COUNT, tasks)
    return Dask(lambda: stack.enter_context(local_client(count)), count)
