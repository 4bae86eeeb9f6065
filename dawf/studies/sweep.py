"""Sweeps: one function over a grid of settings, times replicates."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import pydantic
import xarray as xr

from dawf.core.protocols import Plan
from dawf.core.settings import Count, settings
from dawf.runner.run import run
from dawf.studies.points import Points
from dawf.studies.sweeping import Sweeping

MAX_REPLICATES = 10**6


@settings
class Sweep:
    replicates: Annotated[Count, pydantic.Field(le=MAX_REPLICATES)] | None = None
    rates: str | Literal[False] | None = None

    def plan(self, problem: Points, seed: int) -> Plan:
        return Sweeping(problem, self.replicates, self.rates, seed)


def sweep(
    point: Callable[..., Any],
    grid: Mapping[str, Sequence[Any]],
    *,
    replicates: int | None = None,
    rates: str | Literal[False] | None = None,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    backend: Any = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> xr.DataTree:
    """Call `point(**settings, seed=)` at every point of `grid`, once for each replicate.

    `point` returns a small Dataset, or a mapping of numbers. The group `study` of the result holds
    them along the grid's dimensions and, with `replicates`, `replicate`. A replicate has one seed
    at every point. Log-log rates are fitted along `rates`, a setting or a dimension of the result:
    by default the only setting with three or more positive values. A stored sweep resumes point by
    point, and more `replicates` extend it.
    """
    return run(
        Points(point, grid),
        Sweep(replicates=replicates, rates=rates),
        seed=seed,
        store=store,
        backend=backend,
        workers=workers,
        overwrite=overwrite,
        quiet=quiet,
    )
