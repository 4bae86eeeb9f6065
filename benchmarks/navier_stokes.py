"""The Navier–Stokes solver beside exponax, on one core: python benchmarks/navier_stokes.py

Both sides advance the same modes by the same second-order steps in float64, from spectrum to
spectrum, each at its best batch size and with compilation left out. Their answers must agree.
"""

import sys
from functools import partial
from statistics import geometric_mean

import numpy as np
from peers import pin_to_one_core, run_peer
from timing import REPEATS, SECONDS, best_seconds

from dawf.core.arrays import Array
from dawf.models import FourierBasis, GridVelocity, NavierStokes

EXPONAX = ("exponax==0.2.0", "jax==0.10.2", "jaxlib==0.10.2", "equinox==0.13.8")
GRIDS = (32, 48, 64, 96, 128, 192, 256)
ODD_GRIDS = (25, 35, 45, 75, 105, 135)  # left out of the mean, but not of the least
BATCHES = (1, 2, 4, 8, 16, 64)
FLOW = {"length": 2.0, "viscosity": 0.01, "dt": 1e-3}
STEPS = 20
TARGET_MEAN, TARGET_LEAST = 4, 2


def random_flow(basis: FourierBasis) -> Array:
    state = np.random.default_rng(0).standard_normal(basis.size) * basis.eigenvalues**-1.25
    return 1.5 * state / np.linalg.norm(state)


def compare(n: int) -> float:
    """Print one row of the table, and return how many times faster dawf is."""
    kmax = (n - 1) // 3  # The most that the peer's grid holds without aliasing.
    model = NavierStokes(kmax=kmax, **FLOW)
    initial, times = random_flow(model.basis), [STEPS * model.dt]
    batches = [members for members in BATCHES if members * n**2 <= 2**20]

    job = FLOW | {
        "kmax": kmax,
        "steps": STEPS,
        "vorticity": model.basis.vorticity(initial, n).tolist(),
    }
    timing = {"batches": batches, "repeats": REPEATS, "seconds": SECONDS}
    peer = run_peer("exponax", EXPONAX, "exponax_navier_stokes.py", job | timing)
    ours = [
        best_seconds(partial(model.evolve, np.tile(initial, (members, 1)), times)) / members
        for members in batches
    ]

    final = model.basis.vorticity(model.evolve(initial, times)[0, 0], n)
    difference = np.abs(final - peer["vorticity"]).max() / np.abs(final).max()
    if not difference < 1e-10:
        sys.exit(f"On grid {n} the two answers differ by {difference:.1e}.")

    def cell(seconds: list[float]) -> str:
        return f"{1e6 * min(seconds) / (2 * STEPS):8.1f} ({batches[np.argmin(seconds)]:2})"

    ratio = min(peer["seconds"]) / min(ours)
    print(f"{n:4} {kmax:4} {cell(peer['seconds'])} {cell(ours)} {ratio:6.2f} {difference:11.0e}")
    return ratio


def time_the_forcing_problem(members: int) -> None:
    model = NavierStokes(kmax=15, length=2, viscosity=0.1, dt=0.01)
    observe = GridVelocity(basis=model.basis, n=32)
    initial, times = random_flow(model.basis), model.dt * np.arange(1, 11)
    noise = np.random.default_rng(1).standard_normal((members, len(times), model.basis.size))
    wiener = np.cumsum(noise, axis=1) * np.sqrt(model.dt) * np.pi**2 / model.basis.eigenvalues
    evolve = partial(model.evolve, initial, times, wiener=wiener)
    alone, observed = best_seconds(evolve), best_seconds(lambda: observe(evolve()))
    print(f"{members:7} {1e6 * alone / members:7.0f} {1e6 * observed / members:22.0f}")


def main() -> None:
    pin_to_one_core()
    print("µs per member and evaluation of the nonlinear term (best batch size)")
    print("grid kmax       exponax          dawf  ratio  difference")
    ratios = [compare(n) for n in GRIDS]
    odd = [compare(n) for n in ODD_GRIDS]
    mean, least = geometric_mean(ratios), min(ratios + odd)
    print(f"geometric mean {mean:.2f} (target {TARGET_MEAN})")
    print(f"least {least:.2f} (target {TARGET_LEAST})")

    print("\nµs per member for the forcing problem: kmax=15, 10 steps, 32² points")
    print("members  evolve  evolve + GridVelocity")
    for members in (1, 3, 4, 8):
        time_the_forcing_problem(members)
    if mean < TARGET_MEAN or least < TARGET_LEAST:
        sys.exit("The solver misses its speed target.")


if __name__ == "__main__":
    main()
