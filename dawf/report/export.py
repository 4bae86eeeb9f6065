"""A result as NetCDF, or its estimates as CSV."""

import json
import os
import re
from pathlib import Path
from typing import Any

import xarray as xr

from dawf.core.errors import InputError
from dawf.report.estimates import estimates
from dawf.report.output import new_file
from dawf.report.view import View

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def export(result: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """A name that ends in .nc gets every group, and one in .csv the table of `estimates`."""
    path = Path(path).expanduser()
    if (write := {".nc": _netcdf, ".csv": _csv}.get(path.suffix.lower())) is None:
        raise InputError(f"The name of an export must end in .nc or .csv, unlike {path.name!r}.")
    view = View.of(result)
    with new_file(path, overwrite) as scratch:
        write(view, scratch)


def _csv(view: View, path: Path) -> None:
    if (table := estimates(view)).empty:
        raise InputError("The run has no estimates for a table, or none yet. A .nc file takes all.")
    for name in table.columns[[each.kind not in "biufM" for each in table.dtypes]]:
        table[name] = table[name].map(_inert)
    # The mark tells Excel that this is UTF-8.
    table.rename(columns=_inert).to_csv(path, index=False, encoding="utf-8-sig")


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that looks like a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _netcdf(view: View, path: Path) -> None:
    import dask

    groups = {node.path: _for_netcdf(node.to_dataset(inherit=False)) for node in view.tree.subtree}
    with dask.config.set(scheduler="synchronous"):  # a chunk at a time
        xr.DataTree.from_dict(groups).to_netcdf(path, engine="netcdf4")


def _for_netcdf(table: xr.Dataset) -> xr.Dataset:
    large = {
        name: each.chunk(each.encoding.get("preferred_chunks", "auto"))
        for name, each in table.items()
        if each.dtype.kind in "biuf" and each.nbytes > 2**24
    }
    table = table.assign(large).drop_encoding()
    for name, each in table.variables.items():
        if each.dtype.kind == "T":
            table[name] = each.astype(object)
    # NetCDF names must begin with a letter or a digit, and may not end in a space.
    odd = [n for n in {*table.variables, *table.dims} if not re.fullmatch(r"\w(.*\S)?", str(n))]
    table = table.rename({name: f"_{name}_" for name in odd})
    table.attrs = {
        name: each if type(each) in (str, int, float) else json.dumps(each, default=str)
        for name, each in table.attrs.items()
    }
    return table
