"""A fine grid as several coarse ones, interleaved, so that FFTW only meets its fastest sizes.

FFTW has straight-line code for 16, 32, 64 and 128 points, and takes up to twice as long a point for
48, 96, 192 or 256. A grid of n = count·size points is also `count` grids of `size` points, each
shifted by one fine spacing. On one of them, modes that lie `size` apart alias to each other with a
known phase. So the rows of a spectrum are folded into one block of rows for each subgrid, and FFTW
transforms the blocks. The points come out sorted by subgrid, which a pointwise product ignores.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from dawf.core.arrays import Array
from dawf.core.compiled import fused
from dawf.models.fftw import Stage

# (count, size), by rising number of points. Larger grids are four of a smooth size.
FAST_GRIDS: list[tuple[int, int]] = [
    *((1, 8), (1, 16), (1, 20), (1, 32), (3, 12)),
    *((3, 16), (1, 64), (4, 20), (3, 32), (1, 128)),
    *((5, 32), (3, 64), (4, 64), (5, 64), (3, 128), (4, 128)),
]
MOST = 5  # subgrids


class Subgrids:
    """At least `points` points along axis 1 of an array (member, n, column).

    The spectrum has `width` modes: from row 0 before folding, and from row `offset` after
    unfolding. With no aliasing that is under two thirds of the rows, which leaves a block spare.
    """

    def __init__(self, *, points: int, width: int, offset: int) -> None:
        fitting = (grid for grid in FAST_GRIDS if grid[0] * grid[1] >= points)
        smooth_quarter: int = 8 * next_fast_len(-(-points // 32), real=True)
        self.count, self.size = next(fitting, (4, smooth_quarter))
        self.n = self.count * self.size
        self._width, self._offset = width, offset

    def folding(self, array: Array) -> list[Stage]:
        """The calls that turn the modes in `array` into one block for each subgrid, in place."""
        unused_modes = array[:, self._width : max(1, self.count - 1) * self.size]
        clear: Stage = partial(unused_modes.fill, 0)
        if self.count == 1:
            return [clear]
        rows, phases = self._aliases(0)
        return [clear, _mixing(array, rows, phases)]

    def unfolding(self, array: Array) -> list[Stage]:
        """The calls that combine the subgrids' spectra into modes, in place and unnormalised."""
        if self.count == 1:
            return []
        rows, phases = self._aliases(self._offset)
        return [_mixing(array, rows, phases.conj().swapaxes(1, 2))]

    def _aliases(self, first_mode: int) -> tuple[Array, Array]:
        """The sets of rows that alias, (set, row), and their phases, (set, subgrid, mode)."""
        rows = (first_mode + np.arange(self.n).reshape(self.count, self.size).T) % self.n
        shifts, modes = rows[:, :, None] // self.size, rows[:, None, :-1]
        phases = np.exp(2j * np.pi / self.n * (shifts * modes % self.n))
        return rows, phases


def _mixing(array: Array, rows: Array, matrices: Array) -> Stage:
    """A call that multiplies each set of rows by its small matrix, in place."""
    _, outputs, inputs = matrices.shape
    rows = np.pad(rows, [(0, 0), (0, MOST - rows.shape[1])]).astype(np.uint32, order="C")
    matrices = np.pad(matrices, [(0, 0), (0, MOST - outputs), (0, MOST - inputs)])
    return partial(_loop(inputs, outputs), *[array] * MOST, rows, np.ascontiguousarray(matrices))


@cache
def _loop(inputs: int, outputs: int) -> Callable[..., None]:
    """Compiled for one shape of matrix, so that the branches vanish.

    It takes the same array once for every row of a set, because the compiler uses vector
    instructions only if it sees them as separate arrays.
    """

    @fused
    def loop(
        a: Array, b: Array, c: Array, d: Array, e: Array, rows: Array, matrices: Array
    ) -> None:
        for m in range(len(a)):
            for s in range(len(rows)):
                ia, ib, ic, id_, ie = _five(rows[s])
                wa, wb, wc = _five(matrices[s, 0]), _five(matrices[s, 1]), _five(matrices[s, 2])
                wd, we = _five(matrices[s, 3]), _five(matrices[s, 4])
                for j in range(a.shape[2]):
                    x = a[m, ia, j], b[m, ib, j], c[m, ic, j], d[m, id_, j], e[m, ie, j]
                    a[m, ia, j] = _dot(wa, x, inputs)
                    b[m, ib, j] = _dot(wb, x, inputs)
                    if outputs > 2:
                        c[m, ic, j] = _dot(wc, x, inputs)
                    if outputs > 3:
                        d[m, id_, j] = _dot(wd, x, inputs)
                    if outputs > 4:
                        e[m, ie, j] = _dot(we, x, inputs)

    return loop


@fused
def _five(values: Array) -> tuple[Any, ...]:
    return values[0], values[1], values[2], values[3], values[4]


@fused
def _dot(weights: tuple[complex, ...], values: tuple[complex, ...], count: int) -> complex:
    total = weights[0] * values[0]
    for i in range(1, count):
        total += weights[i] * values[i]
    return total
