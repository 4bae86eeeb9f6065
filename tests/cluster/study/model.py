"""Small problems of every kind, whose solves can be slowed and disturbed from outside."""

import os
import subprocess

import numpy as np
import scipy.sparse

import dawf
from dawf.models import Lorenz96


def outside_solver():
    """If $SOLVER_MARKS names a folder, run a program, and take its death for a failure."""
    if not (marks := os.environ.get("SOLVER_MARKS")):
        return True
    script = 'touch "$0/$PPID"; exec sleep "${SOLVER_SECONDS:-0.02}"'
    return subprocess.run(["sh", "-c", script, marks]).returncode == 0


def inverse():
    def forward(u):
        return np.sin(u) if outside_solver() and u[0] < 1.5 else np.full(3, np.nan)

    unit = dawf.Gaussian(sd=np.ones(3))
    return dawf.InverseProblem(prior=unit, forward=forward, data=[0.1, 0.5, -0.3], noise=unit)


def filtering(*, size: int, cycles: int = 3, batch: int = 10):
    model = Lorenz96()

    def advance(states, start, stop, rng):
        moved = model(states, start, stop) + 0.05 * rng.standard_normal(states.shape)
        return moved if outside_solver() else moved * np.nan

    return dawf.FilteringProblem(
        initial=dawf.Gaussian(mean=np.full(size, 2.0), sd=1),
        advance=dawf.batched(advance, size=batch),
        observe=scipy.sparse.eye_array(size, format="csr")[:: size // 10],
        data=2 + np.sin(np.arange(10 * cycles)).reshape(cycles, 10),
        noise=dawf.Gaussian(sd=3),
        times=0.01 * np.arange(1, cycles + 1),
    )
