"""A linear model, as the `advance` of a filtering problem."""

import functools

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError


class Linear:
    """x ← `matrix` x + `offset` at each advance, or dx/dt = `rate` x + `offset` solved exactly."""

    batch_size = 4096

    def __init__(
        self,
        *,
        matrix: ArrayLike | None = None,
        rate: ArrayLike | None = None,
        offset: ArrayLike = 0,
    ) -> None:
        given = rate if matrix is None else matrix
        if given is None or (matrix is not None and rate is not None):
            raise InputError("Give a Linear model either `matrix` or `rate`, and not both.")
        self.continuous = matrix is None
        square = np.atleast_2d(finite_array(given, "A Linear model's matrix"))
        shift = finite_array(offset, "`offset`")
        if square.shape != (len(square),) * 2 or shift.shape not in ((), (len(square),)):
            raise InputError(
                f"A Linear model needs a square matrix and an offset to match, not shapes "
                f"{square.shape} and {shift.shape}."
            )
        # The offset is the last column, which a further state of 1 picks up.
        self._augmented = np.pad(square, (0, 1))
        self._augmented[:-1, -1] = shift

    def __call__(self, states: Array, start: float, stop: float) -> Array:
        step = self._augmented
        if self.continuous:
            step = _exponential(step.tobytes(), len(step), stop - start)
        return states @ step[:-1, :-1].T + step[:-1, -1]


@functools.lru_cache(maxsize=4)
def _exponential(rate: bytes, size: int, span: float) -> Array:
    return scipy.linalg.expm(span * np.frombuffer(rate).reshape(size, size))
