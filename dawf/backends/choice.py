"""From what the user named to a running backend."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dawf.backends.serial import Serial
from dawf.backends.slurm_profile import Slurm, require_command
from dawf.core.errors import InputError, unknown_name
from dawf.core.protocols import Backend
from dawf.core.settings import Count, validated

NAMES = ("serial", "dask", "mpi", "slurm", "srun")
MAX_LOCAL_WORKERS = 1024


class Srun(NamedTuple):
    """Dask workers on the tasks of the SLURM job that this process runs in."""

    profile: Slurm


def check_backend(backend: Any, workers: int | None) -> Any:
    """Refuse what cannot work. Returns the choice with its defaults filled in."""
    if isinstance(backend, str):
        if backend not in NAMES:
            raise InputError(unknown_name("backend", backend, (*NAMES, "FILE.py:NAME")))
        backend = {"slurm": Slurm(), "srun": Srun(Slurm())}.get(backend, backend)
    elif not isinstance(backend, Backend | Slurm | Srun | None) and not hasattr(
        backend, "register_plugin"
    ):
        raise InputError(f"`backend` must be one of {NAMES} or a Dask Client, not {backend!r}.")
    if workers is not None:
        if backend != "dask" and not isinstance(backend, Slurm):
            raise InputError(
                "`workers` sets the size of a cluster, so it needs backend 'dask' or 'slurm'."
            )
        if validated(workers, Count, "workers") > MAX_LOCAL_WORKERS and backend == "dask":
            raise InputError(f"A local cluster can have at most {MAX_LOCAL_WORKERS} workers.")
    if isinstance(backend, Slurm):
        require_command("sbatch")
        return backend.completed(workers)
    return backend


@contextmanager
def start_backend(
    choice: Any, workers: int | None, tasks: int, logs: Path, say: Callable[[str], None]
) -> Iterator[Backend]:
    """`tasks` is how many workers can be kept busy. They start only once there is work to send."""
    with ExitStack() as stack:
        if choice in (None, "serial") or (choice == "dask" and not (workers or tasks)):
            backend: Backend = Serial()
        elif isinstance(choice, Backend):
            backend = choice
        else:
            backend = _dask(choice, stack, workers, tasks, logs, say)
        try:
            yield backend
        finally:
            backend.release()


def _dask(
    choice: Any,
    stack: ExitStack,
    workers: int | None,
    tasks: int,
    logs: Path,
    say: Callable[[str], None],
) -> Backend:
    from dask.system import CPU_COUNT

    from dawf.backends import slurm
    from dawf.backends.dask import Dask
    from dawf.backends.local_cluster import local_client

    if choice == "dask":
        count = workers or min(CPU_COUNT, tasks)
        return Dask(lambda: stack.enter_context(local_client(count)), count)
    if isinstance(choice, Slurm):
        jobs = slurm.Jobs(choice, logs, stack, say)
        return Dask(jobs.connect, choice.workers, jobs.tend)
    if isinstance(choice, Srun):
        profile = replace(choice.profile, python=choice.profile.python or sys.executable)
        allocation = slurm.Allocation(profile, stack)
        return Dask(allocation.connect, allocation.workers, allocation.tend)
    return Dask(lambda: choice)
