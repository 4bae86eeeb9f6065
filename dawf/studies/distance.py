"""How far apart posteriors on one prior are."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from dawf.core.errors import InputError
from dawf.core.protocols import Plan
from dawf.core.settings import Count, settings
from dawf.problem.inverse import InverseProblem
from dawf.runner.run import run
from dawf.store.reader import opened
from dawf.studies.comparing import Comparing, Comparison


@settings
class Distance:
    draws: Count | None = None

    def plan(self, problem: Comparison, seed: int) -> Plan:
        return Comparing(problem, self.draws, seed)


def distance(
    problem_a: InverseProblem,
    result_a: Any,
    problem_b: InverseProblem,
    result_b: Any = None,
    *,
    draws: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """`hellinger`, `kl` (of a from b, KL(a‖b)) and `kl_reverse`, each with its `_se`.

    Each problem is solved at the other's draws, or at most `draws` of them. A result may be the
    path of a store. Close posteriors need no `result_b`. `options` are those of dawf.run, such as
    `backend` and `store`.
    """
    results = [opened(result_a), *([] if result_b is None else [opened(result_b)])]
    return _compared(Comparison([problem_a, problem_b], results, None), draws, options)


def distances(
    problem: InverseProblem,
    result: Any,
    others: Mapping[Any, InverseProblem],
    *,
    draws: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """The same from one set of draws to many nearby posteriors, along `other`: the keys.

    Problems that have the same model function, and other data or noise, share its solves.
    """
    if not isinstance(others, Mapping) or not others:
        raise InputError("`others` must map labels to problems, and hold one at least.")
    comparison = Comparison([problem, *others.values()], [opened(result)], list(others))
    return _compared(comparison, draws, options)


def _compared(comparison: Comparison, draws: int | None, options: dict[str, Any]) -> xr.Dataset:
    result = run(comparison, Distance(draws=draws), **options)
    return result["distance"].to_dataset().load().assign_attrs(warnings=result.attrs["warnings"])
