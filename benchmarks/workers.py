"""Speed-up from more workers on one machine, through the command line, streamed to a store.

    python benchmarks/workers.py [CASE ...] [--backends dask mpi]

Workers double for as long as the machine has cores and the case has work for them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from dask.system import CPU_COUNT

from dawf.store.status import status


class Job(NamedTuple):
    pipeline: str
    length: str
    """The setting that says how long it runs."""
    settings: dict[str, int]
    most_workers: int


JOBS = {
    "main": Job("white-noise-forcing", "method.draws", {"method.draws": 1000}, 4),
    "longer": Job("white-noise-forcing", "method.draws", {"method.draws": 5000}, 4),
    "chains": Job(
        "white-noise-forcing", "method.draws", {"method.draws": 500, "method.chains": 16}, 16
    ),
    "filter": Job("navier-stokes-filter", "problem.cycles", {"problem.cycles": 24}, 16),
}


def timed(job: Job, backend: str, workers: int, settings: dict[str, int]) -> tuple[float, float]:
    """Seconds for the whole command, and from its first step to its last."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "run.zarr")
        command = [sys.executable, "-m", "dawf", "run", job.pipeline, f"--out={store}"]
        command += [f"--backend={backend}", *(f"--set={k}={v}" for k, v in settings.items())]
        if backend == "mpi":
            command = ["mpiexec", "-n", str(workers), *command]
        else:
            command.append(f"--workers={workers}")
        began = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return time.perf_counter() - began, status(store)["seconds"]


def measure(name: str, backend: str) -> None:
    job, times = JOBS[name], []
    for doublings in range(min(CPU_COUNT, job.most_workers).bit_length()):
        times.append(timed(job, backend, 2**doublings, job.settings))
        (whole, steps), (whole_on_one, steps_on_one) = times[-1], times[0]
        print(
            f"{name} on {backend}, {2**doublings} workers: command {whole:.1f} s "
            f"({whole_on_one / whole:.2f}×), steps {steps:.1f} s ({steps_on_one / steps:.2f}×)",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--backends", nargs="+", choices=["dask", "mpi"], default=["dask", "mpi"])
    options = parser.parse_args()
    for job in {JOBS[name].pipeline: JOBS[name] for name in options.cases}.values():
        timed(job, "dask", 1, {job.length: 10})  # compilation
    for name in options.cases:
        for backend in options.backends:
            measure(name, backend)


if __name__ == "__main__":
    main()
