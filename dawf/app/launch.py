"""Running a pipeline, and writing its figures beside the store."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from dawf.app.pipeline import Pipeline
from dawf.backends.choice import check_backend
from dawf.core.errors import InputError
from dawf.runner.run import run
from dawf.store.location import check_location


def launch(
    pipeline: Pipeline,
    out: Path,
    *,
    backend: str,
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
) -> None:
    check_backend(backend, workers)
    if scheduler and (backend != "dask" or workers):
        raise InputError("--scheduler names a running Dask cluster: drop --backend and --workers.")
    store = check_location(out).store
    with ExitStack() as stack:
        result = run(
            pipeline.problem(),
            pipeline.method,
            seed=pipeline.seed,
            store=store,
            backend=stack.enter_context(_connected(scheduler)) if scheduler else backend,
            workers=workers,
            overwrite=overwrite,
            pipeline=pipeline.record,
        )
    print(f"Store: {out}", file=sys.stderr)
    if pipeline.figures:
        folder = store.with_name(f"{store.name.removesuffix('.zarr')}-figures")
        _write_figures(pipeline.figures, result, folder)
        print(f"Figures: {out.parent / folder.name}", file=sys.stderr)


def _write_figures(draw: Any, result: xr.DataTree, folder: Path) -> None:
    figures = draw(result)
    folder.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from None
    with client:
        yield client
