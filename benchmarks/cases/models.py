"""Models, for one member and for many. They have no command of their own."""

import subprocess
from functools import partial

import numpy as np
import scipy.fft
import scipy.linalg
from timing import Case, Timing, best_seconds

import dawf
from dawf import models

STEPS = 10


def flow(kmax: int, members: int) -> Timing:
    """The floor is two transforms an evaluation, on the least fast grid that does not alias."""
    model = models.NavierStokes(kmax=kmax, length=2, viscosity=0.1, dt=1e-3)
    start = (
        np.random.default_rng(0).normal(size=(members, model.basis.size)) / model.basis.eigenvalues
    )
    grid = np.ones((members, *[scipy.fft.next_fast_len(3 * kmax + 1)] * 2), complex)
    floor = best_seconds(lambda: scipy.fft.fft2(scipy.fft.ifft2(grid)))
    return Timing(best_seconds(lambda: model.evolve(start, [STEPS * 1e-3])), 2 * STEPS * floor)


def walls(modes: int) -> Timing:
    """The floor goes to the stream function and back, by one dense matrix, in each evaluation."""
    model = models.WalledNavierStokes(modes=modes, length=2, viscosity=0.1, dt=1e-3)
    start, matrix = 1 / model.basis.eigenvalues, np.ones((modes, 4 * model.basis.half**2))
    floor = best_seconds(lambda: matrix @ (start @ matrix))
    return Timing(best_seconds(lambda: model.evolve(start, [STEPS * 1e-3])), 2 * STEPS * floor)


def lorenz96(members: int) -> Timing:
    states = np.random.default_rng(0).normal(size=(members, 41))

    def rate(x):
        return (np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + 8

    def step():
        b = rate(states + 0.025 * (a := rate(states)))
        d = rate(states + 0.05 * (c := rate(states + 0.025 * b)))
        return states + 0.05 / 6 * (a + 2 * (b + c) + d)

    return Timing(best_seconds(partial(models.Lorenz96(), states, 0, 0.05)), best_seconds(step))


def poisson(members: int) -> Timing:
    theta, band = np.random.default_rng(0).lognormal(size=(members, 64)), np.full((33, 961), -0.01)
    band[0] = 4
    solve = partial(scipy.linalg.solveh_banded, band, np.ones(961), lower=True, check_finite=False)
    return Timing(best_seconds(partial(models.Poisson(), theta)), members * best_seconds(solve))


def program(values: int) -> Timing:
    model = dawf.Executable(command=["cat", "u.txt"], arrays={"u.txt": "u"})
    prior = dawf.Gaussian(sd=np.ones(values))
    problem = dawf.InverseProblem(prior=prior, forward=model, data=prior.draw(), noise=prior)
    white = np.random.default_rng(0).normal(size=(1, values))

    def by_hand():
        np.savetxt("u.txt", white[0])
        return np.array(subprocess.check_output(["cat", "u.txt"]).split(), float)

    return Timing(best_seconds(lambda: problem.evaluate(white)), best_seconds(by_hand))


CASES = [
    Case(
        "Navier–Stokes, one member",
        partial(flow, members=1),
        (6, 17, 55),
        "kmax",
        "SciPy's FFTs alone",
    ),
    Case(
        "Navier–Stokes, 37 members",
        partial(flow, members=37),
        (6, 17, 55),
        "kmax",
        "SciPy's FFTs alone",
    ),
    Case("With walls", walls, (23, 203, 2030), "modes", "the matrix product"),
    Case("Lorenz-96 step", lorenz96, (1, 99, 990), "members", "NumPy"),
    Case("Poisson", poisson, (1, 7, 70), "members", "a banded Cholesky solve"),
    Case("Executable", program, (3, 1000, 10_000), "values", "savetxt and subprocess"),
]
