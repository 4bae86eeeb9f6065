"""Time and the driver's peak memory for very many members and for a very large state, on Dask."""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import scipy.sparse

import dawf
from dawf.models import Lorenz96

CASES = {"many": (10**6, 40, 1), "large": (100, 10**6, 500)}
CYCLES = 3


def measure(members: int, size: int, spacing: int) -> None:
    problem = dawf.twin(
        initial=dawf.Gaussian(mean=np.full(size, 2.0), sd=1),
        advance=Lorenz96(),
        observe=scipy.sparse.eye_array(size, format="csr")[::spacing],
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, CYCLES + 1),
    )
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        dawf.run(
            problem,
            dawf.ETKF(members=members),
            store=f"{folder}/run.zarr",
            backend="dask",
            quiet=True,
        )
        seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(
        f"{members:,} members of {size:,}: {CYCLES} cycles in {seconds:.0f} s, driver {peak:.0f} MB"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(*CASES[sys.argv[1]])
    else:
        for case in CASES:  # each in a process of its own, for its own peak
            subprocess.run([sys.executable, __file__, case], check=True)
