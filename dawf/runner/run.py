"""The one verb."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import xarray as xr

from dawf.backends.choice import check_backend, start_backend
from dawf.core.errors import DawfWarning, InputError
from dawf.core.memory import tune_allocator
from dawf.core.protocols import Backend, Method
from dawf.core.settings import Natural, validated
from dawf.core.threads import one_thread
from dawf.runner.identity import describe_run
from dawf.runner.job import Job
from dawf.store import reader
from dawf.store.journal import Journal
from dawf.store.location import beside, check_location

ENCLOSING: ContextVar[Backend | None] = ContextVar("enclosing", default=None)
"""Set while a sweep's point runs. Runs within it are quiet, and by default use this backend."""


def run(
    problem: Any,
    method: Method,
    *,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    backend: Any = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    pipeline: dict[str, Any] | None = None,
) -> xr.DataTree:
    """Apply `method` to `problem`. The result is the same, bit for bit, on every backend.

    With a `store`, results stream to Zarr and come back lazily. If the store holds this same run,
    it is resumed or extended. `backend` is None (this process), "dask" (a local cluster of
    `workers`), a Dask Client, "mpi" (every rank makes this same call), or a dawf.Slurm profile.
    `quiet` hides the progress and the summary, never the warnings.
    `pipeline` is a record of the pipeline that made the problem, kept with the result.
    """
    if isinstance(method, type) or not isinstance(method, Method):
        raise InputError(f"`method` must be a method such as dawf.PCN(), not {method!r}.")
    seed = validated(seed, Natural, "seed")
    if enclosing := ENCLOSING.get():
        backend, quiet = enclosing if backend is None else backend, True
    backend = check_backend(backend, workers)
    if backend == "mpi":
        options = {"seed": seed, "store": store, "overwrite": overwrite, "pipeline": pipeline}
        return _on_every_rank(
            functools.partial(run, problem, method, quiet=quiet, **options), store
        )
    journal = None if store is None else check_location(store)

    with one_thread(), ExitStack() as stack:
        plan = method.plan(problem, seed)
        job = Job(plan, describe_run(plan, seed, pipeline), journal)
        job.prepare(stack, overwrite, in_this_process=backend in (None, "serial", "dask"))
        if journal and job.done:
            result = reader.open(journal.store)
        else:
            logs = beside(journal.store, "logs") if journal else Path("dawf-logs").absolute()
            say = (lambda _: None) if quiet else functools.partial(print, file=sys.stderr)
            place = stack.enter_context(start_backend(backend, workers, plan.tasks, logs, say))
            tune_allocator(reuse=place.in_process or not plan.resident)
            result = job.carry_out(place, quiet)

    if not quiet and result.attrs["summary"]:
        print(*result.attrs["summary"], sep="\n", file=sys.stderr)
    for message in result.attrs["warnings"]:
        warnings.warn(message, DawfWarning, stacklevel=2)
    return result


def _on_every_rank(lead: Callable[..., xr.DataTree], store: Any) -> xr.DataTree:
    from dawf.backends.mpi_world import on_rank_zero

    def tell(result: xr.DataTree) -> xr.DataTree:
        return result if store is None else xr.DataTree(xr.Dataset(attrs=result.attrs))

    first, result = on_rank_zero(lambda ranks: lead(backend=ranks), tell)
    # A rank that shares no disk with rank 0 gets the attributes alone.
    if first or store is None or not Journal(Path(store).expanduser()).record.exists():
        return result
    return reader.open(store)
