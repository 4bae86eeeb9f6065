"""Named, labelled variables packed side by side in one flat vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError

MAX_NAME_LENGTH = 200
RESERVED_NAMES = ("chain", "draw", "failure", ".", "..", "zarr.json")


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


@dataclass(frozen=True)
class Variable:
    """The shape of a quantity, and labels for its axes where it has them."""

    shape: tuple[int, ...]
    dims: tuple[str, ...] | None = None
    coords: Mapping[str, Any] = field(default_factory=dict)
    ticks: Sequence[Array] = ()
    """Coordinates along each axis, for axes that have no names of their own."""

    @classmethod
    def like(cls, value: Any, shape: tuple[int, ...]) -> "Variable":
        """Takes the labels of `value`, if it is a DataArray of that shape."""
        if not isinstance(value, xr.DataArray) or value.shape != shape:
            return cls(shape)
        coords = {str(name): coord.variable for name, coord in value.coords.items()}
        return cls(shape, tuple(map(str, value.dims)), coords)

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
        """`flat`, of shape (*leading, size), with its labels."""
        data = {}
        for name, values in self.split(flat).items():
            variable = self.variables[name]
            axes = variable.axes(name)
            labels = {**dict(zip(axes, variable.ticks, strict=False)), **variable.coords}
            try:
                data[name] = xr.DataArray(values, dims=leading + axes, coords=labels)
            except ValueError as error:
                raise InputError(f"The labels of {name!r} do not fit it: {error}") from None
            for label in (*axes, *labels):
                if check_name(label) in self.variables:
                    raise InputError(f"{label!r} names both a variable and a dimension.")
        try:
            return xr.merge([data], join="exact", compat="equals")
        except ValueError as error:
            raise InputError(
                f"Variables that share a dimension must agree on it: {error}"
            ) from None

    def empty(self, leading: tuple[str, ...]) -> xr.Dataset:
        """The labels alone: every leading dimension has length 0."""
        return self.dataset(np.empty((*[0] * len(leading), self.size)), leading)
