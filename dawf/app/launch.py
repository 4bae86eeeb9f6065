"""Running a pipeline, and writing its figures beside the store."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from dawf.app.pipeline import Pipeline
from dawf.backends.choice import check_backend
from dawf.core.errors import DawfError, InputError
from dawf.runner.run import run
from dawf.store.location import beside, check_location


def launch(
    name: str,
    overrides: Sequence[str],
    out: Path,
    overwrite: bool,
    backend: Any,
    workers: int | None = None,
) -> None:
    backend, store = check_backend(backend, workers), check_location(out).store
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
        _write_figures(pipeline.figures, result, beside(store, "figures"))
        print(f"Figures: {os.path.relpath(beside(store, 'figures'))}", file=sys.stderr)


def launch_on_ranks(name: str, overrides: Sequence[str], out: Path, overwrite: bool) -> None:
    """Rank 0 alone reads the pipeline, and speaks."""
    from dawf.backends.mpi_world import on_rank_zero, world

    try:
        on_rank_zero(lambda ranks: launch(name, overrides, out, overwrite, ranks), lambda _: None)
    except DawfError as error:
        if world().rank:
            sys.exit(error.exit_status)
        raise


def _write_figures(draw: Any, result: xr.DataTree, folder: Path) -> None:
    figures = draw(result)
    folder.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130, bbox_inches="tight")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from None
    with client:
        yield client
