"""A few values of a large stored array, over many draws or times, in bounded memory."""

import math

import numpy as np
import xarray as xr

from dawf.core.arrays import Array

READ_BYTES = 2**25


def read_columns(array: xr.DataArray, columns: Array, most: float, axis: int = 1) -> Array:
    """The axes after `axis` are flattened to `columns`, and `axis` is thinned to `most` rows."""
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    stride, whole = max(1, math.ceil(length / most)), (slice(None),) * axis
    row_bytes = 8 * math.prod(before) * math.prod(after)
    if row_bytes > READ_BYTES and len(columns) < 100:
        places = zip(*np.unravel_index(columns, after), strict=True)
        parts = [array.variable[*whole, ::stride, *place].values for place in places]
        return np.stack(parts, axis=-1)
    span = stride * max(1, READ_BYTES // (stride * max(1, row_bytes)))
    pieces = [
        array.variable[*whole, first : first + span : stride]
        .values.reshape(*before, -1, math.prod(after))
        .take(columns, axis=-1)
        for first in range(0, length, span)
    ]
    return np.concatenate(pieces, axis=axis)
