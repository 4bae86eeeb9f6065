"""Measurements, and the forms in which people and problems take them."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.variables import check_name, plain_labels, unit_attrs
from dawf.problem.data import names
from dawf.problem.data.cells import check_size
from dawf.problem.data.clock import Clock, TimeUnit, are_dates, as_dates

ROW, SENSOR = "row", "sensor"
NO_TIMES = "A filter needs times, and the data have none. Name their column with `time`."


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """What `read_data` gives. It is the `data` of either kind of problem."""

    keys: pd.DataFrame
    """For each row, its time, place and labels."""
    names: list[str]
    values: Array
    """(row, name). A long table has one name."""
    errors: Array | None
    error_flaw: str
    """Why the errors cannot be the noise, if so."""
    units: dict[str, str]
    long_names: dict[str, str]
    grid: dict[str, int]
    regrouped: bool
    """Whether sorting has done more than put a plain series in order."""
    start: Any
    time_unit: TimeUnit
    logged: bool = False
    """Whether the values are logarithms, so that those of a model must be taken too."""

    def __repr__(self) -> str:
        return f"Measurements\n{self.table}"

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """Long and tidy: time, x, y, z, variable, value and error if present, then any others."""
        count, width = self.values.shape
        table = self.keys.iloc[np.repeat(np.arange(count), width)].reset_index(drop=True)
        if "variable" not in table and self.names != ["value"]:
            table["variable"] = np.tile(np.array(self.names, dtype=object), count)
        table["value"] = self.values.ravel()
        if self.errors is not None:
            table["error"] = self.errors.ravel()
        first = [name for name in names.ROLES if name in table]
        return table[first + [name for name in table if name not in first]]

    @property
    def clock(self) -> Clock:
        """For dates it counts from `start`, or else from the first of them."""
        if "time" not in self.keys or not are_dates(self.keys["time"]):
            return Clock()
        origin = self.keys["time"].min() if self.start is None else self.start
        return Clock(as_dates(origin, "`start`")[0], self.time_unit)

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """What a model needs to know of each row of `array`. Its times are numbers."""
        return with_numeric_times(self.keys, self.clock)

    @property
    def array(self) -> xr.DataArray:
        """In the shape that a forward model returns: by row, and for a wide table by variable."""
        return self._labelled(self.values)

    @property
    def sd(self) -> xr.DataArray:
        """The errors in that shape."""
        if self.errors is None or self.error_flaw:
            raise InputError(self.error_flaw)
        return self._labelled(np.where(np.isnan(self.values), 1.0, self.errors))

    @functools.cached_property
    def variables(self) -> list[str]:
        return list(self.keys["variable"].unique()) if "variable" in self.keys else self.names

    def logarithm(self) -> "Measurements":
        """For log-normal noise. Errors stay as they are, so they must be relative ones."""
        if (self.values <= 0).any():
            raise InputError(f"{np.nanmin(self.values):g} is among the data, and has no logarithm.")
        units = {name: f"log {self.units.get(name, '')}".strip() for name in self.variables}
        return replace(self, values=np.log(self.values), units=self.units | units, logged=True)

    def with_errors(self, levels: Mapping[str, float]) -> "Measurements":
        """With one standard deviation for each variable."""
        given = {names.key(name): each for name, each in levels.items()} | dict(levels)
        found = {name: given.get(name, given.get(names.key(name))) for name in self.variables}
        if None in found.values() or len(levels) != len(found):
            raise InputError(
                f"The noise is given for {list(levels)}, and the data are {list(found)}."
            )
        owners = self.keys[["variable"]] if "variable" in self.keys else pd.DataFrame([self.names])
        errors = np.broadcast_to(owners.map(found.get).to_numpy(float), self.values.shape)
        return replace(self, errors=errors, error_flaw="")

    def as_long(self) -> "Measurements":
        """With a row for each value, in order of time."""
        if "time" not in self.keys:
            raise InputError(NO_TIMES)
        table = self.table.sort_values("time", kind="stable", ignore_index=True)
        keys = table.drop(columns=["value", "error"], errors="ignore")
        errors = None if self.errors is None else table[["error"]].to_numpy()
        values = table[["value"]].to_numpy()
        return replace(
            self, keys=keys, names=["value"], values=values, errors=errors, grid={ROW: len(keys)}
        )

    def by_time(self) -> "Measurements":
        """With a row for each time, for a filter that observes the same things each time."""
        if "time" not in self.keys:
            raise InputError(NO_TIMES)
        along_time = len(self.keys) // next(iter(self.grid.values()), 1)
        if self.grid and self.keys["time"].nunique() * along_time == len(self.keys):
            return self
        if not self.keys["time"].duplicated().any() and not self._sensor_columns(self.keys):
            return replace(self, keys=self.keys[["time"]], grid={})
        table = self.table
        labels = self._sensor_columns(table)
        if table.duplicated(["time", *labels]).any():
            others = self.keys.columns.drop(["time", *labels], errors="ignore")
            labels += [name for name in others if table[name].dtype.kind not in "fmM"]
        if (twice := table.duplicated(["time", *labels])).any():
            raise InputError(
                f"The data have several values of one thing at time {table['time'][twice].iloc[0]}."
                " Give `observe` a second argument, `rows`, and predict one value for each row."
            )
        when, times = pd.factorize(table["time"], sort=True)
        which = table.groupby(labels, sort=True).ngroup().to_numpy()
        sensors = table[labels].iloc[np.unique(which, return_index=True)[1]]
        check_size(len(times) * len(sensors))
        spread = np.full((2, len(times), len(sensors)), np.nan)
        spread[:, when, which] = table["value"], table.get("error", table["value"])
        keys, grid = pd.DataFrame({"time": times}), {}
        listed = list(sensors["variable"]) if labels == ["variable"] else self.names[:1]
        if labels != ["variable"]:
            keys, grid = keys.merge(sensors, "cross"), {"time": len(times), SENSOR: len(sensors)}
        values, errors = spread.reshape(2, len(keys), -1)
        kept = None if self.errors is None else errors
        return replace(self, keys=keys, names=listed, values=values, errors=kept, grid=grid)

    def arrange(self, predicted: Mapping[str, Any]) -> Array:
        """From values by variable to the shape of `array`, after any leading axis.

        Each variable has a value for every row, or in a long table for each of its own rows.
        """
        given = {names.key(name): each for name, each in predicted.items()} | dict(predicted)
        parts: list[Any] = [given.get(name, given.get(key)) for name, key, _ in self._variable_rows]
        if any(each is None for each in parts):
            if len(parts) > 1 or len(predicted) > 1:
                raise InputError(
                    f"The model gave {list(predicted)}, but the data {self.variables}."
                )
            parts = list(predicted.values())
        if "variable" not in self.keys:
            return np.stack(parts, axis=-1) if len(parts) > 1 else np.asarray(parts[0])
        whole = np.empty((*np.shape(parts[0])[:-1], len(self.keys)))
        for (_, _, own), part in zip(self._variable_rows, map(np.asarray, parts), strict=True):
            whole[..., own] = part[..., own] if part.shape[-1:] == own.shape else part
        return whole

    @functools.cached_property
    def _variable_rows(self) -> list[tuple[str, str, Array]]:
        owners = np.asarray(self.keys.get("variable", []), dtype=object)
        return [(name, names.key(name), owners == name) for name in self.variables]

    @staticmethod
    def _sensor_columns(table: pd.DataFrame) -> list[str]:
        return [name for name in (*names.POSITIONS, "variable") if name in table]

    def _labelled(self, values: Array) -> xr.DataArray:
        keys = self.keys
        distinct = [name for name in ("time", "variable") if name in keys and keys[name].is_unique]
        sizes = self.grid or {[*distinct, ROW][0]: len(keys)}
        dims, coords = list(sizes), {}
        for name, column in keys.items():
            with suppress(InputError):  # a label that a store cannot name is left out
                labels = plain_labels(column.to_numpy()).reshape(*sizes.values())
                whole = xr.Variable(dims, labels, self.attrs(name))
                coords[check_name(name)] = _reduced(name, whole)
        coords.pop("data", None)
        array = xr.DataArray(values.reshape(*sizes.values(), -1), coords, [*dims, "__column"])
        if len(self.names) > 1:
            array = array.rename(__column="variable").assign_coords(variable=self.names)
        else:
            array = array.isel(__column=0)
        if len(self.variables) == 1:
            [name] = self.variables
            label = self.long_names.get(name) or name
            array.attrs = self.attrs(name) | ({"long_name": label} if label != "value" else {})
        elif self.units.keys() & set(self.variables):
            owners = array["variable"].variable
            units = np.vectorize(lambda name: self.units.get(name, ""), otypes=[str])(owners.values)
            array.coords["units"] = owners.dims, units
        for dim in self.grid:  # it takes the name of the role that its coordinate has
            own = [
                n for n, each in array.coords.items() if each.dims == (dim,) and n in names.ROLES
            ]
            if dim not in array.coords and len(own) == 1 and dim not in (ROW, SENSOR):
                array = array.swap_dims({dim: own[0]})
        return array

    def attrs(self, name: Any) -> dict[str, str]:
        dated = name == "time" and self.clock.origin is not None
        return {} if dated else unit_attrs(self.units.get(name))


def with_numeric_times(table: pd.DataFrame, clock: Clock) -> pd.DataFrame:
    """Dates move to the column `date`."""
    if clock.origin is None or "time" not in table:
        return table
    return table.assign(time=clock.numbers(table["time"], "The column `time`"), date=table["time"])


def _reduced(name: Any, variable: xr.Variable) -> xr.Variable:
    """Without the dimensions along which it is constant, save one."""
    for dim in sorted(variable.dims, key=lambda dim: (dim == name, dim != "time")):
        first = variable.isel({dim: 0})
        if variable.ndim > 1 and first.broadcast_equals(variable):
            variable = first
    return variable
