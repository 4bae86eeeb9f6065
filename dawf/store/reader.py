"""Reading what is committed, while a writer may be at work."""

import os
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import ZarrStore

from dawf.core.errors import InputError
from dawf.store.checkpoint import read_tables
from dawf.store.journal import Commit, Journal


def open(store: str | os.PathLike[str]) -> xr.DataTree:
    """What a run has committed so far, finished or not. Large arrays are read when used."""
    journal = Journal(Path(store).expanduser().absolute())
    while True:
        commit = journal.read()
        if commit.finished:
            return xr.open_datatree(journal.store, engine="zarr", cache=False)
        number, tables = read_tables(journal.checkpoint(commit.slot))
        # The numbers differ only if the writer has since come round to this slot again.
        if number == commit.number or journal.read() == commit:
            groups = {"/": xr.Dataset(attrs=commit.attrs)} | tables
            for name in (*commit.constants, *commit.lengths):
                groups[name] = _open_group(journal.store, name, commit)
            return xr.DataTree.from_dict(groups)


def _open_group(store: Path, group: str, commit: Commit) -> xr.Dataset:
    """Each array is cut on its own: while a run is being extended, their lengths may differ."""
    backend = ZarrStore.open_group(store, group=group, consolidated=False)
    dim, length = commit.lengths.get(group, ("", 0))
    variables = {
        name: variable.isel({dim: slice(length)}, missing_dims="ignore")
        for name, variable in backend.get_variables().items()
    }
    return xr.decode_cf(xr.Dataset(variables, attrs=backend.get_attrs()))


def opened(result: Any) -> xr.DataTree:
    if isinstance(result, str | os.PathLike):
        return open(result)
    if not isinstance(result, xr.DataTree):
        raise InputError(f"Give a run's result or its store, not {type(result).__name__}.")
    return result
