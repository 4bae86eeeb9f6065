"""Seconds to a bulk ESS of 1,000 in the worst of 120 coefficients of W(0.05), beside NUTS.

    python benchmarks/time_to_ess.py [CASE ...] [--peer-draws N]

Both sides have one core, one chain and the same data, and leave out only compilation. dawf's time
is that of building the problem and of the whole of `dawf.run`. Each side's sampling time is scaled
to an ESS of exactly 1,000.
"""

import argparse
import time
import warnings

import numpy as np
from peers import pin_to_one_core, run_peer

import dawf
from dawf.app.pipeline import Pipeline
from dawf.models import FourierBasis
from dawf.stats.convergence import diagnose

CASES = {
    "default": {},
    **{f"seed{seed}": {"data_seed": seed} for seed in (1, 2, 3)},
    "quarter-noise": {"noise": 0.4},
    "kmax31": {"kmax": 31, "grid": 64, "noise": 3.2},  # the same noise on each mode
}
PEER = ["exponax==0.2.0", "blackjax==1.7.1", "jax==0.10.2", "jaxlib==0.10.2"]
TARGET, TIME, DRAWS = 1000, 4, 3000


def problem_for(changes: dict) -> dawf.InverseProblem:
    return Pipeline.load(
        "white-noise-forcing", [f"problem.{k}={v}" for k, v in changes.items()]
    ).problem()


def chosen_modes(basis: FourierBasis) -> np.ndarray:
    """The 60 lowest, and 60 spread over the rest."""
    order = np.argsort(basis.eigenvalues, kind="stable")
    return np.concatenate([order[:60], order[np.linspace(60, basis.size - 1, 60).astype(int)]])


def scaled(draws: np.ndarray, fixed: float, sampling: float) -> tuple[float, str]:
    found = diagnose(draws[None])
    bulk, tail = found["ess_bulk"].min(), found["ess_tail"].min()
    seconds = fixed + sampling * TARGET / bulk
    return (
        seconds,
        f"{seconds:.1f} s ({fixed:.1f} s to set up; tail ESS then {tail * TARGET / bulk:.0f})",
    )


def ours(changes: dict, modes: np.ndarray) -> tuple[float, str]:
    def timed(draws: int, thin: int) -> tuple[float, np.ndarray]:
        began = time.perf_counter()
        method = dawf.PCN(chains=1, draws=draws, thin=thin, reference="laplace")
        result = dawf.run(problem_for(changes), method, quiet=True)
        return time.perf_counter() - began, result["posterior"]["W"].values[0, :, TIME][:, modes]

    fixed, _ = timed(100, 1)  # all but the sampling, and a little of that
    whole, draws = timed(DRAWS // 2, 4)
    return scaled(draws, fixed, whole - fixed)


def theirs(changes: dict, basis: FourierBasis, modes: np.ndarray, draws: int) -> tuple[float, str]:
    problem = problem_for(changes)
    constants, grid = problem.constants["constant_data"], changes.get("grid", 32)
    points = np.stack([np.zeros(problem.prior.size), np.sin(np.arange(problem.prior.size))])
    job = {"kmax": basis.kmax, "length": 2.0, "viscosity": 0.1, "dt": 0.01, "steps": 10, "seed": 0}
    job |= {"noise_sd": changes.get("noise", 1.6) / grid, "draws": draws, "time_index": TIME}
    arrays = basis.coords | {"rates": constants["rate"], "initial": constants["initial_velocity"]}
    arrays |= {"data": basis.project(problem.data), "observed": np.ones(basis.size)}
    arrays |= {"test_point": points[1], "indices": modes}
    job |= {name: np.asarray(each).tolist() for name, each in arrays.items()}
    answer = run_peer("blackjax", PEER, "blackjax_nuts.py", job)
    velocity = problem.evaluate(points).derived["velocity"][1]
    misfit = (((velocity - arrays["data"]) / job["noise_sd"]) ** 2).sum() / 2
    assert np.isclose(answer["misfit"], misfit, rtol=1e-8), "the two sides must solve one problem"
    return scaled(np.array(answer["draws"]), answer["warmup_seconds"], answer["sampling_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--peer-draws", type=int, default=500, help="0 leaves the peer out")
    options = parser.parse_args()
    pin_to_one_core()
    warnings.simplefilter("ignore", dawf.DawfWarning)
    dawf.run(problem_for({}), dawf.PCN(chains=1, draws=10, reference="laplace"), quiet=True)
    for name in options.cases:
        basis = FourierBasis(kmax=CASES[name].get("kmax", 15), length=2)
        seconds, report = ours(CASES[name], modes := chosen_modes(basis))
        print(f"{name}: dawf {report}", flush=True)
        if options.peer_draws:
            peer, report = theirs(CASES[name], basis, modes, options.peer_draws)
            print(f"{name}: BlackJAX {report}: {peer / seconds:.1f}×", flush=True)


if __name__ == "__main__":
    main()
