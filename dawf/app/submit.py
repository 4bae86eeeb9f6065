"""One batch job that holds a whole run."""

import math
import re
import shlex
from pathlib import Path

from dask.utils import parse_bytes

from dawf.app import shipped
from dawf.app.pipeline import Pipeline
from dawf.backends.slurm_profile import Slurm
from dawf.core.errors import InputError, unknown_name
from dawf.store.claim import is_claimed
from dawf.store.location import check_location

BACKENDS = ("mpi", "dask")


def job_script(
    pipeline: str, out: Path, overrides: list[str], backend: str, profile: Slurm, overwrite: bool
) -> str:
    """The settings are checked here. The problem is built only in the job."""
    if backend not in BACKENDS:
        raise InputError(unknown_name("backend for a batch job:", backend, BACKENDS))
    Pipeline.load(pipeline, overrides)
    journal, python = check_location(out), profile.python or ""
    if is_claimed(journal.folder):
        raise InputError(f"Another run is writing to {journal.store}. Wait for it, or stop it.")

    found = shipped.find(pipeline)
    named = pipeline if shipped.named(pipeline) == found else str(found)
    run = [python, "-m", "dawf", "run", named, f"--out={journal.store}"]
    run += [f"--set={each}" for each in overrides]
    if backend == "mpi":
        run = [*profile.launcher, *run, "--backend=mpi"]
    else:
        run += [
            "--backend=srun",
            *([f"--interface={profile.interface}"] if profile.interface else []),
        ]
    margin = min(profile.margin, max(1, profile.seconds // 4))
    directives = {
        "job-name": "dawf-" + re.sub(r"[^\w.-]", "_", journal.store.stem, flags=re.ASCII)[:40],
        "partition": profile.queue,
        "account": profile.account,
        "nodes": profile.nodes,
        "ntasks": profile.workers,
        "ntasks-per-node": profile.cores,
        "mem": f"{math.ceil(parse_bytes(profile.memory or '0') / 2**20)}M",
        "time": profile.walltime,
        "signal": f"B:USR1@{margin}",
        "output": "dawf-%j.log",
        "open-mode": "append",
    }
    options = [f"--{name}={value}" for name, value in directives.items() if value is not None]
    supervise = [
        python,
        "-m",
        "dawf.app.batch_job",
        str(journal.store),
        journal.mark() if overwrite else "resume",
    ]
    return (
        (shipped.data_folder("cluster") / "job.sh")
        .read_text()
        .format(
            directives="\n".join(
                f"#SBATCH {each}" for each in (*options, *(profile.directives or ()))
            ),
            setup="\n".join(profile.setup or ()),
            folder=shlex.quote(str(Path.cwd())),
            supervise=shlex.join(supervise),
            run=shlex.join(run),
        )
    )
