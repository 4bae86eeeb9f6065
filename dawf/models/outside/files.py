"""The files that a solver reads and writes."""

import csv
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError, SolveFailed, unknown_name
from dawf.core.model import was_cut_short

MAX_OUTPUT_BYTES = 2**30
NETCDF = (".nc", ".nc4")
STALE = 10**9  # a time of writing, in 2001
FORTRAN_EXPONENT = re.compile(r"^([-+]?[\d.]+)[dD]")


def inside(name: str) -> str:
    """A file outside a solve's folder would be shared by all solves, and could be stale."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise InputError(f"{name!r} must be a path within the folder of a solve, such as out.txt.")
    return name


def as_text(values: Any, separator: str = " ") -> str:
    """With every digit. A matrix has a line for each row."""
    array = np.asarray(values)
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1).tolist() if array.size else []
    return "\n".join(separator.join(map(str, row)) for row in rows)


def write_array(path: Path, name: str, values: Any) -> None:
    suffix, array = path.suffix.lower(), np.asarray(values)
    if suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, array.astype(str) if array.dtype == object else array)
    elif suffix == ".bin":
        path.write_bytes(array.astype(float).tobytes())
    elif suffix in NETCDF:
        labelled = values if isinstance(values, xr.DataArray) else xr.DataArray(array)
        path.write_bytes(labelled.to_dataset(name=name).to_netcdf(engine="scipy"))
    else:
        lines = array.reshape(-1, 1) if array.ndim < 2 else array
        path.write_text(as_text(lines, "," if suffix == ".csv" else " ") + "\n", "utf-8")


class Output(NamedTuple):
    """A file and, from "out.csv:a,b" or "out.nc:a", the columns or variables to take from it."""

    file: str
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Output":
        file, _, parts = text.partition(":")
        return cls(inside(file), tuple(each.strip() for each in parts.split(",") if each.strip()))

    def mark_stale(self, folder: Path) -> None:
        """For a file that is also an input, so that it is seen whether the solver writes it."""
        if (path := folder / self.file).exists():
            os.utime(path, (STALE, STALE))

    def read(self, folder: Path) -> Any:
        path = folder / self.file
        if not path.is_file() or (status := path.stat()).st_mtime == STALE:
            raise SolveFailed(f"The solver did not write {self.file}.")
        if not path.resolve().is_relative_to(folder.resolve()):
            raise SolveFailed(f"{self.file} is a link out of the solve's folder, so may be stale.")
        if status.st_size > MAX_OUTPUT_BYTES:
            raise SolveFailed(f"{self.file} is past the limit of 1 GiB.")
        try:
            return self._parse(path)
        except InputError:
            raise
        except (ValueError, EOFError, csv.Error, OSError) as error:
            if was_cut_short(error):
                raise
            advice = " If the solver writes a file, name that in `output`." * (
                self.file == "stdout"
            )
            raise SolveFailed(f"{self.file} cannot be read: {error}{advice}") from None

    def _parse(self, path: Path) -> Any:
        suffix = path.suffix.lower()
        if suffix in NETCDF:
            return self._netcdf(path)
        if suffix == ".npy":
            return self._columns(np.array(np.load(path, mmap_mode="r")), [])
        if suffix == ".bin":
            return np.frombuffer(path.read_bytes())
        header, values = _text_table(path.read_text("utf-8-sig"), suffix == ".csv")
        if len(header) > 1 and not self.parts:
            return pd.DataFrame(values, columns=header)
        return self._columns(values, header)

    def _columns(self, values: Array, header: list[str]) -> Array:
        """By name, or by number from 1."""
        if not self.parts:
            return values.squeeze()
        known = header or [str(n + 1) for n in range(values.shape[1] if values.ndim == 2 else 0)]
        return values[:, [known.index(self._known(each, known)) for each in self.parts]].squeeze()

    def _netcdf(self, path: Path) -> Any:
        with xr.open_dataset(path, decode_times=False, decode_timedelta=False) as dataset:
            known = list(map(str, dataset.data_vars))
            fields = {
                each: dataset[self._known(each, known)].load() for each in self.parts or known
            }
        if len(fields) == 1:
            return next(iter(fields.values()))
        return np.stack(list(fields.values()), axis=-1) if self.parts else fields

    def _known(self, name: str, known: list[str]) -> str:
        if name not in known:
            raise InputError(unknown_name(f"column or variable in {self.file}:", name, known))
        return name


def _text_table(text: str, commas: bool) -> tuple[list[str], Array]:
    """The header, if the first line is words, and the numbers. Ragged lines give one long list."""
    lines = [line.partition("#")[0] for line in text.splitlines()]
    marks = [each for each in "\t,;" if commas and any(each in line for line in lines)]
    cut = (
        csv.reader(lines, delimiter=marks[-1], skipinitialspace=True)
        if marks
        else map(str.split, lines)
    )
    rows = [row for row in cut if any(map(str.strip, row))]
    header = [] if not rows or any(map(_is_number, rows[0])) else rows.pop(0)
    widths = {len(row) for row in rows}
    if not rows or (header and widths != {len(header)}):
        raise ValueError("it holds no table of numbers.")
    wordy = {n for n in range(len(header)) if not any(_is_number(row[n]) for row in rows)}
    if wordy:  # such a column may be a remark, and fails the solve only if it is needed
        rows = [["" if n in wordy else cell for n, cell in enumerate(row)] for row in rows]
    values = np.array([_number(cell) for row in rows for cell in row])
    shape = (len(rows), -1) if len(widths) == 1 else (-1,)
    return [each.strip() for each in header], values.reshape(shape)


def _number(text: str) -> float:
    try:
        return float(text.strip() or "nan")
    except ValueError:
        return float(FORTRAN_EXPONENT.sub(r"\1e", text))


def _is_number(text: str) -> bool:
    try:
        _number(text)
    except ValueError:
        return False
    return bool(text.strip())
