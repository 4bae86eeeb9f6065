"""Running a pipeline, and writing its figures beside the store."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dawf.app import own_figures, user_code
from dawf.app.pipeline import Pipeline
from dawf.backends.choice import check_backend
from dawf.core.errors import DawfError, InputError
from dawf.core.signals import Signals
from dawf.runner.run import run
from dawf.store.location import beside, check_location


def on_backend(work: Callable[[Any], None], backend: Any, workers: int | None) -> None:
    """`work(backend)`. Under MPI, rank 0 alone does it, and speaks."""
    if user_code.names_code(backend):
        backend = user_code.load(backend, Path.cwd())()
    if (backend := check_backend(backend, workers)) != "mpi":
        work(backend)
        return
    from dawf.backends.mpi_world import on_rank_zero, world

    Signals.ignored_after_a_stop = True  # one rank's signal stops all, before theirs may have come
    try:
        on_rank_zero(work, lambda _: None)
    except DawfError as error:
        if world().rank:
            sys.exit(error.exit_status)
        raise


def launch(
    name: str,
    overrides: Sequence[str],
    out: Path,
    overwrite: bool,
    workers: int | None,
    backend: Any,
) -> None:
    store = check_location(out).store
    failed = beside(store, "failed-solves")
    pipeline = Pipeline.load(name, overrides, failed)
    result = run(
        pipeline.problem(),
        pipeline.method,
        seed=pipeline.seed,
        store=store,
        backend=backend,
        workers=workers,
        overwrite=overwrite,
        pipeline=pipeline.record,
    )
    print(f"Store: {out}", file=sys.stderr)
    if failed.is_dir():
        print(f"Failed solves: {os.path.relpath(failed)}", file=sys.stderr)
    if pipeline.figures:
        own_figures.write(pipeline.figures, result, store)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from None
    with client:
        yield client
