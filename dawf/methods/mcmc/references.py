"""Choosing a sampler's reference, and fitting one."""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.protocols import Backend, State
from dawf.core.spread import Spread
from dawf.methods.variational import ensemble_fit
from dawf.methods.variational.laplace import laplace
from dawf.methods.variational.low_rank import LowRank
from dawf.methods.variational.optimum import STARTS, Optimum, descend, first_guess, has_rival
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import Probe

MAX_LEARNT = 500
FITTED = ("laplace", "ensemble")

RESTARTS = 5
GAIN = 1e-2  # in the log density, over three iterations
MISSED = 0.5  # in squared eigenvalues; more, and independent proposals are often rejected
MAX_RANK = 1200


def choose_reference(wanted: str, problem: InverseProblem, small: int, from_reference: bool) -> str:
    """`small` is the most unknowns for which learning a reference pays."""
    size, chosen = problem.prior.size, wanted
    if wanted == "auto":
        suitable = {
            "supplied": problem.reference,
            "learnt": size <= small and not from_reference,
            "laplace": problem.derivatives,
            "ensemble": ensemble_fit.suits(problem),
            "prior": True,
        }
        chosen = next(name for name, suits in suitable.items() if suits)
    if chosen == "supplied" and not problem.reference:
        raise InputError("`reference` is 'supplied', but the problem has no `reference`.")
    if chosen == "laplace":
        problem.require_derivatives("The Laplace reference")
    if chosen == "ensemble" and not ensemble_fit.suits(problem):
        raise InputError(
            "The ensemble reference needs a deterministic `forward`, noise of a known level, at "
            f"most {ensemble_fit.MAX_SOLVES // 2:,} unknowns, and at most "
            f"{ensemble_fit.MAX_VALUES:,} unknowns times data."
        )
    if chosen == "learnt" and size > MAX_LEARNT:
        raise InputError(
            f"A reference can be learnt for at most {MAX_LEARNT} unknowns, not {size}."
        )
    if chosen == "learnt" and from_reference:
        raise InputError(
            "ladder_from='reference' needs one that is supplied or fitted, not learnt."
        )
    return chosen


def fit_reference(kind: str, probe: Probe, backend: Backend) -> State:
    """The fields of a LowRank, the `centres` about which chains start, and how the fit went."""
    problem, seed, rival = probe.problem, probe.seed, False
    if kind == "laplace":
        optima = backend.map(_optimum, problem, [(seed, start) for start in range(STARTS)])
        best = min(optima, key=lambda optimum: float(optimum.cost))
        gaussian, _, products = laplace(problem, best.white, MISSED, MAX_RANK, seed, backend)
        solves, rival = (
            products + sum(int(each.solves) for each in optima),
            has_rival(optima, gaussian),
        )
        centres: Array = np.array([each.white if rival else best.white for each in optima])
    else:
        solve = Spread(problem.model, backend, probe.seconds).solve
        gaussian, solves = ensemble_fit.ensemble_fit(problem, probe.first_point[0], seed, solve)
        centres = np.zeros((0, problem.prior.size))  # one fit vouches for no start but the prior
    outcome = {"centres": centres, "solves": np.array(solves), "rival": np.array(rival)}
    return gaussian.thinned(MISSED / 5)._asdict() | outcome


def as_gaussian(fit: State) -> LowRank:
    return LowRank._make(fit[name] for name in LowRank._fields)


def _optimum(problem: InverseProblem, task: tuple[int, int]) -> Optimum:
    optimum = first_guess(problem, *task)
    for _ in range(RESTARTS):
        optimum = descend(problem, (optimum, GAIN))
    return optimum
