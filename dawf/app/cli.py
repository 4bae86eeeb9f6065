"""The command line. Each command imports what it needs, so that --help is instant."""

import json
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dawf.app import shipped
from dawf.core.errors import DawfError, DawfWarning, InputError, Stopped

FAILED, BAD_INPUT, STOPPED = 1, 2, os.EX_TEMPFAIL

app = typer.Typer(
    help="Bayesian inverse problems and data assimilation, on a laptop or a cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("list")
def list_pipelines() -> None:
    """List the pipelines that ship with dawf."""
    for name, description in shipped.descriptions().items():
        print(f"{name:<24}{description}")


@app.command()
def new(
    pipeline: Annotated[str, Argument(help="A name from `dawf list`.")],
    folder: Annotated[Path, Argument(help="The folder to make.")],
) -> None:
    """Copy a shipped pipeline, to edit."""
    print(f"Edit {shipped.copy(pipeline, folder)}, and give its folder to `dawf run`.")


@app.command()
def run(
    pipeline: Annotated[str, Argument(help="A shipped name, a TOML file, or its folder.")],
    out: Annotated[Path, Option(help="The Zarr store to write, resume or extend.")],
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="TABLE.KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
    backend: Annotated[str, Option(help="serial or dask.")] = "dask",
    workers: Annotated[int | None, Option(help="Local workers. By default, one a core.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this running Dask scheduler.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in the store.")] = False,
) -> None:
    """Run a pipeline. The same command carries on after an interruption."""
    from dawf.app.launch import launch
    from dawf.app.pipeline import Pipeline

    loaded = Pipeline.load(pipeline, overrides or ())
    launch(loaded, out, backend=backend, workers=workers, scheduler=scheduler, overwrite=overwrite)


@app.command()
def status(
    store: Path,
    as_json: Annotated[bool, Option("--json", help="For programs to read.")] = False,
) -> None:
    """Show the progress and health of a run, during it or after."""
    from dawf.app.status import as_lines, status

    report = status(store)
    print(json.dumps(report, indent=2) if as_json else "\n".join(as_lines(report)))


def main() -> None:
    warnings.formatwarning = _plain_warning
    try:
        app()
    except DawfError as error:
        print(error if isinstance(error, Stopped) else f"Error: {error}", file=sys.stderr)
        codes = {InputError: BAD_INPUT, Stopped: STOPPED}
        sys.exit(codes.get(type(error), FAILED))
    except MemoryError as error:
        print(f"Error: This does not fit in memory. {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)


_usual_warning = warnings.formatwarning


def _plain_warning(
    message: Warning | str, category: type[Warning], *where: Any, **more: Any
) -> str:
    if issubclass(category, DawfWarning):
        return f"Warning: {message}\n"
    return _usual_warning(message, category, *where, **more)
