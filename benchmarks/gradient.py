"""What a gradient costs in forward solves, on one core: python benchmarks/gradient.py

A gradient is `linearize` and one `adjoint`. A Hessian product is one `tangent` and one `adjoint` at
a base point that is already linearised, in a batch of 32 directions.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from navier_stokes import random_flow
from peers import pin_to_one_core
from timing import best_seconds

from dawf.core.arrays import Array
from dawf.models import NavierStokes, Poisson

TARGET = 3.5
DIRECTIONS = 32
ROUNDS = 3
# (kmax, steps, members). The fields of the last two do not fit in the default memory.
FLOWS = ((15, 10, 1), (15, 10, 4), (31, 10, 1), (31, 10, 4), (15, 4000, 1), (31, 1000, 1))


def report(
    name: str, solve: Callable[[], Array], linearize: Callable[[], Any], hessian: float | None
) -> float:
    """Print one row of the table, and return the gradient's cost in solves."""
    cotangent = solve()
    calls = solve, lambda: linearize().adjoint(cotangent)
    # In turns, so that a busy spell of the machine does not fall on one side alone.
    rounds = [[best_seconds(call) for call in calls] for _ in range(ROUNDS)]
    forward, gradient = np.min(rounds, axis=0) / len(cotangent)
    product = "" if hessian is None else f"{1e6 * hessian / DIRECTIONS:16.0f}"
    times = f"{1e6 * forward:7.0f} {1e6 * gradient:9.0f} {gradient / forward:6.2f}"
    print(f"{name:20} {len(cotangent):7} {times} {product}")
    return gradient / forward


def time_flow(kmax: int, steps: int, members: int) -> float:
    flow = NavierStokes(kmax=kmax, length=2, viscosity=0.1, dt=0.1 / steps)
    initial, times = random_flow(flow.basis), np.linspace(0.01, 0.1, 10)

    def paths(count: int) -> Array:
        noise = np.random.default_rng(1).standard_normal((count, steps, flow.basis.size))
        return noise.cumsum(axis=1) * np.sqrt(flow.dt) * np.pi**2 / flow.basis.eigenvalues

    solve, linearize = (
        partial(call, initial, times, wiener=paths(members))
        for call in (flow.evolve, flow.linearize)
    )
    hessian = None
    if members == 1 and steps == 10:
        base, directions = linearize(), paths(DIRECTIONS)
        hessian = best_seconds(lambda: base.adjoint(base.tangent(wiener=directions)))
    return report(f"kmax={kmax}, {steps} steps", solve, linearize, hessian)


def time_poisson() -> float:
    model, theta = Poisson(), np.random.default_rng(0).lognormal(size=(DIRECTIONS, 64))
    base = model.linearize(theta[:1])
    hessian = best_seconds(lambda: base.adjoint(base.tangent(theta)))
    return report(
        "Poisson", partial(model, theta[:1]), partial(model.linearize, theta[:1]), hessian
    )


def main() -> None:
    pin_to_one_core()
    print("µs per member or direction")
    print("model                members   solve  gradient  ratio  Hessian product")
    ratios = [*(time_flow(*flow) for flow in FLOWS), time_poisson()]
    if max(ratios) > TARGET:
        sys.exit(f"A gradient costs more than {TARGET} solves.")


if __name__ == "__main__":
    main()
