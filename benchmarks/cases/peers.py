"""Beside the peers, on the same work, with results in memory."""

import gc
import timeit
from functools import partial

import numpy as np
from peers import run_peer
from timing import Case, Timing, best_seconds, seconds

import dawf
from dawf.backends.serial import Serial
from dawf.core.threads import one_thread
from dawf.methods.kalman import by_columns
from dawf.methods.kalman.cycle import Cycle
from dawf.models import Lorenz96

HALF_WIDTH, VARIANCE = 7.28, 0.1
STEPS = (1000, 20_000, 200_000)


def leading_values(size: int, data: np.ndarray) -> dawf.InverseProblem:
    return dawf.InverseProblem(
        prior=dawf.Gaussian(mean=np.zeros(size), sd=1),
        forward=lambda u: u[: data.size],
        data=data,
        noise=dawf.Gaussian(sd=1),
    )


def pcn(sampler: str, steps: int) -> Timing:
    """One chain at one step size, with every draw kept; the best of three runs on each side. dawf's
    time includes its moments and its diagnostics, which CUQIpy's lacks. CUQIpy is timed over at
    most 5,000 steps, and scaled."""
    problem, job = leading_values(1000, np.ones(10)), {"size": 1000, "data": [1] * 10, "step": 0.3}
    method = dawf.PCN(chains=1, draws=steps, thin=1, warmup=0, step=0.3, reference="prior")
    peer = run_peer("cuqipy", ["cuqipy==1.5.1"], "cuqipy_pcn.py", job | {"steps": min(steps, 5000)})
    run = partial(dawf.run, problem, method, quiet=True)
    return Timing(min(timeit.repeat(run, gc.collect, number=1, repeat=3)), steps * peer[sampler])


def lorenz96_twin(size: int, cycles: int) -> dawf.FilteringProblem:
    start = Lorenz96()(8 + np.random.default_rng(0).standard_normal(size), 0, 10)
    return dawf.twin(
        initial=dawf.Gaussian(mean=start, cov=VARIANCE),
        advance=Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, cycles + 1),
    )


def local_etkf(size: int) -> dawf.ETKF:
    localization = dawf.Localization(half_width=HALF_WIDTH, period=size)
    return dawf.ETKF(members=40, inflation=1.04, localization=localization)


def lorenz96(size: int, cycles: int, method: dawf.ETKF) -> Timing:
    """dawf's time includes all its statistics, and DAPPER's only the errors."""
    problem = lorenz96_twin(size, cycles)
    job = {"data": problem.data, "truth": problem.truth, "mean": problem.initial.mean}
    job = {key: array.tolist() for key, array in job.items()}
    job |= {key: getattr(method, key) for key in ("members", "inflation", "rotate")}
    job |= {"variance": VARIANCE, "half_width": method.localization and HALF_WIDTH, "repeats": 2}
    peer = run_peer("dapper", ["dapper==1.7.1"], "dapper_lorenz96.py", job)
    run = partial(dawf.run, problem, method, quiet=True)
    error = float(run()["scores"]["rmse"][cycles // 2 :].mean())
    assert error < 1.5 * peer["rmse"], "the two sides must track the truth alike"
    return Timing(best_seconds(run), peer["seconds"])


def etkf(cycles: int) -> Timing:
    return lorenz96(40, cycles, dawf.ETKF(members=24, inflation=1.02, rotate=True))


def letkf(size: int) -> Timing:
    return lorenz96(size, 20, local_etkf(size))


@one_thread()
def esmda(size: int) -> Timing:
    """From given predictions to new members, with the peer at its best size of batch."""
    plan = dawf.ESMDA(members=100).plan(leading_values(size, np.zeros(2000)), 0)
    state, ours = plan.start(Serial()), []
    for step in range(4):
        plan.forecast(state, step, (0, 0), plan.seen)
        cycle = Cycle(step, plan.seen, None, summarise=False)
        ours.append(seconds(partial(by_columns.assimilate, plan.ensemble, cycle)))
    job = {"size": size, "members": 100, "data": 2000, "batches": [size, size // 10, 4000]}
    peer = run_peer("ies", ["iterative_ensemble_smoother==1.2.0"], "ies_update.py", job)
    return Timing(min(ours), min(peer.values()))


CASES = [
    Case("pCN, 1,000 unknowns", partial(pcn, "current"), STEPS, "steps", "CUQIpy 1.5.1"),
    Case("The same pCN", partial(pcn, "legacy"), STEPS, "steps", "its legacy sampler"),
    Case("Lorenz-96 ETKF", etkf, (100, 1000, 10_000), "cycles", "DAPPER 1.7.1"),
    Case("Lorenz-96 LETKF", letkf, (41, 1000, 3030), "variables", "DAPPER 1.7.1"),
    Case(
        "ES-MDA update, 100 members, 2,000 data",
        esmda,
        (10_000, 100_000, 1_000_000),
        "unknowns",
        "iterative_ensemble_smoother 1.2.0",
    ),
]
