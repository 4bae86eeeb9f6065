"""Array types, and the checks that turn a user's numbers into arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dawf.core.errors import InputError

Array = NDArray[Any]


def real_array(value: Any, what: str) -> Array:
    """A float64 copy of `value`, with masked entries as NaN. `what` names it in errors."""
    try:
        if hasattr(value, "iloc"):  # pandas has a missing value of its own
            value = value.astype(float).to_numpy()
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        return np.ma.filled(np.ma.array(value, dtype=float, copy=True, order="C"), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}.") from None


def finite_array(value: ArrayLike, what: str) -> Array:
    """Like `real_array`, but NaN and infinity are refused."""
    array = real_array(value, what)
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        place = f" at index {list(index)}" if index else ""
        raise InputError(f"{what} must be finite, but is {array[index]}{place}.")
    return array


def positive_number(value: Any, what: str) -> float:
    number = finite_array(value, what)
    if number.ndim or number <= 0:
        raise InputError(f"{what} must be one positive number, not {value!r}.")
    return float(number)


def same(stored: Array, current: Array, tolerance: float = 1e-7) -> bool:
    """Whether two arrays agree. Floats, judged column by column, may differ by the rounding of
    another CPU or library version."""
    if stored.shape != current.shape:
        return False
    if stored.dtype.kind != "f" or current.dtype.kind != "f" or not stored.size:
        return np.array_equal(stored, current)
    finite = np.abs(np.nan_to_num(stored, posinf=0, neginf=0))
    small = np.quantile(finite[finite > 0], 0.25, method="lower") if finite.any() else 0
    allowed = tolerance * (finite.max(axis=0) + 1e-2 * small)
    return bool(np.isclose(stored, current, rtol=0, atol=allowed, equal_nan=True).all())
