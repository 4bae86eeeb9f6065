"""A fine grid as several coarse ones, interleaved, so that FFTW only meets its fastest sizes.

FFTW has straight-line code for 16, 32, 64 and 128 points, and takes up to twice as long a point for
48, 96, 192 or 256. A grid of n = count·size points is also `count` grids of `size` points, each
shifted by one fine spacing. On one of them, modes that lie `size` apart alias to each other with a
known phase. So the rows of a spectrum are folded into one block of rows for each subgrid, and FFTW
transforms the blocks. The points come out sorted by subgrid, which a pointwise product ignores.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit
from scipy.fft import next_fast_len

from dawf.core.arrays import Array
from dawf.models.fftw import Stage

# (count, size), by rising number of points. Larger grids are four of a smooth size.
FAST_GRIDS: list[tuple[int, int]] = [
    *((1, 8), (1, 16), (1, 32)),
    *((3, 16), (1, 64), (4, 20), (3, 32), (1, 128)),
    *((3, 64), (4, 64), (3, 128), (4, 128)),
]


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
        loop: Callable[..., None] = _two_to_three if self.count == 3 else _three_to_four
        return [clear, partial(loop, *[array] * self.count, rows, phases)]

    def unfolding(self, array: Array) -> list[Stage]:
        """The calls that combine the subgrids' spectra into modes, in place and unnormalised."""
        if self.count == 1:
            return []
        rows, phases = self._aliases(self._offset)
        loop: Callable[..., None] = _three_to_two if self.count == 3 else _four_to_three
        return [partial(loop, *[array] * self.count, rows, phases.conj().swapaxes(1, 2).copy())]

    def _aliases(self, first_mode: int) -> tuple[Array, Array]:
        """The sets of rows that alias, (set, row), and their phases, (set, subgrid, mode)."""
        rows = (first_mode + np.arange(self.n).reshape(self.count, self.size).T) % self.n
        shifts, modes = rows[:, :, None] // self.size, rows[:, None, :-1]
        phases = np.exp(2j * np.pi / self.n * (shifts * modes % self.n))
        return rows.astype(np.uint32, order="C"), np.ascontiguousarray(phases)


# Each loop multiplies sets of rows by small matrices. It takes the same array once for every row of
# a set, because the compiler uses vector instructions only if it sees them as separate arrays.
row_loop = njit(nogil=True, cache=True, fastmath={"contract"})


@row_loop
def _two_to_three(a: Array, b: Array, c: Array, rows: Array, phases: Array) -> None:
    for m in range(len(a)):
        for s in range(len(rows)):
            i, j, k = rows[s, 0], rows[s, 1], rows[s, 2]
            ax, ay = phases[s, 0, 0], phases[s, 0, 1]
            bx, by = phases[s, 1, 0], phases[s, 1, 1]
            cx, cy = phases[s, 2, 0], phases[s, 2, 1]
            for column in range(a.shape[2]):
                x, y = a[m, i, column], b[m, j, column]
                a[m, i, column] = ax * x + ay * y
                b[m, j, column] = bx * x + by * y
                c[m, k, column] = cx * x + cy * y


@row_loop
def _three_to_two(a: Array, b: Array, c: Array, rows: Array, phases: Array) -> None:
    for m in range(len(a)):
        for s in range(len(rows)):
            i, j, k = rows[s, 0], rows[s, 1], rows[s, 2]
            ax, ay, az = phases[s, 0, 0], phases[s, 0, 1], phases[s, 0, 2]
            bx, by, bz = phases[s, 1, 0], phases[s, 1, 1], phases[s, 1, 2]
            for column in range(a.shape[2]):
                x, y, z = a[m, i, column], b[m, j, column], c[m, k, column]
                a[m, i, column] = ax * x + ay * y + az * z
                b[m, j, column] = bx * x + by * y + bz * z


@row_loop
def _three_to_four(a: Array, b: Array, c: Array, d: Array, rows: Array, phases: Array) -> None:
    for m in range(len(a)):
        for s in range(len(rows)):
            i, j, k, h = rows[s, 0], rows[s, 1], rows[s, 2], rows[s, 3]
            ax, ay, az = phases[s, 0, 0], phases[s, 0, 1], phases[s, 0, 2]
            bx, by, bz = phases[s, 1, 0], phases[s, 1, 1], phases[s, 1, 2]
            cx, cy, cz = phases[s, 2, 0], phases[s, 2, 1], phases[s, 2, 2]
            dx, dy, dz = phases[s, 3, 0], phases[s, 3, 1], phases[s, 3, 2]
            for column in range(a.shape[2]):
                x, y, z = a[m, i, column], b[m, j, column], c[m, k, column]
                a[m, i, column] = ax * x + ay * y + az * z
                b[m, j, column] = bx * x + by * y + bz * z
                c[m, k, column] = cx * x + cy * y + cz * z
                d[m, h, column] = dx * x + dy * y + dz * z


@row_loop
def _four_to_three(a: Array, b: Array, c: Array, d: Array, rows: Array, phases: Array) -> None:
    for m in range(len(a)):
        for s in range(len(rows)):
            i, j, k, h = rows[s, 0], rows[s, 1], rows[s, 2], rows[s, 3]
            ax, ay, az, aw = phases[s, 0, 0], phases[s, 0, 1], phases[s, 0, 2], phases[s, 0, 3]
            bx, by, bz, bw = phases[s, 1, 0], phases[s, 1, 1], phases[s, 1, 2], phases[s, 1, 3]
            cx, cy, cz, cw = phases[s, 2, 0], phases[s, 2, 1], phases[s, 2, 2], phases[s, 2, 3]
            for column in range(a.shape[2]):
                x, y, z, w = a[m, i, column], b[m, j, column], c[m, k, column], d[m, h, column]
                a[m, i, column] = ax * x + ay * y + az * z + aw * w
                b[m, j, column] = bx * x + by * y + bz * z + bw * w
                c[m, k, column] = cx * x + cy * y + cz * z + cw * w
