"""The filtering problem: a state that moves, and noisy observations of it over time."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.model import declares
from dawf.core.settings import keywords, validated
from dawf.core.variables import Labels, Variable, constant_table
from dawf.problem.data.clock import Clock, TimeUnit, are_dates, as_dates
from dawf.problem.data.measurements import Measurements
from dawf.problem.data.names import key
from dawf.problem.dynamics import Dynamics
from dawf.problem.observations import own_times, read_observations
from dawf.problem.prediction import measured_noise, predicting
from dawf.problem.priors.base import Prior
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.sampling_matrix import sampling_matrix
from dawf.problem.state_space import GivenEnsemble, StateSpace


class FilteringProblem:
    """A state that moves as x ← advance(x, t0, t1) + model_noise, seen as observe(x) + noise.

    `initial` is a prior or an ensemble, and holds at `start`: by default 0, the first date, or the
    time of a kept ensemble. If times are dates, t0 and t1 count `time_unit`s (days) since `start`.

    `advance` and `observe` are functions or matrices; without `observe`, the whole state is
    observed. `data` is an array (time, ...) in which NaN is missing, or a long table with the
    columns `time` and `value`, whose rows for one time `observe` then gets as a second argument.
    What `read_data` gives serves as either, and its errors are the `noise` unless one is given.

    `bounds` maps a variable to (lower, upper). `sensors` gives the observations' positions and
    `type`, for localisation. `dims`, `coords`, `units` and `constants` are as for an
    InverseProblem.
    """

    @keywords
    def __init__(
        self,
        *,
        initial: Any,
        advance: Any,
        data: Any,
        noise: Gaussian | None = None,
        observe: Any = None,
        times: Any = None,
        start: Any = None,
        time_unit: TimeUnit | None = None,
        model_noise: Prior | Callable[[float, float], Prior] | None = None,
        truth: Any = None,
        bounds: Mapping[str, tuple[Any, Any]] | None = None,
        sensors: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        units: Mapping[str, str] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self.initial = initial if isinstance(initial, Prior) else GivenEnsemble(initial)
        self.constants = {"constant_data": constant_table(constants)} if constants else {}
        measured, self.time_attrs = None, {}
        if isinstance(data, Measurements):
            if isinstance(self.initial, Prior) and start is None:
                start = data.start
            time_unit, self.time_attrs = time_unit or data.time_unit, data.attrs("time")
            if observe is None:
                units = {**_shared_units(self.initial, data), **(units or {})}
            measured, data, noise = self._take(data, observe, noise)
        if noise is None:
            raise InputError("FilteringProblem needs `noise`.")
        when = own_times(data) if times is None else times
        self.clock, self.start = _timing(self.initial, when, start, time_unit)
        self.observations = read_observations(data, times, self.start, self.clock, noise, sensors)
        self.times, self.labels = self.observations.times, Labels(dims, coords, units)
        self.space, self.signature = state_space(self.initial, self.labels, bounds)
        observed = self.observations.variable
        self.labels.check_used({**self.space.layout.variables, "data": observed or Variable(())})
        observed = observed and self.labels.apply({"data": observed}).variables["data"]
        if measured and observe is None:
            observe = sampling_matrix(self.space.layout, data[0], measured.variables)
        elif observed:
            by_name = measured if measured and "variable" not in measured.keys else None
            observe = predicting(observe, observed, by_name)
        self.dynamics = Dynamics(self.space, advance, observe, observed, model_noise)
        if (blind := self.dynamics.blind) is not None:
            present = ~np.isnan(self.data).reshape(len(self.times), -1)
            for cycle, index in np.argwhere(present & blind)[:1]:
                raise InputError(
                    f"Observation {index} at time {self.clock.text(self.times[cycle])} draws on a "
                    "masked cell. Mark it missing with NaN, or take that cell out of `observe`."
                )
        if model_noise is not None and not callable(model_noise):
            raise InputError(
                "`model_noise` must be a dawf.Gaussian, or a function that returns one."
            )
        self.truth = None if truth is None else self._flat_truth(truth)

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
        changed.constants = self.constants | {"constant_data": constant_table(constants)}
        return changed

    def interval(self, cycle: int) -> tuple[float, float]:
        return float(self.times[cycle - 1]) if cycle else self.start, float(self.times[cycle])

    def _take(self, data: Measurements, observe: Any, noise: Any) -> tuple[Any, Any, Any]:
        """The measurements by time if they become an array, then that or a table, and the noise."""
        if data.logged:
            raise InputError("A filter needs its data as they are, not as logarithms.")
        if not _takes_rows(observe):
            data = data.by_time()
            return data, data.array, measured_noise(noise, data)
        data = data.as_long()
        self.constants["observed_rows"] = data.array.to_dataset(name="data")
        if measured_noise(noise, data) is not noise:  # which also refuses errors that are unfit
            noise = noise or Gaussian(sd="error")
        return None, data.table, noise

    def _flat_truth(self, truth: Any) -> Array:
        """Variables that it leaves out are not scored."""
        if isinstance(truth, xr.DataArray | xr.Dataset) and "time" in truth.indexes:
            along = Variable(self.times.shape, ("time",), {"time": self.times})
            when = self.clock.numbers(truth.indexes["time"], "The times of `truth`")
            rows = xr.DataArray(np.arange(truth.sizes["time"]), {"time": when})
            truth = truth.isel(time=along.arrange(rows, "`truth`", strict=True))
        elif isinstance(truth, pd.DataFrame) and self.space.structure != "array":
            truth = {name: column.to_numpy() for name, column in truth.items()}
        unknown = np.full((len(self.times), self.space.size), np.nan)
        flat = self.space.pack(truth, unknown, "`truth`")
        if np.isinf(flat).any():
            raise InputError("`truth` must not be infinite.")
        return flat


def _takes_rows(observe: Any) -> bool:
    if not callable(observe) or declares(observe, "rows"):
        return callable(observe)
    with suppress(ValueError):  # a compiled function may have no signature
        parameters = inspect.signature(observe).parameters.values()
        needed = [
            p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty
        ]
        return len({each.name for each in needed} - {"rng"}) > 1
    return False


def _shared_units(initial: Prior | GivenEnsemble, data: Measurements) -> dict[str, str]:
    """A variable that is observed as it is has the unit of its data."""
    own = list(initial.layout.variables if isinstance(initial, Prior) else initial.variables)
    alone = len(own) == len(data.variables) == 1
    return {
        name: data.units[variable]
        for name in own
        for variable in data.units.keys() & set(data.variables)
        if alone or key(name) == key(variable)
    }


def _timing(
    initial: Prior | GivenEnsemble, times: Any, start: Any, unit: str | None
) -> tuple[Clock, float]:
    """A kept ensemble keeps its origin, so that a model's forcing carries on where it stopped."""
    if not are_dates(times):
        return Clock(), starting_time(initial, Clock().numbers(start, "`start`"))
    unit = unit and validated(unit, TimeUnit, "time_unit")
    if isinstance(initial, GivenEnsemble) and initial.clock.origin is not None:
        if (clock := initial.clock).unit != (unit or clock.unit):
            raise InputError(f"The initial ensemble counts {clock}. Set `time_unit` to that.")
        return clock, initial.time if start is None else float(clock.numbers(start, "`start`"))
    origin = as_dates(times, "The times").min() if start is None else as_dates(start, "`start`")[0]
    return Clock(origin, unit or "days"), 0.0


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
