"""A large state in one process: the peak memory of ES-MDA, and the growth of the LETKF's cost."""

import resource
import tempfile
import warnings
from functools import partial

import numpy as np
import psutil
from cases.peers import leading_values, local_etkf, lorenz96_twin
from peers import pin_to_one_core
from timing import best_seconds

import dawf

UNKNOWNS, MEMBERS, DATA = 10**6, 100, 2000
VARIABLES, CYCLES = (1000, 10_000, 100_000), 20


def esmda(size: int, stored: bool) -> None:
    problem = leading_values(size, np.zeros(DATA))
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


if __name__ == "__main__":
    pin_to_one_core()
    warnings.simplefilter("ignore", dawf.DawfWarning)
    esmda_peaks()
    for size in VARIABLES:
        run = partial(dawf.run, lorenz96_twin(size, CYCLES), local_etkf(size), quiet=True)
        each = best_seconds(run) / (CYCLES * size)
        print(f"LETKF, {size:,} variables: {1e6 * each:.1f} µs a variable a cycle")
