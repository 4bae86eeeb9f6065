"""From any source of data to a sheet."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.errors import InputError
from dawf.problem.data import cells, names
from dawf.problem.data.options import Options
from dawf.problem.data.sheet import Sheet

WORKBOOKS = (".xlsx", ".xlsm")
NETCDF = (".nc", ".nc4", ".netcdf", ".cdf")


@contextmanager
def about(source: Any) -> Iterator[None]:
    """Begin every refusal with the name of the file."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The data"
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def read_sheet(source: Any, options: Options) -> Sheet:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "value")
    if isinstance(source, xr.Dataset):
        return _of_dataset(source, options)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "value")
    if isinstance(source, pd.DataFrame):
        return _of_frame(source, options)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give a path, or a pandas or xarray object, not {type(source).__name__}.")
    path = Path(source).expanduser().resolve(strict=True)
    suffix = Path(source).suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError("Save it as .xlsx or as CSV.")
    if suffix in WORKBOOKS:
        return Sheet.of_cells(cells.workbook_cells(path, options), options)
    if suffix in NETCDF or path.is_dir():
        with _open_dataset(path) as dataset:
            return _of_dataset(dataset, options)
    table, separator = cells.text_cells(path, options)
    return Sheet.of_cells(table, options, separator)


def _open_dataset(path: Path) -> xr.Dataset:
    engine: dict[str, Any] = {"engine": "zarr", "consolidated": False} if path.is_dir() else {}
    try:
        return xr.open_dataset(
            path,
            decode_coords="all",
            decode_timedelta=False,
            create_default_indexes=False,
            **engine,
        )
    except ValueError as error:
        reason = str(error).partition(". ")[0]
        raise InputError(f"It cannot be read as NetCDF or Zarr: {reason}.") from None


def _of_frame(frame: pd.DataFrame, options: Options) -> Sheet:
    """Rows are counted from 0, as pandas does. An index counts if it has a name or holds dates."""
    index = frame.index
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        frame = frame.rename_axis(index.name or "time")
    elif index.dtype.kind not in "iu" and index.nlevels == 1:
        frame = frame.rename_axis(index.name or "index")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return Sheet.of_frame(frame.reset_index(named).reset_index(drop=True), options)


def _of_dataset(dataset: xr.Dataset, options: Options) -> Sheet:
    """A row for each point of the values' dimensions. Smaller variables become labels."""
    wanted = [options.value] if isinstance(options.value, str) else options.value or ()
    fields = [each for n, each in dataset.items() if names.key(n) in map(names.key, wanted)]
    widest = max(fields or dataset.values(), key=lambda each: each.ndim, default=None)
    if widest is None or not widest.ndim:
        raise InputError("It has no variable with a dimension.")
    times = {names.key(options.time)} if options.time else {*names.ROLES["time"], "t"}
    dims = sorted(map(str, widest.dims), key=lambda dim: names.key(dim) not in times)
    sizes = {dim: dataset.sizes[dim] for dim in dims}
    kept = {
        str(name): each
        for name, each in dataset.variables.items()
        if each.dims and set(each.dims) <= set(dims)
    }
    cells.check_size(math.prod(sizes.values()) * len(kept), len(kept))
    frame = pd.DataFrame({name: _flat(each.set_dims(sizes)) for name, each in kept.items()})
    sheet = Sheet.of_frame(frame, options)
    for name, variable in kept.items():
        column = sheet.columns[sheet.find(name, "value")]
        column.unit = str(variable.attrs.get("units", column.unit))
        column.long_name = str(variable.attrs.get("long_name", ""))
        column.is_label = name in dataset.coords or variable.ndim < len(dims)
    whole = len(column.rows) == len(frame)
    sheet.grid = sizes if len(dims) > 1 and whole else {}
    return sheet


def _flat(variable: xr.Variable) -> Any:
    values = variable.values.ravel()
    return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
