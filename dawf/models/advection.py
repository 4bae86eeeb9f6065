"""The nonlinear term −B(u, u) of periodic flow, free of aliasing, in two complex transforms.

With z = u + iv, the square z² = (u² − v²) + 2i·uv is the traceless part of the tensor u⊗u, and the
trace only changes the pressure. So −B is the projection of −½(∂x − i∂y) z² on the basis.

The spectrum of z is stored shifted by kmax along both axes. The kept modes are then one block, at
0 to 2·kmax before squaring and at kmax to 3·kmax after, and the transforms skip the other rows.
"""

from functools import partial

import numpy as np
from numba import njit

from dawf.core.arrays import Array
from dawf.models import fftw
from dawf.models.spectrum import half_plane, scatter, velocity_amplitudes
from dawf.models.subgrids import Subgrids

# Members are advanced together up to about this many grid points, which stay in the cache.
BLOCK_POINTS = 20_000


class Advection:
    """Writes −B(u, u) for some members. It is fastest with `block` of them at a time."""

    def __init__(self, *, kmax: int, length: float) -> None:
        self.kmax = kmax
        n = _subgrids(kmax).n
        self.block = max(1, min(BLOCK_POINTS // n**2, 16))
        self._amplitudes = velocity_amplitudes(kmax)
        divergence = 1j * (np.pi / length) * (half_plane(kmax) @ [1, -1j])
        self._projection = -divergence * self._amplitudes.conj() / n**2

    def __call__(self, state: Array, out: Array) -> None:
        square = fftw.workspace(_SpectralSquare, self.kmax, len(state))
        scatter(state, self._amplitudes, square.spectrum)
        for stage in square.stages:
            stage()
        _gather(square.spectrum, square.product_start, self._projection, out)


def _subgrids(kmax: int) -> Subgrids:
    """A grid on which a product of kept modes cannot alias to a kept mode."""
    return Subgrids(points=3 * kmax + 1, width=2 * kmax + 1, offset=kmax)


class _SpectralSquare:
    """Its stages take z's modes at the start of `spectrum` to those of z² at `product_start`."""

    def __init__(self, kmax: int, members: int) -> None:
        grids = _subgrids(kmax)
        count, size, n = grids.count, grids.size, grids.n
        width = 2 * kmax + 1
        narrow = fftw.work_array(members, n, width)  # (member, k₁ or x, k₂)
        wide = fftw.work_array(members, n, n)  # (member, k₂ or y, x)
        self.spectrum, self.product_start = narrow.reshape(members, -1), kmax * width

        narrow_blocks = narrow.reshape(members, count, size, width)
        wide_blocks = wide.reshape(members, count, size, -1)[..., :n]

        def transposed(start: int) -> Array:
            """Some rows of `wide`, indexed like `narrow_blocks`."""
            rows = wide[:, start : start + width, :n]
            return np.moveaxis(rows.reshape(members, width, count, size), 1, -1)

        self.stages: tuple[fftw.Stage, ...] = (
            *grids.folding(narrow),
            fftw.plan(narrow_blocks, transposed(0), axis=2, direction="BACKWARD"),
            *grids.folding(wide),
            fftw.plan(wide_blocks, wide_blocks, axis=2, direction="BACKWARD"),
            partial(_square, wide.reshape(-1)),
            fftw.plan(wide_blocks, wide_blocks, axis=2, direction="FORWARD"),
            *grids.unfolding(wide),
            fftw.plan(transposed(kmax), narrow_blocks, axis=2, direction="FORWARD"),
            *grids.unfolding(narrow),
        )


@njit(nogil=True, cache=True, fastmath={"contract"})
def _square(z: Array) -> None:
    for i in range(len(z)):
        z[i] *= z[i]


@njit(nogil=True, cache=True, fastmath={"contract"})
def _gather(spectra: Array, start: int, projection: Array, out: Array) -> None:
    half = len(projection)
    for member in range(len(out)):
        pairs, spectrum = out[member].view(np.complex128), spectra[member, start:]
        for mode in range(half):
            plus = projection[mode] * spectrum[np.uintp(half + 1 + mode)]
            minus = projection[mode] * spectrum[np.uintp(half - 1 - mode)]
            pairs[mode] = plus.conjugate() - minus
