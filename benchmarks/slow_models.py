"""Efficiency on 32 workers with a model that sleeps for 1 s, and what a round costs per worker.

    python benchmarks/slow_models.py                     # on a local Dask cluster, already started
    mpiexec -n 32 python benchmarks/slow_models.py mpi

Efficiency is the time that the solves need on 32 workers, over that of the whole of `dawf.run`.
"""

import sys
import tempfile
import time
import warnings
from typing import Any

import numpy as np

import dawf
from dawf.backends.local_cluster import local_client

WORKERS, STEPS = 32, 150


def cases(seconds: float, solves: int, steps: int) -> dict[str, tuple[Any, Any]]:
    def sleep(u: np.ndarray, *times: float) -> np.ndarray:
        time.sleep(seconds)
        return u

    unit = dawf.Gaussian(sd=np.ones(40))
    filtering = dawf.FilteringProblem(
        initial=unit, advance=sleep, data=np.zeros((steps, 40)), noise=unit
    )
    inverse = dawf.InverseProblem(prior=unit, forward=sleep, data=np.zeros(40), noise=unit)
    tempered = dawf.PCN(chains=4, temperatures=solves // 4, warmup=0, draws=steps - 1, thin=1)
    return {"filter": (filtering, dawf.ETKF(members=solves)), "tempered run": (inverse, tempered)}


def timed(case: tuple[Any, Any], backend: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        dawf.run(*case, backend=backend, store=f"{folder}/run.zarr", quiet=True)
        return time.perf_counter() - began


def measure(backend: Any, speak: bool) -> None:
    for name, case in cases(0.05, WORKERS, 10).items():
        timed(case, backend)  # imports and compilation
        short, long = (timed(cases(1, WORKERS, steps)[name], backend) for steps in (10, STEPS))
        extra = (long - short) / (STEPS - 10) - 1
        if speak:
            print(
                f"{name}: {STEPS / long:.1%} over {STEPS} steps. A round adds "
                f"{1e3 * extra:.0f} ms, or {1e3 * extra / WORKERS:.2f} ms a worker.",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", dawf.DawfWarning)
    if sys.argv[1:] == ["mpi"]:
        from mpi4py import MPI

        measure("mpi", MPI.COMM_WORLD.rank == 0)
    else:
        with local_client(WORKERS) as client:
            measure(client, True)
