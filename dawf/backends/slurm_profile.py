"""A site profile: how to ask SLURM for workers."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pydantic

from dawf.core.errors import InputError
from dawf.core.settings import Count, settings

# These go into #SBATCH lines, where no quoting is safe.
Word = Annotated[str, pydantic.Field(pattern=r"^[\w.,:@+/-]+$")]
Line = Annotated[str, pydantic.Field(pattern=r"^[^\n\r]*$")]
Walltime = Annotated[str, pydantic.Field(pattern=r"^(\d+-)?\d+(:\d+){0,2}$")]
Memory = Annotated[str, pydantic.Field(pattern=r"^\d+(\.\d+)? ?[kKMGT]i?B?$")]

FROM_JOBQUEUE = {
    "queue": "queue",
    "account": "account",
    "cores": "cores",
    "memory": "memory",
    "walltime": "walltime",
    "interface": "interface",
    "setup": "job-script-prologue",
    "directives": "job-extra-directives",
    "python": "python",
}
MAX_NODES = 10_000


@settings
class Slurm:
    """Dask workers in SLURM jobs. What is not given comes from dask-jobqueue's configuration.

    `nodes` jobs each ask for `cores` and `memory` on one node, and run a worker on each core.
    `interface` is the workers' network and, unless `scheduler_interface` is given, the driver's.
    `setup` lines are shell code for the start of each job, and `directives` are further options
    of sbatch. `launcher` and `margin` serve `dawf submit`.
    """

    queue: Word | None = None
    account: Word | None = None
    nodes: Annotated[Count, pydantic.Field(le=MAX_NODES)] = 1
    cores: Count | None = None
    memory: Memory | None = None
    walltime: Walltime | None = None
    interface: Word | None = None
    scheduler_interface: Word | None = None
    setup: tuple[str, ...] | None = None
    directives: tuple[Line, ...] | None = None
    python: Line | None = None
    launcher: tuple[Line, ...] = ("srun", "--kill-on-bad-exit=1")
    margin: Annotated[Count, pydantic.Field(le=65_535)] = 120

    def completed(self, workers: int | None = None) -> "Slurm":
        """With the user's jobqueue configuration filled in, and enough nodes for `workers`."""
        own = {name: value for name in FROM_JOBQUEUE if (value := getattr(self, name)) is not None}
        configured = {name: jobqueue_setting(key) for name, key in FROM_JOBQUEUE.items()}
        profile = replace(self, **configured | own)
        for name in ("cores", "memory"):
            if getattr(profile, name) is None:
                raise InputError(
                    f"SLURM jobs need `{name}`. Set it in a site profile (see `dawf new "
                    "site-profile`), or in your dask-jobqueue configuration."
                )
        nodes = -(-workers // (profile.cores or 1)) if workers else profile.nodes
        return replace(profile, nodes=nodes, python=profile.python or sys.executable)

    @property
    def workers(self) -> int:
        return self.nodes * (self.cores or 1)

    @property
    def seconds(self) -> int:
        """Of wall time. Without days, SLURM reads "5" as minutes, and "5:30" as minutes:seconds."""
        days, _, clock = (self.walltime or "0").rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        return 86400 * int(days or 0) + sum(
            part * unit for part, unit in zip(parts, units, strict=False)
        )


def jobqueue_setting(key: str) -> Any:
    try:
        import dask
        import dask_jobqueue  # noqa: F401  (registers its defaults)
    except ImportError:
        raise InputError(
            "SLURM needs dask-jobqueue: install dawf with its `slurm` extra."
        ) from None
    return dask.config.get(f"jobqueue.slurm.{key}", None)


def require_command(name: str) -> None:
    if not shutil.which(name):
        raise InputError(
            f"There is no `{name}` on the PATH. Run this on the cluster, and load its SLURM module."
        )


def sbatch(script: str, folder: Path, log: str, *options: str) -> str:
    """Submit a script, which is never written to a file, and return the job's number.

    `log` is SLURM's pattern for the name of the job's output, in `folder`.
    """
    require_command("sbatch")
    command = ["sbatch", "--parsable", f"--output={str(folder).replace('%', '%%')}/{log}", *options]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode or not (number := re.match(r"\d+", done.stdout)):
        raise InputError(
            f"SLURM rejected the job: {' '.join(done.stderr.split()) or done.stdout}. "
            "Check the profile's queue, account, cores, memory and walltime against `sinfo`."
        )
    return number[0]
