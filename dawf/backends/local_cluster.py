"""A Dask cluster that nobody else can use."""

import logging
import os
import sys
import tempfile
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import dask
from distributed import Client, LocalCluster

from dawf.backends import fork_server
from dawf.core.environment import ONE_THREAD

LOOPBACK = "127.0.0.1"
CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-saturation": 1.0,  # a task waits for whichever worker is free
    "distributed.scheduler.allowed-failures": 8,  # jobs end under their tasks as a matter of course
    # A solver may start processes of its own, and hold the GIL for as long as it likes. A dead
    # node is still noticed, when its connection times out.
    "distributed.worker.daemon": False,
    "distributed.scheduler.worker-ttl": None,
    # Dask's monitors wake every process a hundred times a second, and take the GIL from the model.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.low-level-log-length": 1,  # or it keeps 1,000 jobs for each worker
}


@contextmanager
def local_client(workers: int, host: str = LOOPBACK, port: int = 0) -> Iterator[Client]:
    """With no workers, it is a scheduler on `host` for those that have its credentials."""
    method = "forkserver" if fork_server.started else "spawn"
    # A forked worker would not see what the user's code has set since the server started.
    inherited: dict[str, Any] = {"env": {**os.environ, **ONE_THREAD}} if fork_server.started else {}
    with (
        tempfile.TemporaryDirectory(prefix="dawf-", ignore_cleanup_errors=True) as scratch,
        dask.config.set(CONFIG | {"distributed.worker.multiprocessing-method": method}),
        mock.patch.dict(os.environ),  # Dask sets the variables for its workers in this process too
        _main_module_hidden(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            host=host,
            scheduler_port=port,
            security=True,  # other users of the machine can reach loopback too
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0", "dashboard": False},
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
            **inherited,
        ) as cluster,
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Else every new worker runs the user's script again. Its functions travel by value."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
