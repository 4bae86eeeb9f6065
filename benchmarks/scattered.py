"""What a likelihood of scattered velocities costs in forward solves: python benchmarks/scattered.py

Both are timed for one member on one core. The likelihood includes its solve.
"""

import sys
import time

import numpy as np
from navier_stokes import random_flow
from peers import pin_to_one_core
from timing import best_seconds

from dawf.models import NavierStokes, ScatteredLikelihood, ScatteredVelocity

TARGET = 5


def main() -> None:
    pin_to_one_core()
    flow, rng = NavierStokes(kmax=15, length=2, viscosity=0.1, dt=0.01), np.random.default_rng(0)
    initial, worst = random_flow(flow.basis), 0.0
    print("observations  reduction, s  solve, µs  likelihood, µs  ratio")
    for count in (10**3, 10**5, 10**6):
        began = time.perf_counter()
        observe = ScatteredVelocity(
            basis=flow.basis,
            times=0.1 * rng.random(count),
            points=2 * rng.random((count, 2)),
            dt=0.01,
        )
        likelihood = ScatteredLikelihood(observe=observe, data=rng.normal(size=(count, 2)), sd=1)
        reduction = time.perf_counter() - began
        solve = best_seconds(lambda: flow.evolve(initial, [0.1]))
        whole = best_seconds(lambda f=likelihood: f(flow.evolve(initial, f.nodes)))
        print(
            f"{count:12,} {reduction:13.2f} {1e6 * solve:10.0f} {1e6 * whole:15.0f}",
            f"{whole / solve:6.2f}",
        )
        worst = max(worst, whole / solve)
    if worst > TARGET:
        sys.exit(f"A likelihood costs more than {TARGET} solves.")


if __name__ == "__main__":
    main()
