"""What the plan of every method for an inverse problem shares."""

from collections.abc import Mapping
from typing import Any

from dawf.core.arrays import Array
from dawf.core.protocols import Plan, State, Tables
from dawf.core.settings import describe
from dawf.methods.summaries import prior_quantiles
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import Probe


class InversePlan(Plan):
    """It tries the model, and so can tell whether a stored run had the same problem."""

    def __init__(self, method: Any, problem: Any, seed: int) -> None:
        self.problem, self.seed = InverseProblem.require(problem, type(method).__name__), seed
        self.probe, self.settings = Probe(problem, seed), describe(method)
        self.constants = problem.constants | prior_quantiles(problem)

    def fingerprint(self) -> State:
        return self.probe.fingerprint()

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        return self.probe.differences(fingerprint, self.fingerprint())

    def review(self, tables: Tables) -> list[str]:
        means = tables.get("posterior_mean", tables.get("map"))
        doubt = self.problem.review(means) if self.problem.review and means else None
        return [str(doubt)] if doubt else []
