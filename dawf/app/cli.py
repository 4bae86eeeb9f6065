"""The command line. Each command imports what it needs, so that --help is instant."""

import gc
import json
import sys
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dawf.app import result_commands, shipped
from dawf.backends import fork_server
from dawf.core.errors import DawfError, DawfWarning, InputError, Stopped

PipelineName = Annotated[str, Argument(help="A shipped name, a TOML file, or its folder.")]
Out = Annotated[Path, Option(help="The Zarr store to write, resume or extend.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="TABLE.KEY=VALUE", help="Change a setting. May be repeated."),
]
Profile = Annotated[Path | None, Option(help="A SLURM site profile, in TOML.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run in the store.")]

app = typer.Typer(
    help="Bayesian inverse problems and data assimilation, on a laptop or a cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dawf {version('dawf')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show it.")] = False,
) -> None:
    pass


@app.command("list")
def list_pipelines() -> None:
    """List the pipelines that ship with dawf."""
    for name, description in shipped.descriptions().items():
        print(f"{name:<24}{description}")


@app.command()
def new(
    pipeline: Annotated[str, Argument(help="A name from `dawf list`, or site-profile.")],
    folder: Annotated[Path, Argument(help="The folder to make, or the profile's file.")],
) -> None:
    """Copy a shipped pipeline or a SLURM site profile, to edit."""
    use = (
        "it to --profile"
        if pipeline == shipped.PROFILE
        else "its folder to `dawf check` or `dawf run`"
    )
    print(f"Edit {shipped.copy(pipeline, folder)}, and give {use}.")


@app.command()
def check(
    pipeline: PipelineName,
    overrides: Overrides = None,
    workers: Annotated[
        int | None, Option(min=1, help="How many you will have. By default, this machine's cores.")
    ] = None,
    hours: Annotated[float, Option(min=1e-6, help="How long you can wait.")] = 24,
) -> None:
    """Try a pipeline's files and its model, and estimate what a run will cost."""
    from dawf.app.check import check
    from dawf.core.threads import one_thread

    with one_thread():
        for line in check(pipeline, overrides or (), workers, hours):
            print(line, flush=True)


@app.command()
def run(
    pipeline: PipelineName,
    out: Out,
    overrides: Overrides = None,
    backend: Annotated[
        str, Option(help="serial, dask, mpi, slurm, srun or FILE.py:NAME.")
    ] = "dask",
    workers: Annotated[
        int | None, Option(help="For dask, by default one a core; or for slurm.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this running Dask scheduler.")
    ] = None,
    profile: Profile = None,
    interface: Annotated[str | None, Option(help="The network for slurm or srun.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a pipeline. The same command carries on after an interruption."""
    if backend == "dask" and not scheduler:
        fork_server.start("dawf.app.worker_imports")

    from dawf.app.launch import connected, launch, on_backend
    from dawf.backends.choice import Srun

    work = partial(launch, pipeline, overrides or (), out, overwrite, workers)
    place: Any = backend
    if scheduler and (backend != "dask" or workers):
        raise InputError("--scheduler names a running Dask cluster: drop --backend and --workers.")
    if backend in ("slurm", "srun"):
        site = _read_profile(profile, interface)
        place = Srun(site) if backend == "srun" else site
    elif profile or interface:
        raise InputError("--profile and --interface need --backend slurm.")
    with connected(scheduler) if scheduler else nullcontext(place) as place:
        on_backend(work, place, workers)


@app.command()
def submit(
    pipeline: PipelineName,
    out: Out,
    overrides: Overrides = None,
    backend: Annotated[str, Option(help="dask or mpi, within the job.")] = "dask",
    workers: Annotated[int | None, Option(help="By default, as the profile says.")] = None,
    profile: Profile = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the job script.")] = False,
) -> None:
    """Run a pipeline as one SLURM batch job, which requeues itself until it is done."""
    from dawf.app.submit import job_script
    from dawf.backends.slurm_profile import sbatch

    site = _read_profile(profile, None).completed(workers)
    script = job_script(pipeline, out, overrides or [], backend, site, overwrite)
    if dry_run:
        print(script, end="")
    else:
        number = sbatch(script, Path.cwd(), "dawf-%j.log")
        print(f"Submitted job {number}. Follow it with `dawf status`, or in dawf-{number}.log.")


@app.command()
def status(
    store: Path,
    as_json: Annotated[bool, Option("--json", help="For programs to read.")] = False,
) -> None:
    """Show the progress and health of a run, during it or after."""
    from dawf.store.status import as_lines, status

    report = status(store)
    print(json.dumps(report, indent=2) if as_json else "\n".join(as_lines(report)))


app.add_typer(result_commands.app)


def main() -> None:
    warnings.formatwarning = _plain_warning
    gc.set_threshold(50_000)  # the usual 700 spends a quarter of the imports' time collecting
    try:
        app()
    except DawfError as error:
        print(error if isinstance(error, Stopped) else f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError as error:
        print(f"Error: This does not fit in memory. {error}", file=sys.stderr)
        sys.exit(InputError.exit_status)


def _read_profile(path: Path | None, interface: str | None) -> Any:
    from dawf.app.tables import read_toml
    from dawf.backends.slurm_profile import Slurm

    fields = read_toml(path) if path else {}
    fields.update({"interface": interface} if interface else {})
    return Slurm(**fields)


_usual_warning = warnings.formatwarning


def _plain_warning(
    message: Warning | str, category: type[Warning], *where: Any, **more: Any
) -> str:
    if issubclass(category, DawfWarning):
        return f"Warning: {message}\n"
    return _usual_warning(message, category, *where, **more)
