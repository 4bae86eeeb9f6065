"""From what the user named to a running backend."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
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
    elif backend is not None and not hasattr(backend, "register_plugin"):
        raise InputError(f"`backend` must be one of {NAMES} or a Dask Client, not {backend!r}.")
    if workers is not None and backend != "dask":
        raise InputError("`workers` sets the size of a local cluster, so it needs backend 'dask'.")
    if workers is not None and validated(workers, Count, "workers") > MAX_WORKERS:
        raise InputError(f"A local cluster can have at most {MAX_WORKERS} workers, not {workers}.")


@contextmanager
def start_backend(backend: Any, workers: int | None, tasks: int) -> Iterator[Backend]:
    if backend in (None, "serial"):
        yield Serial()
        return
    from dawf.backends.dask import Dask
    from dawf.backends.local_cluster import local_client

    with ExitStack() as stack:
        client = stack.enter_context(local_client(workers, tasks)) if backend == "dask" else backend
        yield stack.enter_context(closing(Dask(client)))
