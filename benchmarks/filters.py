"""The Lorenz-96 ETKF and LETKF beside DAPPER's, on the same data, and the LETKF's cost by size.

dawf's time is that of the whole of `dawf.run`, with all its statistics.
"""

import time

import numpy as np
from peers import pin_to_one_core, run_peer

import dawf
from dawf.models import Lorenz96

HALF_WIDTH, VARIANCE = 7.28, 0.1


def experiment(size: int, cycles: int) -> dawf.FilteringProblem:
    start = Lorenz96()(8 + np.random.default_rng(0).standard_normal(size), 0, 10)
    return dawf.twin(
        initial=dawf.Gaussian(mean=start, cov=VARIANCE),
        advance=Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, cycles + 1),
    )


def letkf(size: int) -> dawf.ETKF:
    localization = dawf.Localization(half_width=HALF_WIDTH, period=size)
    return dawf.ETKF(members=40, inflation=1.04, localization=localization)


def timed(problem: dawf.FilteringProblem, method: dawf.ETKF, repeats: int) -> tuple[float, float]:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = dawf.run(problem, method, quiet=True)
        seconds.append(time.perf_counter() - began)
    return min(seconds), float(result["scores"]["rmse"][len(problem.times) // 2 :].mean())


def compare(name: str, problem: dawf.FilteringProblem, method: dawf.ETKF, repeats: int) -> None:
    job = {"data": problem.data, "truth": problem.truth, "mean": problem.initial.mean}
    job = {key: array.tolist() for key, array in job.items()}
    job |= {key: getattr(method, key) for key in ("members", "inflation", "rotate")}
    job |= {
        "variance": VARIANCE,
        "half_width": method.localization and HALF_WIDTH,
        "repeats": repeats,
    }
    peer = run_peer("dapper", ["dapper==1.7.1"], "dapper_lorenz96.py", job)
    seconds, rmse = timed(problem, method, repeats + 1)  # the first also compiles
    print(
        f"{name}: dawf {seconds:.3f} s, DAPPER {peer['seconds']:.3f} s "
        f"({peer['seconds'] / seconds:.1f}×). RMSE {rmse:.3f} and {peer['rmse']:.3f}."
    )


def main() -> None:
    pin_to_one_core()
    etkf = dawf.ETKF(members=24, inflation=1.02, rotate=True)
    compare("ETKF, 40 variables, 1,000 cycles", experiment(40, 1000), etkf, 5)
    compare("LETKF, 1,000 variables, 20 cycles", experiment(1000, 20), letkf(1000), 2)
    for size in (1000, 10_000, 100_000):
        seconds, _ = timed(experiment(size, 20), letkf(size), 1)
        print(f"LETKF, {size:,} variables: {1e6 * seconds / (20 * size):.1f} µs a variable a cycle")


if __name__ == "__main__":
    main()
