"""The cost of one pCN step with 1,000 unknowns and a trivial model, beside CUQIpy's.

Both run one chain of a plain function at the same step size, and keep every draw in memory.
dawf's time is that of the whole of `dawf.run`, with its moments and closing diagnostics, which
CUQIpy's lacks. The cost of a further step is the slope between two lengths of run.
"""

import time
import warnings

import numpy as np
from peers import pin_to_one_core, run_peer

import dawf

SIZE, DATA, STEP = 1000, np.ones(10), 0.3


def seconds_per_step(steps: int, thin: int = 1) -> float:
    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(mean=np.zeros(SIZE), sd=1),
        forward=lambda u: u[: DATA.size],
        data=DATA,
        noise=dawf.Gaussian(sd=1),
    )
    method = dawf.PCN(
        chains=1, draws=steps // thin, thin=thin, warmup=0, step=STEP, reference="prior"
    )
    began = time.perf_counter()
    dawf.run(problem, method, quiet=True)
    return (time.perf_counter() - began) / steps


def main() -> None:
    pin_to_one_core()
    warnings.simplefilter("ignore", dawf.DawfWarning)
    job = {"size": SIZE, "data": DATA.tolist(), "step": STEP, "steps": 5000}
    peer = run_peer("cuqipy", ["cuqipy==1.5.1"], "cuqipy_pcn.py", job)
    for name, seconds in peer.items():
        print(f"CUQIpy, {name} sampler: {1e6 * seconds:.0f} µs")
    seconds_per_step(100)  # compilation

    def report(label: str, ours: float) -> None:
        ratios = ", ".join(f"{seconds / ours:.1f}× {name}" for name, seconds in peer.items())
        print(f"dawf, {label}: {1e6 * ours:.1f} µs ({ratios})")

    for thin in (1, 10):
        short, long = 40_000 * thin, 200_000 * thin
        first, second = (min(seconds_per_step(n, thin) for _ in range(3)) for n in (short, long))
        report(f"thin {thin}, whole run of {short:,} steps", first)
        report(f"thin {thin}, whole run of {long:,} steps", second)
        report(f"thin {thin}, each further step", (second * long - first * short) / (long - short))


if __name__ == "__main__":
    main()
