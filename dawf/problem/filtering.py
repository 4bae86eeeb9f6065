"""The filtering problem: a state that moves, and noisy observations of it over time."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.core.variables import Labels, Variable, constant_table
from dawf.problem.dynamics import Dynamics
from dawf.problem.observations import read_observations
from dawf.problem.priors.base import Prior
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.state_space import GivenEnsemble, StateSpace


class FilteringProblem:
    """A state that moves as x ← advance(x, t0, t1) + model_noise, seen as observe(x) + noise.

    `initial` is a prior or an ensemble, and holds at `start`: by default 0, or the time of a kept
    ensemble.

    `advance` and `observe` are functions
    or matrices; without `observe`, the whole state is observed. `data` is an array (time, ...) in
    which NaN is missing, or a long table with the columns `time` and `value`, whose rows for one
    time `observe` then gets as a second argument.

    `bounds` maps a variable to (lower, upper). `sensors` gives the observations' positions and
    `type`, for localisation. `dims`, `coords` and `constants` are as for an InverseProblem.
    """

    @keywords
    def __init__(
        self,
        *,
        initial: Any,
        advance: Any,
        data: Any,
        noise: Gaussian,
        observe: Any = None,
        times: Any = None,
        start: float | None = None,
        model_noise: Prior | Callable[[float, float], Prior] | None = None,
        truth: Any = None,
        bounds: Mapping[str, tuple[Any, Any]] | None = None,
        sensors: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self.initial = initial if isinstance(initial, Prior) else GivenEnsemble(initial)
        self.start = starting_time(self.initial, start)
        self.observations = read_observations(data, times, self.start, noise, sensors)
        self.times, self.labels = self.observations.times, Labels(dims, coords)
        self.space, self.signature = state_space(self.initial, self.labels, bounds)
        observed = self.observations.variable
        self.labels.check_used({**self.space.layout.variables, "data": observed or Variable(())})
        observed = observed and self.labels.apply({"data": observed}).variables["data"]
        self.dynamics = Dynamics(self.space, advance, observe, observed, model_noise)
        if (blind := self.dynamics.blind) is not None:
            present = ~np.isnan(self.data).reshape(len(self.times), -1)
            for cycle, index in np.argwhere(present & blind)[:1]:
                raise InputError(
                    f"Observation {index} at time {self.times[cycle]:g} draws on a masked cell. "
                    "Mark it missing with NaN, or take that cell out of `observe`."
                )
        if model_noise is not None and not callable(model_noise):
            raise InputError(
                "`model_noise` must be a dawf.Gaussian, or a function that returns one."
            )
        self.truth = None if truth is None else self._flat_truth(truth)
        self.constants = {"constant_data": constant_table(constants)} if constants else {}

    @property
    def data(self) -> Any:
        """As an array (time, ...), or as a long table in order of time."""
        observations = self.observations
        if observations.variable:
            return observations.values.reshape(-1, *observations.variable.shape)
        return observations.table

    def with_constants(self, constants: Mapping[str, Any]) -> "FilteringProblem":
        """A copy with these `constants`, for those that depend on a twin's truth or data."""
        changed = copy.copy(self)
        changed.constants = {"constant_data": constant_table(constants)}
        return changed

    def interval(self, cycle: int) -> tuple[float, float]:
        return float(self.times[cycle - 1]) if cycle else self.start, float(self.times[cycle])

    def _flat_truth(self, truth: Any) -> Array:
        """Variables that it leaves out are not scored."""
        if isinstance(truth, xr.DataArray | xr.Dataset) and "time" in truth.indexes:
            along = Variable(self.times.shape, ("time",), {"time": self.times})
            rows = xr.DataArray(np.arange(truth.sizes["time"]), {"time": truth.indexes["time"]})
            truth = truth.isel(time=along.arrange(rows, "`truth`", strict=True))
        elif isinstance(truth, pd.DataFrame) and self.space.structure != "array":
            truth = {name: column.to_numpy() for name, column in truth.items()}
        unknown = np.full((len(self.times), self.space.size), np.nan)
        flat = self.space.pack(truth, unknown, "`truth`")
        if np.isinf(flat).any():
            raise InputError("`truth` must not be infinite.")
        return flat


def starting_time(initial: Prior | GivenEnsemble, start: float | None) -> float:
    if start is None:
        start = 0 if isinstance(initial, Prior) else initial.time
    return float(finite_array(start, "`start`"))


def state_space(
    initial: Prior | GivenEnsemble, labels: Labels, bounds: Mapping[str, Any] | None
) -> tuple[StateSpace, Array | None]:
    """The space, and for a given ensemble a signature of each member."""
    variables = initial.layout.variables if isinstance(initial, Prior) else initial.variables
    layout = labels.apply(variables)
    if any("time" in (*each.axes(name), *each.coords) for name, each in layout.variables.items()):
        raise InputError(
            "A state cannot have a dimension or a coordinate `time`. Drop or rename it."
        )
    masked, signature = (None, None) if isinstance(initial, Prior) else initial.survey()
    return StateSpace(initial, layout, masked, bounds or {}), signature
