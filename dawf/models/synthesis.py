"""From coefficients to values on a uniform grid of any size, and the adjoint of that map."""

from collections.abc import Iterator

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled, fused
from dawf.models import fftw
from dawf.models.spectrum import gather, scatter

# Small grids are transformed several at a time, up to about this many points.
BLOCK_POINTS = 12_000


def synthesize(coefficients: Array, amplitudes: Array, kmax: int, n: int) -> Array:
    """(..., size) -> (..., 2, n, n): the real and imaginary parts of z, as in `spectrum`."""
    fields = coefficients.reshape(-1, coefficients.shape[-1])
    out = np.empty((len(fields), 2, n, n))
    for block, synthesis in _blocks(len(fields), kmax, n, adjoint=False):
        synthesis.apply(fields[block], amplitudes, out[block])
    return out.reshape(*coefficients.shape[:-1], 2, n, n)


def synthesize_adjoint(cotangent: Array, amplitudes: Array, kmax: int) -> Array:
    """(..., 2, n, n) -> (..., size)."""
    n, size = cotangent.shape[-1], 2 * len(amplitudes)
    fields = cotangent.reshape(-1, 2, n, n)
    out = np.empty((len(fields), size))
    for block, synthesis in _blocks(len(fields), kmax, n, adjoint=True):
        synthesis.adjoint(fields[block], amplitudes.conj(), out[block])
    return out.reshape(*cotangent.shape[:-3], size)


def _blocks(fields: int, kmax: int, n: int, adjoint: bool) -> Iterator[tuple[slice, "_Synthesis"]]:
    # A grid too coarse for the modes is read off a finer one, which keeps its values exact.
    fine = n * (2 * kmax // n + 1)
    block = max(1, min(BLOCK_POINTS // fine**2, 16))
    for start in range(0, fields, block):
        count = min(block, fields - start)
        yield slice(start, start + count), fftw.workspace(_Synthesis, kmax, fine, n, count, adjoint)


class _Synthesis:
    """Work arrays for one way only, because each way needs other parts of them to stay zero."""

    def __init__(self, kmax: int, fine: int, n: int, fields: int, adjoint: bool) -> None:
        width = 2 * kmax + 1
        spectrum = fftw.work_array(fields, fine, width)
        mixed, grid = (fftw.work_array(fields, fine, fine)[..., :fine] for _ in range(2))
        self._spectrum, self._grid = (
            spectrum.reshape(fields, -1),
            grid[:, :: fine // n, :: fine // n],
        )
        # Both passes are out of place, so the zeros around the modes or the points stay zero.
        if adjoint:
            self._along_y = fftw.plan(grid, mixed, axis=2, direction="FORWARD")
            self._along_x = fftw.plan(mixed[..., :width], spectrum, axis=1, direction="FORWARD")
        else:
            self._along_x = fftw.plan(spectrum, mixed[..., :width], axis=1, direction="BACKWARD")
            self._along_y = fftw.plan(mixed, grid, axis=2, direction="BACKWARD")
        # The transforms take the first mode to be 0, and it is −kmax.
        turns = kmax * np.add.outer(np.arange(n), np.arange(n)) % n
        self._phase = np.exp(-2j * np.pi / n * turns)

    def apply(self, fields: Array, amplitudes: Array, out: Array) -> None:
        scatter(fields, amplitudes[None], self._spectrum)
        self._along_x()
        self._along_y()
        _split(self._grid, self._phase, out)

    def adjoint(self, fields: Array, conjugates: Array, out: Array) -> None:
        _join(fields, self._phase, self._grid)
        self._along_y()
        self._along_x()
        gather(self._spectrum, 0, conjugates[None], out)


@compiled
def _join(parts: Array, phase: Array, grid: Array) -> None:
    for field in range(len(parts)):
        for i in range(len(phase)):
            for j in range(len(phase)):
                value = complex(parts[field, 0, i, j], parts[field, 1, i, j])
                grid[field, i, j] = value * phase[i, j].conjugate()


@fused
def _split(grid: Array, phase: Array, out: Array) -> None:
    n = len(phase)
    for field in range(len(out)):
        for i in range(n):
            # One loop for each part, because two writes to one array defeat vector code.
            for j in range(n):
                out[field, 0, i, j] = (grid[field, i, j] * phase[i, j]).real
            for j in range(n):
                out[field, 1, i, j] = (grid[field, i, j] * phase[i, j]).imag
