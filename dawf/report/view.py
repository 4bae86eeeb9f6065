"""A result as a report sees it: its kind, its variables, and a few values of each."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.stats.columns import read_columns
from dawf.store.reader import opened

SMALL = 12  # a variable of up to this many values is shown whole
SHOWN_OF_LARGE = 3
ROWS = 2000  # draws of a chain, or times
Moments = dict[str, tuple[xr.DataArray, xr.DataArray]]


class View:
    def __init__(self, result: Any) -> None:
        self.store = Path(result).expanduser() if isinstance(result, str | os.PathLike) else None
        self.tree = opened(result)
        if not self.tree.is_root:
            raise InputError(f"Give the whole result, not its group {self.tree.name!r}.")
        self._read: dict[tuple[Any, ...], Array] = {}

    @classmethod
    def of(cls, result: Any) -> "View":
        return result if isinstance(result, View) else cls(result)

    def group(self, path: str) -> xr.Dataset:
        """Empty if the result has no such group, or none of its rows yet."""
        if f"/{path}" not in self.tree.groups or 0 in self.tree[path].sizes.values():
            return xr.Dataset()
        return self.tree[path].to_dataset()

    def need(self, path: str) -> xr.Dataset:
        if not (table := self.group(path)):
            raise InputError(f"This plot needs the group {path!r}, and the result has none.")
        return table

    @cached_property
    def timed(self) -> str | None:
        """The group whose moments change with time, if this is a filter or a forecast."""
        return next(
            (name for name in ("analysis", "prediction") if name in self.tree.children), None
        )

    @cached_property
    def moments(self) -> Moments:
        """Each variable's mean and variance. The parameters come first."""
        return self.moments_in(self.timed)

    @cached_property
    def passes(self) -> dict[str, Moments]:
        """Each kind of estimate over time that the result has."""
        names = {"analysis": "filtered", "smoothed": "smoothed", "prediction": "forecast"}
        return {kind: found for group, kind in names.items() if (found := self.moments_in(group))}

    def moments_in(self, timed: str | None) -> Moments:
        if timed and "mean" in (plain := self.group(timed)):
            name = "state" if self.timed == "analysis" else "prediction"
            return {name: (plain["mean"], plain["variance"])}
        means = self.group(f"{timed}/mean" if timed else "posterior_mean")
        variances = self.group(f"{timed}/variance" if timed else "posterior_variance")
        means = means or self.group("map")
        names = [str(name) for name in means if name in variances]
        names.sort(key=lambda name: (name not in self.group("prior_quantiles"), name))
        return {name: (means[name], variances[name]) for name in names}

    def variable(self, name: str | None) -> str:
        if name is None and self.moments:
            return next(iter(self.moments))
        if name not in self.moments:
            raise InputError(unknown_name("variable", str(name), self.moments))
        return name

    def over_time(self, name: str) -> bool:
        return bool(self.timed) and self.moments[name][0].dims[:1] == ("time",)

    def shape(self, name: str) -> tuple[int, ...]:
        """At one time, or in one draw."""
        return self.moments[name][0].shape[self.over_time(name) :]

    def shown(self, name: str) -> Array:
        """The flat places of the values that stand for a variable."""
        size = math.prod(self.shape(name))
        return np.linspace(0, size - 1, size if size <= SMALL else SHOWN_OF_LARGE).astype(int)

    def column(self, name: str, index: int | tuple[int, ...]) -> int:
        shape = self.shape(name) or (1,)
        try:
            flat = (
                index if isinstance(index, int | np.integer) else np.ravel_multi_index(index, shape)
            )
            return range(math.prod(shape))[flat]
        except (ValueError, IndexError, TypeError):
            raise InputError(f"{name!r} has shape {shape}, so it has no index {index!r}.") from None

    def series(self, group: str, name: str, array: xr.DataArray, column: int, axis: int) -> Array:
        """One value along draws or times. The shown ones are read together, and only once."""
        columns = self.shown(name) if column in self.shown(name) else np.array([column])
        if (key := (group, name, *columns)) not in self._read:
            self._read[key] = read_columns(array, columns, ROWS, axis)
        return self._read[key][..., columns.tolist().index(column)]

    def draws(self, name: str, column: int) -> Array:
        """(chain, draw)."""
        if name not in (posterior := self.need("posterior")):
            raise InputError(f"The result has only the moments of {name!r}, and no draws.")
        return self.series("posterior", name, posterior[name], column, 1)

    def labels(self, name: str, columns: Array) -> list[str]:
        """Such as rate, or W[time=0.01, mode=3]."""
        array = self.moments[name][0]
        dims = array.dims[self.over_time(name) :]
        parts = [
            [f"{dim}={tick(each)}" for each in array[dim].values[places]]
            if dim in array.coords
            else places.astype(str)
            for dim, places in zip(
                dims, np.unravel_index(columns, self.shape(name) or 1), strict=False
            )
        ]
        return [f"{name}[{', '.join(each)}]" for each in zip(*parts, strict=True)] or [name]

    def units(self, name: str) -> str:
        sources = (self.moments[name][0], self.group("posterior").get(name))
        return next(
            (str(each.units) for each in sources if each is not None and "units" in each.attrs), ""
        )

    def with_units(self, name: str, label: str = "") -> str:
        return (label or name) + (f" ({units})" if (units := self.units(name)) else "")

    def axis_label(self, name: str, column: int) -> str:
        return self.with_units(name, *self.labels(name, np.array([column])))


def tick(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def thinned(array: Any, dim: Any, most: int = ROWS) -> Any:
    """As `read_columns` thins it, and still lazy. The places that are kept become its labels."""
    if dim not in array.coords and array.sizes[dim] > most:
        array = array.assign_coords({dim: np.arange(array.sizes[dim])})
    return array.isel({dim: slice(None, None, max(1, math.ceil(array.sizes[dim] / most)))})
