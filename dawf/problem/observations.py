"""Observations over time: a fixed array with gaps, or a long table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr

from dawf.core.arrays import Array, finite_array, real_array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError, unknown_name
from dawf.core.protocols import State
from dawf.core.variables import Variable
from dawf.problem.covariance import cholesky
from dawf.problem.data.clock import Clock
from dawf.problem.data.measurements import with_numeric_times
from dawf.problem.noise import check_noise
from dawf.problem.priors.gaussian import Gaussian, broadcast

ONCE = "once"  # the leading dimension of data that have no times


class Observed(NamedTuple):
    """One time's observations, flat."""

    values: Array
    """Less the noise's mean. NaN is missing."""
    sd: Array
    cov: Array | None
    present: Array
    arguments: tuple[Any, ...]
    """What `observe` gets after the state."""
    magnitude: float
    """An ordinary size for a prediction of these values."""

    @property
    def log_volume(self) -> float:
        """The log determinant of the noise's square root."""
        if self.cov is None:
            return float(np.log(self.sd[self.present]).sum())
        return float(np.linalg.slogdet(self.cov[np.ix_(self.present, self.present)])[1] / 2)

    def whiten(self, residuals: Array) -> Array:
        """From (..., all) to (..., present), in which the noise is N(0, I)."""
        present = self.present
        sd = self.sd
        if present.size < sd.size:
            residuals, sd = residuals.take(present, axis=-1), sd[present]
        if self.cov is None:
            return residuals / sd
        factor = cholesky(self.cov[np.ix_(present, present)])
        return scipy.linalg.solve_triangular(factor, residuals.T, lower=True).T.copy()


class Observations:
    """All the values in one flat array, in order of time."""

    times: Array
    offsets: Array
    """Where each time's values begin, and where the last end."""
    values: Array
    mean: Array
    sd: Array
    cov: Array | None = None
    variable: Variable | None = None
    """The shape of one time's values, unless it varies."""
    table: pd.DataFrame | None = None
    sensors: dict[str, Array]
    """Positions and types: by value of one time for an array, and by row for a table."""

    def at(self, cycle: int) -> Observed:
        span = slice(self.offsets[cycle], self.offsets[cycle + 1])
        arguments: tuple[Any, ...] = ()
        if self.table is None:
            mean, sd = self.mean[cycle], self.sd[cycle]
        else:
            mean, sd, arguments = self.mean[span], self.sd[span], (self.table.iloc[span],)
        values, present, magnitude = _survey(self.values[span], mean, sd)
        return Observed(values, sd, self.cov, present, arguments, magnitude)

    def fingerprint(self, cycles: int) -> State:
        """Flat arrays that only grow longer when later observations are added."""
        end = self.offsets[cycles]
        rows = slice(cycles if self.table is None else end)
        parts = {
            "the times": np.diff(self.times[:cycles]),
            "the data": (self.values[:end]),
            "the number of data": self.offsets[: cycles + 1],
            "the noise": self.sd[rows].ravel(),
            "the noise's mean": self.mean[rows].ravel(),
        }
        for name, column in self.sensors.items():
            used = column if self.table is None else column[:end]
            parts[f"the sensors' {name}"] = used if used.dtype.kind in "iuf" else used.astype(str)
        return parts


class ArrayObservations(Observations):
    def __init__(
        self, data: Any, times: Any, start: float, noise: Gaussian, sensors: Mapping[str, Any]
    ) -> None:
        values = real_array(data, "The data")
        if not values.ndim or not values.size:
            raise InputError(f"The data must have a row for each time, not shape {values.shape}.")
        count, shape = len(values), values.shape[1:]
        self.variable, labels = Variable(shape), {}
        if isinstance(data, pd.DataFrame):
            self.variable = Variable.like(data.iloc[0], shape)
        if isinstance(data, xr.DataArray):
            if data.dims[0] != ONCE and "time" in data.dims[1:]:
                raise InputError(f"The data must have time first, not {data.dims}.")
            first = data.isel({data.dims[0]: 0}, drop=True)
            self.variable = Variable.like(first, shape)
            labels = {str(n): c.broadcast_like(first).values for n, c in first.coords.items()}
        self.times = check_times(start + np.arange(1, count + 1) if times is None else times, start)
        if len(self.times) != count:
            raise InputError(f"There are {len(self.times)} `times`, but {count} rows of data.")
        _refuse_infinite(values, "index")
        self.values, self.offsets = values.ravel(), np.arange(count + 1) * self.variable.size

        _refuse_named_level(noise)
        by_time = (
            isinstance(noise, Gaussian)
            and noise.cov is None
            and (
                noise.sd.ndim > len(shape)
                or "time" in {*noise.variable.axes("")} - {*self.variable.axes("")}
            )
        )
        self.mean, self.sd = (
            np.broadcast_to(each.reshape(-1, self.variable.size), (count, self.variable.size))
            for each in check_noise(
                noise, Variable.like(data, values.shape) if by_time else self.variable
            )
        )
        self.cov = noise.cov
        given = {name: np.asarray(each) for name, each in {**labels, **sensors}.items()}
        self.sensors = {
            name: broadcast({name: each}, "`sensors`", shape)[0].ravel()
            for name, each in given.items()
        }


class TableObservations(Observations):
    """A row for each value, with the columns `time` and `value`, in any order."""

    def __init__(self, data: pd.DataFrame, times: Any, start: float, noise: Gaussian) -> None:
        check_noise(noise, Variable(()))
        for column in ("time", "value", *filter(None, [noise.sd_name])):
            if column not in data:
                raise InputError(unknown_name("column", column, map(str, data.columns)))
        when = _numeric_times(data["time"], "The column `time`")
        _refuse_infinite(real_array(data["value"], "The column `value`"), "row")
        order = np.argsort(when, kind="stable")
        self.table, when = data.iloc[order], when[order]
        self.times = check_times(np.unique(when) if times is None else times, start)
        if (strays := when[~np.isin(when, self.times)]).size:
            raise InputError(f"The table has a row at time {strays[0]}, which is not in `times`.")
        self.offsets = np.append(np.searchsorted(when, self.times), len(when))
        self.values = real_array(self.table["value"], "The column `value`")
        self.mean = np.broadcast_to(noise.mean, when.shape)
        self.sd = np.broadcast_to(noise.sd, when.shape)
        if noise.sd_name:
            self.sd = real_array(self.table[noise.sd_name], f"The column {noise.sd_name!r}")
            bad = ~np.isnan(self.values) & ~((self.sd > 0) & np.isfinite(self.sd))
            if bad.any():
                row = order[bad][0]
                raise InputError(
                    f"The column {noise.sd_name!r} must be positive, as row {row} is not."
                )
        others = self.table.columns.drop(["time", "value"])
        self.sensors = {str(name): self.table[name].to_numpy() for name in others}


def read_observations(
    data: Any,
    times: Any,
    start: float,
    clock: Clock,
    noise: Gaussian,
    sensors: Mapping[str, Any] | None,
) -> Observations:
    times = own_times(data) if times is None and not _is_long(data) else times
    times = None if times is None else clock.numbers(times, "`times`")
    if not _is_long(data):
        return ArrayObservations(data, times, start, noise, sensors or {})
    if sensors:
        raise InputError("A long table gives positions and types in its columns, not in `sensors`.")
    return TableObservations(with_numeric_times(data, clock), times, start, noise)


def own_times(data: Any) -> Any:
    """The times that label the data, if any do."""
    if _is_long(data):
        return data.get("time")
    if isinstance(data, pd.DataFrame | pd.Series):
        return None if data.index.equals(pd.RangeIndex(len(data))) else data.index
    return data.indexes.get(data.dims[0]) if isinstance(data, xr.DataArray) and data.ndim else None


def _is_long(data: Any) -> bool:
    names = data.columns if isinstance(data, pd.DataFrame) else ()
    return any(str(name).strip().lower() in ("time", "value") for name in names)


def check_times(given: Any, start: float) -> Array:
    times = _numeric_times(given, "`times`")
    if times.ndim != 1 or not times.size:
        raise InputError(f"`times` must be a list of one or more times, not shape {times.shape}.")
    if (back := np.flatnonzero(np.diff(times) <= 0)).size:
        before, after = times[back[0] : back[0] + 2]
        raise InputError(f"`times` must increase, but {after:g} follows {before:g}.")
    if times[0] < start:
        raise InputError(f"The first of `times`, {times[0]:g}, is before `start`, {start:g}.")
    return times


def _numeric_times(given: Any, what: str) -> Array:
    if np.asarray(given).dtype.kind in "mM" or isinstance(given, pd.DatetimeIndex | pd.PeriodIndex):
        raise InputError(f"{what} must be numbers here, such as days since the start.")
    return finite_array(given, what)


def _refuse_infinite(values: Array, unit: str) -> None:
    if np.isinf(values).any():
        place = np.argwhere(np.isinf(values))[0].tolist()
        raise InputError(f"The data are infinite at {unit} {place}. Mark a missing value with NaN.")


def _refuse_named_level(noise: Gaussian) -> None:
    if getattr(noise, "sd_name", None):
        raise InputError("A filter's noise `sd` can name only a column of a long table.")


@compiled
def _survey(data: Array, mean: Array, sd: Array) -> tuple[Array, Array, float]:
    values = data - mean
    present, magnitude = np.flatnonzero(~np.isnan(values)), 0.0
    for i in present:
        magnitude = max(magnitude, abs(values[i]) + sd[i])
    return values, present, magnitude
