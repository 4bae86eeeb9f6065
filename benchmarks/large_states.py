"""A large state in one process: the peak memory of ES-MDA, and the growth of the LETKF's cost."""

import resource
import tempfile
import warnings
from functools import partial

import numpy as np
import psutil
from peers import pin_to_one_core
from timing import best_seconds

import dawf
from dawf.models import Lorenz96

UNKNOWNS, MEMBERS, DATA = 10**6, 100, 2000
VARIABLES, CYCLES = (1000, 10_000, 100_000), 20


def esmda(size: int, stored: bool) -> None:
    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(mean=np.zeros(size), sd=1),
        forward=lambda u: u[:DATA],
        data=np.zeros(DATA),
        noise=dawf.Gaussian(sd=1),
    )
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/run.zarr" if stored else None
        dawf.run(problem, dawf.ESMDA(members=MEMBERS), store=store, quiet=True)


def esmda_peaks() -> None:
    """Of whole runs, above what the process held before. The lower peak must come first."""
    esmda(10 * DATA, stored=True)  # imports and compilation
    before = psutil.Process().memory_info().rss
    for name, stored in (("with a store", True), ("in memory", False)):
        esmda(UNKNOWNS, stored)
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print(f"ES-MDA {name}: a peak of {peak / (8 * UNKNOWNS * MEMBERS):.2f} times the ensemble")


def letkf_seconds(size: int) -> float:
    start = Lorenz96()(8 + np.random.default_rng(0).standard_normal(size), 0, 10)
    problem = dawf.twin(
        initial=dawf.Gaussian(mean=start, cov=0.1),
        advance=Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, CYCLES + 1),
    )
    localization = dawf.Localization(half_width=7.28, period=size)
    method = dawf.ETKF(members=40, inflation=1.04, localization=localization)
    return best_seconds(partial(dawf.run, problem, method, quiet=True))


if __name__ == "__main__":
    pin_to_one_core()
    warnings.simplefilter("ignore", dawf.DawfWarning)
    esmda_peaks()
    for size in VARIABLES:
        each = letkf_seconds(size) / (CYCLES * size)
        print(f"LETKF, {size:,} variables: {1e6 * each:.1f} µs a variable a cycle")
