"""A run's state and its tables so far, as one file of plain arrays with no pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.protocols import State, Tables


def write_arrays(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, prefix: str = "") -> State:
    with np.load(path) as file:
        return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}


def write_checkpoint(file: BinaryIO, number: int, state: State, tables: Tables) -> None:
    arrays = {f"state/{name}": array for name, array in state.items()}
    index = []
    for group, table in tables.items():
        for name, variable in table.variables.items():
            index.append((group, name, variable.dims, name in table.coords))
            values = variable.values
            arrays[f"tables/{group}/{name}"] = values.astype(str) if values.dtype == "O" else values
    arrays["tables/index"] = np.array(json.dumps({"commit": number, "variables": index}))
    write_arrays(file, arrays)


def read_state(path: Path) -> State:
    return read_arrays(path, "state/")


def read_tables(path: Path) -> tuple[int, Tables]:
    """The tables, and the number of the commit that they belong to."""
    arrays = read_arrays(path, "tables/")
    index = json.loads(arrays["index"].item())
    tables: Tables = {}
    for group, name, dims, is_coord in index["variables"]:
        table = tables.setdefault(group, xr.Dataset())
        (table.coords if is_coord else table)[name] = dims, arrays[f"{group}/{name}"]
    return index["commit"], tables
