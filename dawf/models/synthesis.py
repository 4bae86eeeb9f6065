"""From coefficients to values on a uniform grid of any size."""

import numpy as np
from numba import njit

from dawf.core.arrays import Array
from dawf.models import fftw
from dawf.models.spectrum import scatter

# Small grids are transformed several at a time, up to about this many points.
BLOCK_POINTS = 12_000


def synthesize(coefficients: Array, amplitudes: Array, kmax: int, n: int) -> Array:
    """(..., size) -> (..., 2, n, n): the real and imaginary parts of z, as in `spectrum`."""
    fields = coefficients.reshape(-1, coefficients.shape[-1])
    out = np.empty((len(fields), 2, n, n))
    # A grid too coarse for the modes is read off a finer one, which keeps its values exact.
    fine = n * (2 * kmax // n + 1)
    block = max(1, min(BLOCK_POINTS // fine**2, 16))
    for start in range(0, len(fields), block):
        some = fields[start : start + block]
        synthesis = fftw.workspace(_Synthesis, kmax, fine, n, len(some))
        synthesis(some, amplitudes, out[start : start + block])
    return out.reshape(*coefficients.shape[:-1], 2, n, n)


class _Synthesis:
    def __init__(self, kmax: int, fine: int, n: int, fields: int) -> None:
        width = 2 * kmax + 1
        spectrum = fftw.work_array(fields, fine, width)
        mixed, grid = (fftw.work_array(fields, fine, fine)[..., :fine] for _ in range(2))
        self._spectrum, self._grid = (
            spectrum.reshape(fields, -1),
            grid[:, :: fine // n, :: fine // n],
        )
        # Both passes are out of place, so the zeros around the modes stay zero.
        self._along_x = fftw.plan(spectrum, mixed[..., :width], axis=1, direction="BACKWARD")
        self._along_y = fftw.plan(mixed, grid, axis=2, direction="BACKWARD")
        # The transforms take the first mode to be 0, and it is −kmax.
        turns = kmax * np.add.outer(np.arange(n), np.arange(n)) % n
        self._phase = np.exp(-2j * np.pi / n * turns)

    def __call__(self, fields: Array, amplitudes: Array, out: Array) -> None:
        scatter(fields, amplitudes, self._spectrum)
        self._along_x()
        self._along_y()
        _split(self._grid, self._phase, out)


@njit(nogil=True, cache=True, fastmath={"contract"})
def _split(grid: Array, phase: Array, out: Array) -> None:
    n = len(phase)
    for field in range(len(out)):
        for i in range(n):
            # One loop for each part, because two writes to one array defeat vector code.
            for j in range(n):
                out[field, 0, i, j] = (grid[field, i, j] * phase[i, j]).real
            for j in range(n):
                out[field, 1, i, j] = (grid[field, i, j] * phase[i, j]).imag
