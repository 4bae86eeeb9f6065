"""The commands that read stores."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dawf.core.errors import InputError

Store = Annotated[Path, Argument(help="A run's Zarr store.")]
Replace = Annotated[bool, Option("--overwrite", help="Replace what is there.")]
Named = Annotated[str | None, Option(help="The pipeline of the run, unless dawf ships it.")]
Backend = Annotated[str, Option(help="serial, dask, mpi or slurm.")]
Workers = Annotated[int | None, Option(help="For dask, by default one a core; or for slurm.")]
Draws = Annotated[int | None, Option(help="Use at most this many draws of a run.")]
Changes = list[str] | None

app = typer.Typer()


@app.command()
def report(
    store: Store,
    out: Annotated[Path | None, Option(help="The page. By default, beside the store.")] = None,
    pdf: Annotated[Path | None, Option(help="A folder for every figure as a PDF.")] = None,
    pipeline: Annotated[str | None, Option(help="Draw this pipeline's figures afresh.")] = None,
    overwrite: Replace = False,
) -> None:
    """Write one self-contained HTML page on a run, finished or not."""
    from dawf.app.own_figures import drawn, kept
    from dawf.report import write_html, write_pdfs

    out = out or store.absolute().with_name(f"{store.absolute().name.removesuffix('.zarr')}.html")
    images = {} if pipeline else kept(store)
    fresh = drawn(store, pipeline) if pdf or not images else {}
    write_html(store, out, images or fresh, overwrite=overwrite)
    print(f"Report: {out}")
    if pdf:
        write_pdfs(store, pdf, fresh)
        print(f"Figures: {pdf}")


@app.command()
def export(
    store: Store,
    out: Annotated[Path, Option(help="A .nc file for everything, or a .csv for the estimates.")],
    overwrite: Replace = False,
) -> None:
    """Write a run as NetCDF, or its estimates as CSV."""
    from dawf.report import export

    export(store, out, overwrite=overwrite)
    print(f"Exported: {out}")


@app.command()
def distance(
    a: Store,
    b: Store,
    pipeline: Annotated[
        list[str] | None,
        Option(help="The pipeline of both runs, unless dawf ships it. Repeat it if they differ."),
    ] = None,
    set_a: Annotated[Changes, Option(metavar="TABLE.KEY=VALUE", help="A --set of run a.")] = None,
    set_b: Annotated[Changes, Option(metavar="TABLE.KEY=VALUE", help="A --set of run b.")] = None,
    out: Annotated[Path | None, Option(help="A store for the distances.")] = None,
    draws: Draws = None,
    backend: Backend = "dask",
    workers: Workers = None,
    overwrite: Replace = False,
    as_json: Annotated[bool, Option("--json", help="For programs to read.")] = False,
) -> None:
    """Estimate the Hellinger and KL distances between two posteriors on one prior."""
    from dawf.app.launch import on_backend
    from dawf.app.rebuild import problem_of
    from dawf.studies.distance import distance

    if len(pipeline or ()) > 2:
        raise InputError("Give --pipeline once for both runs, or once for each.")
    first, second = (pipeline[0], pipeline[-1]) if pipeline else (None, None)

    def compare(place: object) -> None:
        problems = problem_of(a, first, set_a or ()), problem_of(b, second, set_b or ())
        options: dict[str, Any] = {
            "store": out,
            "backend": place,
            "workers": workers,
            "overwrite": overwrite,
        }
        found = distance(problems[0], a, problems[1], b, draws=draws, **options)
        if as_json:
            plain = {n: float(each) if math.isfinite(each) else None for n, each in found.items()}
            print(json.dumps(plain | found.attrs, indent=2))

    on_backend(compare, backend, workers)


@app.command()
def forecast(
    store: Store,
    out: Annotated[Path, Option(help="The store for the forecast.")],
    times: Annotated[
        str | None, Option(help="With commas between. Without it, the data are predicted.")
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="A function of (parameter, times).")
    ] = None,
    pipeline: Named = None,
    changes: Annotated[
        Changes, Option("--set", metavar="TABLE.KEY=VALUE", help="As for the run.")
    ] = None,
    draws: Draws = None,
    backend: Backend = "dask",
    workers: Workers = None,
    overwrite: Replace = False,
) -> None:
    """Carry a finished run's draws or members to other times."""
    from dawf.app import user_code
    from dawf.app.launch import on_backend
    from dawf.app.rebuild import problem_of
    from dawf.studies.forecast import forecast

    def carry(place: object) -> None:
        function = user_code.load(predict, Path.cwd()) if predict else None
        problem = problem_of(store, pipeline, changes or ())
        when = None if times is None else [each.strip() for each in times.split(",")]
        options: dict[str, Any] = {
            "store": out,
            "backend": place,
            "workers": workers,
            "overwrite": overwrite,
        }
        forecast(problem, store, when, predict=function, draws=draws, **options)
        print(f"Store: {out}")

    on_backend(carry, backend, workers)
