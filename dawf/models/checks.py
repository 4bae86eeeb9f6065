"""Checks of a model's input, cheap enough to run on every solve."""

from numbers import Integral
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError


def count(value: Any, what: str, *, limit: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= limit:
        raise InputError(f"{what} must be a whole number from 1 to {limit:,}, not {value!r}.")
    return int(value)


def finite_view(value: ArrayLike, what: str) -> Array:
    """Like `finite_array`, but with no copy of an array that the compiled loops can take."""
    # Numba would compile each loop anew for a strided, unaligned or read-only array.
    if (
        type(value) is np.ndarray
        and value.dtype == np.float64
        and value.flags.carray
        and _all_finite(value.ravel())
    ):
        return value
    return finite_array(value, what)


@njit(nogil=True, cache=True)
def _all_finite(values: Array) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= abs(values[i]) < np.inf
    return finite


def coefficient_array(value: ArrayLike, what: str, size: int) -> Array:
    """Finite coefficients of shape (..., size)."""
    array = finite_view(value, what)
    if array.shape[-1:] != (size,):
        raise InputError(
            f"The last axis of {what} must hold the {size} coefficients of the basis, "
            f"but the shape is {array.shape}."
        )
    return array


def cotangent_array(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A finite cotangent for outputs of shape (..., *shape)."""
    array = finite_view(value, "cotangent")
    if array.shape[-len(shape) :] != shape:
        raise InputError(
            f"The shape of cotangent must end in {shape}, like the output's, but is {array.shape}."
        )
    return array


def check_directions(directions: Array, what: str, members: int, shape: tuple[int, ...]) -> None:
    """Derivatives take one direction for each member of the base point, or many for a lone one."""
    if directions.shape[1:] != shape or members not in (1, len(directions)):
        wanted = ", ".join(map(str, ("direction" if members == 1 else members, *shape)))
        raise InputError(
            f"{what} must have the shape ({wanted}), not {directions.shape}. Only a base point of "
            "one member takes any number of directions."
        )


def velocity_array(value: ArrayLike, what: str) -> Array:
    """Finite velocity fields of shape (..., 2, n, n)."""
    array = finite_view(value, what)
    if array.ndim < 3 or array.shape[-3] != 2 or not 0 < array.shape[-2] == array.shape[-1]:
        raise InputError(
            f"{what} must hold two components on a square grid, with shape (..., 2, n, n), "
            f"but the shape is {array.shape}."
        )
    return array
