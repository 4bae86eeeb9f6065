"""A run's state and its tables so far, as one file of plain arrays with no pickle."""

import itertools
import json
import zipfile
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.protocols import State, Tables


class StoredArrays(Mapping[str, Array]):
    """The arrays of a file whose names begin with `prefix`, each read when it is asked for."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self._file, self._prefix = np.load(path), prefix

    def __getitem__(self, name: str) -> Array:
        return self._file[self._prefix + name]

    def __iter__(self) -> Iterator[str]:
        prefix = self._prefix
        return (key.removeprefix(prefix) for key in self._file if key.startswith(prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def write_arrays(file: BinaryIO, arrays: Iterable[tuple[str, Array]]) -> None:
    """Like `np.savez`, but with only one array in memory at a time."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)


def write_checkpoint(file: BinaryIO, number: int, state: State, tables: Tables) -> None:
    arrays = {}
    index = []
    for group, table in tables.items():
        for name, variable in table.variables.items():
            index.append((group, name, variable.dims, name in table.coords))
            values = variable.values
            arrays[f"tables/{group}/{name}"] = values.astype(str) if values.dtype == "O" else values
    arrays["tables/index"] = np.array(json.dumps({"commit": number, "variables": index}))
    named = ((f"state/{name}", array) for name, array in state.items())
    write_arrays(file, itertools.chain(named, arrays.items()))


def read_state(path: Path) -> State:
    return ChainMap({}, StoredArrays(path, "state/"))  # type: ignore[arg-type]


def read_tables(path: Path) -> tuple[int, Tables]:
    """The tables, and the number of the commit that they belong to."""
    arrays = StoredArrays(path, "tables/")
    index = json.loads(arrays["index"].item())
    tables: Tables = {}
    for group, name, dims, is_coord in index["variables"]:
        table = tables.setdefault(group, xr.Dataset())
        (table.coords if is_coord else table)[name] = dims, arrays[f"{group}/{name}"]
    return index["commit"], tables
