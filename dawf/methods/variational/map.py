"""The mode of the posterior, and the Laplace approximation about it."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pydantic
import xarray as xr

from dawf.core.normals import standard_normal
from dawf.core.protocols import Backend, Plan, Records, Series, Stage, State, Tables, Verdict
from dawf.core.randomness import Purpose, generator
from dawf.core.settings import Count, Natural, Positive, settings
from dawf.methods.inverse_plan import InversePlan
from dawf.methods.summaries import judge_fit
from dawf.methods.variational.laplace import laplace
from dawf.methods.variational.low_rank import LowRank
from dawf.methods.variational.optimum import (
    ITERATIONS,
    STARTS,
    TEMPER,
    Optimum,
    descend,
    first_guess,
    has_rival,
)
from dawf.problem.derivative_check import check_derivatives
from dawf.problem.inverse import InverseProblem
from dawf.stats.evidence import evidence_table

GAIN = 1e-9  # in the log density, over three iterations
CONVERGED = 0.05  # standard deviations from the mode
NEWTON_STEPS = 3
DRAW_VALUES = 2**21


@settings
class MAP:
    """The posterior's mode in white coordinates, by L-BFGS from several `starts`, and the Laplace
    approximation there, of which it stores `draws`.

    The Hessian's rank grows until the squares of the eigenvalues left out sum to less than
    `tolerance`, or reaches `max_rank`.
    """

    starts: Annotated[Count, pydantic.Field(le=10_000)] = STARTS
    iterations: Annotated[Count, pydantic.Field(le=10**6)] = 2000
    draws: Annotated[Natural, pydantic.Field(le=10**9)] = 500
    tolerance: Positive = 0.01
    max_rank: Count = 2000

    def plan(self, problem: Any, seed: int) -> Plan:
        return Optimising(self, problem, seed)


class Optimising(InversePlan):
    extensible = ("iterations", "draws", "tolerance", "max_rank")

    def __init__(self, method: MAP, problem: InverseProblem, seed: int) -> None:
        InverseProblem.require(problem, "MAP").require_derivatives("MAP")
        super().__init__(method, problem, seed)
        self.method, self.tasks = method, max(6, method.starts)
        self.stages = [Stage("descending", 1)] * math.ceil(method.iterations / ITERATIONS)
        self.series = {"posterior": Series.of_draws(problem.parameters, 1, method.draws)}
        self.memory = 8 * problem.prior.size * method.starts

    def start(self, backend: Backend) -> State:
        return _joined([first_guess(self.problem, self.seed, n) for n in range(self.method.starts)])

    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        tasks = [(optimum, GAIN) for optimum in _optima(state)]
        return _joined(backend.map(descend, self.problem, tasks)), {}

    def reached(self, state: State, result: Callable[[], Tables]) -> bool:
        return bool(state["settled"].all())

    def longest_round(self, size: int) -> int:
        return 1

    def health(self, state: State) -> dict[str, Any]:
        return {"solves": int(state["solves"].sum()), "lowest_cost": float(state["cost"].min())}

    @np.errstate(all="ignore")
    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        problem, method, optima = self.problem, self.method, _optima(state)
        best = min(optima, key=lambda optimum: float(optimum.cost))
        gaussian, missed, products = laplace(
            problem, best.white, method.tolerance, method.max_rank, self.seed, backend
        )
        gaussian, cost, distance = self._polished(gaussian)
        values, mode = gaussian.eigenvalues, gaussian.mean[None]
        self._append_draws(gaussian, append)

        shrinkage = np.zeros(problem.parameters.size)
        for first in range(0, len(values), 64):
            pushed = problem.prior.push(mode, gaussian.directions[first : first + 64])
            shrinkage += (values / (1 + values))[first : first + 64] @ pushed**2
        variance = (problem.prior.linear_variance(mode) - shrinkage).clip(min=0)
        log_evidence = -cost - np.log1p(values).sum() / 2
        verdict = Verdict(
            {
                "map": self.probe.labelled(mode),
                "posterior_variance": problem.parameters.dataset(variance),
                "laplace": xr.Dataset(
                    {"eigenvalue": ("rank", values), "cost": ("start", state["cost"])}
                ),
                "evidence": evidence_table(log_evidence, np.nan),
            },
            [
                f"Mode: cost {cost:.6g}, within {distance:.1g} standard deviations",
                f"Laplace: {np.count_nonzero(values > 1)} of {len(values)} eigenvalues above 1, "
                f"from {products:,} products; log evidence {log_evidence:.3f}",
                "The Laplace approximation is exact only for linear Gaussian problems",
            ],
        )
        if not distance < CONVERGED:
            advice = "Raise `iterations`."
            if best.settled:
                right = check_derivatives(problem, seed=self.seed)
                advice = (
                    "The model may be rough or fail there."
                    if right
                    else f"The derivatives are wrong: {right}."
                )
            verdict.warnings.append(
                f"The optimiser did not converge: it is about {distance:.2g} standard deviations "
                f"from a mode. {advice}"
            )
        if has_rival(optima, gaussian):
            verdict.warnings.append(f"{TEMPER} Temper: use PCN with `temperatures`, or SMC.")
        if missed > max(method.tolerance, 0.5):
            verdict.warnings.append(
                f"The Hessian's rank is above {len(values)}, so the variances are too large. "
                "Raise `max_rank`."
            )
        judge_fit(verdict, self.probe, problem.prior.transform(mode), backend)
        return verdict

    def _polished(self, gaussian: LowRank) -> tuple[LowRank, float, float]:
        """After Newton steps, for as long as they help: the cost, and the distance still to go."""
        best, white = (gaussian, np.inf, np.inf), gaussian.mean[None]
        for _ in range(NEWTON_STEPS + 1):
            found = self.problem.evaluate(white, gradient=True)
            step = gaussian.scale(found.gradient + white, 1 / (1 + gaussian.eigenvalues))
            cost, distance = (
                found.misfit[0] + np.vdot(white, white) / 2,
                np.vdot(step, found.gradient + white) ** 0.5,
            )
            if not (distance < best[2] and cost <= best[1] + GAIN):
                break
            best, white = (gaussian._replace(mean=white[0]), cost, distance), white - step
        return best

    def _append_draws(self, gaussian: LowRank, append: Callable[[Records], None]) -> None:
        problem, each = self.problem, max(1, DRAW_VALUES // self.problem.prior.size)
        for first in range(0, self.method.draws, each):
            shape = (min(each, self.method.draws - first), problem.prior.size)
            noise = standard_normal(generator(self.seed, Purpose.DRAW, 1, first), shape)
            white = gaussian.mean + gaussian.scale(noise, (1 + gaussian.eigenvalues) ** -0.5)
            append(
                Series.draw_records(problem.parameters, problem.prior.transform(white)[None], first)
            )


def _joined(optima: list[Optimum]) -> State:
    return {
        name: np.array(each)
        for name, each in zip(Optimum._fields, zip(*optima, strict=True), strict=True)
    }


def _optima(state: State) -> list[Optimum]:
    return [Optimum(*each) for each in zip(*(state[name] for name in Optimum._fields), strict=True)]
