"""From coefficients to values on a uniform grid of any size."""

import numpy as np
from numba import njit

from dawf.core.arrays import Array
from dawf.models import fftw
from dawf.models.spectrum import half_plane

# Small grids are transformed several at a time, up to about this many points.
BLOCK_POINTS = 12_000


def synthesize(coefficients: Array, amplitudes: Array, kmax: int, n: int) -> Array:
    """(..., size) -> (..., 2, n, n): the real and imaginary parts of z, as in `spectrum`."""
    pairs = coefficients.view(complex).reshape(-1, len(amplitudes))
    out = np.empty((len(pairs), 2, n, n))
    block = max(1, min(BLOCK_POINTS // n**2, 16))
    for start in range(0, len(pairs), block):
        fields = pairs[start : start + block]
        synthesis = fftw.workspace(_Synthesis, kmax, n, len(fields))
        synthesis(fields, amplitudes, out[start : start + block])
    return out.reshape(*coefficients.shape[:-1], 2, n, n)


class _Synthesis:
    def __init__(self, kmax: int, n: int, fields: int) -> None:
        spectrum, self._grid = fftw.work_array(fields, n, n), fftw.work_array(fields, n, n)
        self._spectrum = spectrum.reshape(fields, -1)
        k = half_plane(kmax)
        self._plus, self._minus = (
            np.ravel_multi_index(tuple(side.T % n), spectrum.shape[1:]).astype(np.uint32)
            for side in (k, -k)
        )
        source, grid = spectrum[:, :, :n], self._grid[:, :, :n]
        self._along_x = fftw.plan(source, grid, axis=1, direction="BACKWARD")
        self._along_y = fftw.plan(grid, grid, axis=2, direction="BACKWARD")

    def __call__(self, pairs: Array, amplitudes: Array, out: Array) -> None:
        _fold(pairs, amplitudes, self._plus, self._minus, self._spectrum)
        self._along_x()
        self._along_y()
        _split(self._grid, out)


@njit(nogil=True, cache=True)
def _fold(pairs: Array, amplitudes: Array, plus: Array, minus: Array, spectra: Array) -> None:
    """Modes that a coarse grid cannot tell apart add up, which keeps its point values exact."""
    for field in range(len(pairs)):
        c, spectrum = pairs[field], spectra[field]
        spectrum[:] = 0
        for mode in range(len(c)):
            spectrum[plus[mode]] += amplitudes[mode] * c[mode].conjugate()
            spectrum[minus[mode]] += amplitudes[mode] * c[mode]


@njit(nogil=True, cache=True)
def _split(grid: Array, out: Array) -> None:
    n = out.shape[-1]
    for field in range(len(out)):
        for i in range(n):
            for j in range(n):
                out[field, 0, i, j] = grid[field, i, j].real
                out[field, 1, i, j] = grid[field, i, j].imag
