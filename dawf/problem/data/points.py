"""The points of a mesh, in the order of their file."""

from pathlib import Path

import numpy as np

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.problem.data import names
from dawf.problem.data.numbers import Numbers
from dawf.problem.data.options import Options
from dawf.problem.data.sources import about, read_sheet


def read_points(path: Path) -> dict[str, Array]:
    """From a table with the columns x, y and z, or from an array (point, dimension)."""
    with about(path):
        if (array := _bare_array(path)) is not None:
            if array.ndim != 2 or array.shape[1] > 3:
                raise InputError(f"It has shape {array.shape}. Give 1 to 3 numbers for each point.")
            return dict(zip("xyz", finite_array(array, "The points").T, strict=False))
        sheet, points = read_sheet(path, Options()), {}
        if not (axes := [name for name in names.POSITIONS if name in sheet.columns]):
            raise InputError(f"It needs a column x, y or z, and has {list(sheet.columns)}.")
        for axis in axes:
            column = sheet.columns[axis]
            points[axis] = Numbers(sheet, axes, Options()).read(column, "Mend it.")
            for row in column.rows[np.isnan(points[axis])][:1]:
                raise InputError(f"Row {row}, column {column.heading!r}: it is empty.")
        return points


def _bare_array(path: Path) -> Array | None:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            array = np.load(path, mmap_mode="r")
            return array[:, None] if array.ndim == 1 else array
        if suffix in (".txt", ".dat", ".xyz"):
            return np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (ValueError, EOFError) as error:
        if suffix == ".npy":
            raise InputError(f"It is no array of numbers: {error}") from None
    return None
