"""Named, labelled variables packed side by side in one flat vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, unknown_name

LABELLED = (xr.DataArray, pd.Series, pd.DataFrame)
MAX_NAME_LENGTH = 200
RESERVED_NAMES = ("chain", "draw", "failure", "member", ".", "..", "zarr.json")


def check_name(name: Any) -> str:
    """Names become folders in a store, and dimensions beside `chain` and `draw`."""
    if (
        not isinstance(name, str)
        or not 0 < len(name.encode()) <= MAX_NAME_LENGTH
        or not name.isprintable()
        or name in RESERVED_NAMES
        or name.startswith("__")
        or {"/", "\\"} & set(name)
    ):
        raise InputError(
            f"{name!r} cannot name a variable or a dimension. Use text of at most "
            f"{MAX_NAME_LENGTH} bytes, with no slash or leading '__', and none of {RESERVED_NAMES}."
        )
    return name


def dotted(nested: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """From {"outer": {"inner": x}} to {"outer.inner": x}."""
    flat: dict[str, Any] = {}
    for name, each in nested.items():
        full = f"{prefix}{name}"
        flat |= dotted(each, f"{full}.") if isinstance(each, Mapping) else {full: each}
    return flat


def _matching(mine: pd.Index, theirs: pd.Index, what: str, strict: bool) -> Array | None:
    """Where each of my labels is among theirs, or None if their order is all there is to go by."""
    counts = (
        each.dtype.kind == "i" and each.equals(pd.RangeIndex(len(each))) for each in (mine, theirs)
    )
    if len(mine) != len(theirs) or mine.equals(theirs):
        return None
    ours, others = (plain_labels(each) for each in (mine, theirs))
    order = np.argsort(others, kind="stable")[np.argsort(np.argsort(ours, kind="stable"))]
    if {ours.dtype.kind, others.dtype.kind} <= set("iuf"):  # one side may be in single precision
        if np.allclose(ours, others[order], rtol=2e-7, atol=1e-7 * np.ptp(ours)):
            return order
    elif np.array_equal(ours, others[order]):
        return order
    if any(counts) and not strict:
        return None
    raise InputError(
        f"{what} has the labels {others}, but needs {ours}. To go by position, give a plain array."
    )


def plain_labels(values: Any) -> Array:
    """In a type that a store can hold: numbers, times in UTC, or text."""
    if isinstance(getattr(values, "dtype", None), pd.DatetimeTZDtype):
        values = pd.DatetimeIndex(values).tz_convert(None)
    array = np.asarray(values)
    return np.vectorize(str, otypes=[str])(array) if array.dtype.kind not in "biufmMU" else array


def plain_coords(labelled: xr.DataArray | xr.Dataset) -> dict[str, xr.Variable]:
    return {
        str(name): xr.Variable(
            each.dims,
            plain_labels(labelled.indexes.get(name, each.data) if name in each.dims else each.data),
            each.attrs,
        )
        for name, each in labelled.coords.items()
    }


def unit_attrs(unit: str | None) -> dict[str, str]:
    """Some versions of xarray would read numbers in "hours" as durations, but not in "hour"."""
    durations = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds")
    return {"units": unit.removesuffix("s") if unit in durations else unit} if unit else {}


def laid_out(values: Any, shape: tuple[int, ...], what: str) -> Array:
    """Numbers from a file or a server in this shape, unless that would scramble their axes."""
    array = real_array(values, what)
    have, need = array.squeeze().shape, tuple(length for length in shape if length != 1)
    merged = min(len(have), len(need)) < 2 or (len(have) == 2 < len(need) and have[-1] == need[-1])
    if array.size != math.prod(shape) or not (have == need or merged):
        raise InputError(f"{what} has shape {array.shape}, but must have shape {shape}.")
    return array.reshape(shape)


def constant_table(constants: Mapping[str, Any]) -> xr.Dataset:
    try:
        table = xr.Dataset(constants)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Give each of `constants` as (dims, values), or a DataArray: {error}"
        ) from None
    return xr.Dataset(
        {check_name(n): each.variable for n, each in table.items()}, plain_coords(table)
    )


@dataclass(frozen=True)
class Variable:
    """The shape of a quantity, and labels for its axes where it has them."""

    shape: tuple[int, ...]
    dims: tuple[str, ...] | None = None
    coords: Mapping[str, Any] = field(default_factory=dict)
    ticks: Sequence[Array] = ()
    """Coordinates along each axis, for axes that have no names of their own."""
    attrs: Mapping[str, str] = field(default_factory=dict)
    """Its `units` and `long_name`."""

    @classmethod
    def like(cls, value: Any, shape: tuple[int, ...]) -> "Variable":
        """Takes the labels of `value`, if it has that shape and any."""
        if not isinstance(value, LABELLED) or value.shape != shape:
            return cls(shape)
        if not isinstance(value, xr.DataArray):
            return cls(shape, ticks=[plain_labels(axis) for axis in value.axes])
        attrs = {n: str(value.attrs[n]) for n in ("units", "long_name") if n in value.attrs}
        return cls(shape, tuple(map(str, value.dims)), plain_coords(value), attrs=attrs)

    def label(self, values: Array) -> Any:
        """`values` with whatever labels this variable has, for `arrange`."""
        if self.dims:
            return xr.DataArray(values, self.labels(self.dims), self.dims)
        return xr.DataArray(values, self.ticks).to_pandas() if 0 < len(self.ticks) < 3 else values

    def arrange(self, value: Any, what: str, strict: bool = False) -> Any:
        """Lay a labelled `value` out as this variable is: by its labels, where both have them.

        Unless `strict`, the labels 0, 1, 2, ... may stand for positions.
        """
        if not isinstance(value, LABELLED) or not self.shape:
            return value
        axes = self.axes("")
        if not isinstance(value, xr.DataArray):
            dims = ("member", *axes)[-value.ndim :]
            labels = [plain_labels(axis) for axis in value.axes]
            value = xr.DataArray(real_array(value, what), labels, dims)
        if len(set(value.dims) - set(axes)) > max(0, value.ndim - len(axes)):
            return value.values
        own = xr.Dataset(coords=self.labels(axes)).indexes
        for dim in own.keys() & value.indexes.keys():
            if (order := _matching(own[dim], value.indexes[dim], what, strict)) is not None:
                value = value.isel({dim: order})
        missing = [axis for axis in axes if axis not in value.dims]
        return value.expand_dims(missing).transpose(..., *axes).values

    def labels(self, axes: tuple[str, ...]) -> dict[str, Any]:
        return {**dict(zip(axes, self.ticks, strict=False)), **self.coords}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axes(self, name: str) -> tuple[str, ...]:
        return self.dims or tuple(f"{name}_dim_{axis}" for axis in range(len(self.shape)))


class Layout:
    """Where each variable lies in a flat vector."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = dict(variables)
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name, variable in variables.items():
            self.spans[check_name(name)] = slice(self.size, self.size + variable.size)
            self.size += variable.size

    def split(self, flat: Array) -> dict[str, Array]:
        """Views of `flat`, of shape (..., size), one for each variable."""
        return {
            name: flat[..., span].reshape(flat.shape[:-1] + self.variables[name].shape)
            for name, span in self.spans.items()
        }

    def dataset(self, flat: Array, leading: tuple[str, ...] = ()) -> xr.Dataset:
        """`flat`, of shape (*leading, size), with its labels.

        With no leading axis it may be a variance, so it gets no units.
        """
        data = {}
        for name, values in self.split(flat).items():
            variable = self.variables[name]
            axes = variable.axes(name)
            labels = variable.labels(axes)
            try:
                data[name] = xr.DataArray(values, dims=leading + axes, coords=labels)
                data[name].attrs = dict(variable.attrs) if leading else {}
            except ValueError as error:
                raise InputError(f"The labels of {name!r} do not fit it: {error}") from None
            for label in (*axes, *labels):
                if check_name(label) in self.variables:
                    raise InputError(f"{label!r} names both a variable and a dimension.")
        try:
            return (
                xr.Dataset(data)
                if len(data) == 1
                else xr.merge([data], join="exact", compat="equals")
            )
        except ValueError as error:
            raise InputError(
                f"Variables that share a dimension must agree on it: {error}"
            ) from None

    def empty(self, leading: tuple[str, ...]) -> xr.Dataset:
        """The labels alone: every leading dimension has length 0."""
        return self.dataset(np.empty((*[0] * len(leading), self.size)), leading)


class Labels:
    """Names for the axes of variables, coordinates along them, and units, as a user gives them."""

    def __init__(
        self,
        dims: Mapping[str, Sequence[str]] | None,
        coords: Mapping[str, Any] | None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.units = {name: str(unit) for name, unit in dict(units or {}).items()}
        self.dims, self.coords = (
            dict(dims or {}),
            plain_coords(xr.Dataset(coords=coords)) if coords else {},
        )

    def apply(self, variables: Mapping[str, Variable]) -> Layout:
        labelled = {}
        for name, variable in variables.items():
            dims = self._axes(name, variable)
            own = variable.coords if dims == variable.dims else {}
            coords = {
                label: coord for label, coord in self.coords.items() if set(coord.dims) <= set(dims)
            }
            named = dims if name in self.dims or variable.dims or coords else None
            attrs = {**variable.attrs, **unit_attrs(self.units.get(name))}
            labelled[name] = replace(variable, dims=named, coords={**own, **coords}, attrs=attrs)
        layout = Layout(labelled)
        if any(each.dims for each in labelled.values()):
            layout.empty(("draw",))  # refuses labels that do not fit
        return layout

    def check_used(self, variables: Mapping[str, Variable], more_axes: Sequence[str] = ()) -> None:
        """Refuse a misspelt name, which would otherwise label nothing."""
        for setting, given in (("dims", self.dims), ("units", self.units)):
            for name in given.keys() - variables.keys():
                raise InputError(unknown_name(f"variable in `{setting}`:", name, variables))
        axes = {axis for name, each in variables.items() for axis in self._axes(name, each)}
        for dim in {dim for each in self.coords.values() for dim in each.dims} - {
            *axes,
            *more_axes,
        }:
            raise InputError(unknown_name("dimension in `coords`:", str(dim), axes))

    def _axes(self, name: str, variable: Variable) -> tuple[str, ...]:
        given = self.dims.get(name, variable.axes(name))
        return (given,) if isinstance(given, str) else tuple(given)
