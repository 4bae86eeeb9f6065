"""Ten times the work, with a store and a model that costs next to nothing."""

from functools import partial

import numpy as np
from cases.methods import both_ways, filtering, inverse, sweep
from timing import Case, Timing, seconds

import dawf

FREE = {"problem.seconds": 0}


def draws(count: int) -> dict:
    fields = {"draws": count // 4, "thin": 1, "warmup": 100, "reference": "prior"}
    return inverse("PCN", {"size": 501}, **fields) | FREE


def cycles(count: int) -> dict:
    return filtering("ETKF", {"cycles": count, "size": 201, "spacing": 20}, members=10) | FREE


def kalman(count: int) -> Timing:
    rng = np.random.default_rng(0)
    matrix, data = (
        np.linalg.qr(rng.standard_normal((53, 53)))[0] * 0.9,
        rng.normal(size=(count, 53)),
    )

    def run(rows: int, store: str) -> None:
        noise = dawf.Gaussian(sd=1)
        problem = dawf.FilteringProblem(
            initial=dawf.Gaussian(sd=np.ones(53)),
            advance=matrix,
            model_noise=noise,
            data=data[:rows],
            noise=noise,
        )
        dawf.run(problem, dawf.Kalman(), store=store, quiet=True)

    def textbook() -> None:
        mean, cov, one = np.zeros(53), np.eye(53), np.eye(53)
        for row in data:
            mean, cov = matrix @ mean, matrix @ cov @ matrix.T + one
            gain = np.linalg.solve(cov + one, cov).T
            mean, cov = mean + gain @ (row - mean), cov - gain @ cov

    run(3, "first.zarr")
    return Timing(seconds(lambda: run(count, "run.zarr")), seconds(textbook))


CASES = [
    Case(
        "draws of 501 values",
        partial(both_ways, draws),
        (2000, 20_000, 200_000),
        "draws",
        "the bare solves",
    ),
    Case(
        "cycles of 201 values",
        partial(both_ways, cycles),
        (500, 5000, 50_000),
        "cycles",
        "the bare solves",
    ),
    Case(
        "points",
        partial(both_ways, lambda n: sweep(n) | FREE),
        (300, 3000, 30_000),
        "points",
        "the bare solves",
    ),
    Case("Kalman, 53 values", kalman, (300, 3000, 30_000), "cycles", "the textbook loop"),
]
