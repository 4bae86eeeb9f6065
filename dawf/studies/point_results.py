"""A point's result, as flat numbers and a text that describes their shapes and labels."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.variables import Layout, Variable, check_name, plain_coords

MAX_VALUES = 10**6


def flattened(result: Any) -> tuple[str, Array]:
    # Building a Dataset would cost a tenth of a quick point.
    if type(result) is dict and result and all(isinstance(x, int | float) for x in result.values()):
        return _of_scalars(tuple(result)), np.array(list(result.values()), float)
    table = _as_table(result)
    variables = table.variables
    shapes = {name: (variables[name].shape, variables[name].dims) for name in table.data_vars}
    coords = {
        name: (each.dims, each.values.tolist(), each.dtype.str)
        for name, each in plain_coords(table).items()
    }
    values = np.concatenate([variables[name].values for name in shapes], None, dtype=float)
    return json.dumps([shapes, coords], default=str), values


def layout_of(description: str) -> Layout:
    shapes, texts = json.loads(description)
    coords = {name: (dims, np.array(each, kind)) for name, (dims, each, kind) in texts.items()}
    return Layout(
        {
            name: Variable(
                tuple(shape),
                tuple(dims),
                {label: each for label, each in coords.items() if set(each[0]) <= set(dims)},
            )
            for name, (shape, dims) in shapes.items()
        }
    )


@functools.lru_cache(maxsize=4)
def _of_scalars(names: tuple[str, ...]) -> str:
    return flattened(_as_table(dict.fromkeys(names, 0.0)))[0]


def _as_table(result: Any) -> xr.Dataset:
    if isinstance(result, xr.DataTree):
        result = result.to_dataset()
    if not isinstance(result, Mapping) or not result:
        raise InputError(f"A sweep's function must return a Dataset or a mapping, not {result!r}.")
    try:
        table = result if isinstance(result, xr.Dataset) else xr.Dataset(result)
    except ValueError as error:
        raise InputError(f"A point's arrays need named dimensions: {error}") from None
    if sum(each.size for each in table.data_vars.values()) > MAX_VALUES:
        raise InputError(f"A point may return at most {MAX_VALUES:,} values. Sum them up first.")
    for name, each in table.data_vars.items():
        if each.dtype.kind not in "biuf":
            raise InputError(f"A point's {check_name(name)!r} must be numbers, not {each.dtype}.")
    return table.drop_vars([name for name, each in table.coords.items() if not each.ndim]).compute()
