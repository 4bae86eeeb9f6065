"""The nonlinear term −B(u, u) of periodic flow, free of aliasing, in two complex transforms.

With z = u + iv, the square z² = (u² − v²) + 2i·uv is the traceless part of the tensor u⊗u, and the
trace only changes the pressure. So −B is the projection of −½(∂x − i∂y) z² on the basis.

The spectrum of z is stored shifted by kmax along both axes. The kept modes are then one block, at
0 to 2·kmax before squaring and at kmax to 3·kmax after, and the transforms skip the other rows.
"""

import numpy as np
from numba import njit
from scipy.fft import next_fast_len

from dawf.core.arrays import Array
from dawf.models import fftw
from dawf.models.spectrum import half_plane, velocity_amplitudes

# The sizes for which FFTW_ESTIMATE finds a plan that beats all larger sizes.
FAST_GRIDS = (4, 8, 12, 16, 20, 32, 48, 64, 80, 96, 128, 160, 200, 224, 240, 256, 280, 320)

# Members are advanced together up to about this many grid points, which stay in the cache.
BLOCK_POINTS = 10_000


def transform_grid(kmax: int) -> int:
    """A fast grid on which a product of kept modes cannot alias to a kept mode."""
    least = 3 * kmax + 1
    return next((n for n in FAST_GRIDS if n >= least), 8 * next_fast_len(-(-least // 8), real=True))


class Advection:
    """Writes −B(u, u) for a block of up to `block` members."""

    def __init__(self, *, kmax: int, length: float) -> None:
        self.kmax = kmax
        self.n = transform_grid(kmax)
        self.block = max(1, min(BLOCK_POINTS // self.n**2, 16))
        self._amplitudes = velocity_amplitudes(kmax)
        divergence = 1j * (np.pi / length) * (half_plane(kmax) @ [1, -1j])
        self._projection = -divergence * self._amplitudes.conj() / self.n**2

    def __call__(self, state: Array, out: Array) -> None:
        work = fftw.workspace(_Transforms, self.kmax, self.n, len(state))
        _scatter(state, self._amplitudes, self.kmax, work.spectrum)
        work.to_mixed()
        work.to_grid()
        _square(work.grid)
        work.from_grid()
        work.from_mixed()
        _gather(work.product, self._projection, self.kmax, out)


class _Transforms:
    """Four passes, each out of place, so that the zeros around the kept modes stay zero."""

    def __init__(self, kmax: int, n: int, members: int) -> None:
        width = 2 * kmax + 1
        self.spectrum, self.product = (fftw.work_array(members, width, n) for _ in range(2))
        mixed, grid, mixed_product = (fftw.work_array(members, n, n) for _ in range(3))
        self.grid = grid.reshape(-1)
        spectrum, product, mixed, grid, mixed_product = (
            array[:, :, :n] for array in (self.spectrum, self.product, mixed, grid, mixed_product)
        )
        mixed, mixed_product = mixed.swapaxes(1, 2), mixed_product.swapaxes(1, 2)
        grid = grid.swapaxes(1, 2)
        self.to_mixed = fftw.plan(spectrum, mixed[:, :width], axis=2, direction="BACKWARD")
        self.to_grid = fftw.plan(mixed, grid, axis=1, direction="BACKWARD")
        self.from_grid = fftw.plan(grid, mixed_product, axis=1, direction="FORWARD")
        kept = mixed_product[:, kmax : kmax + width]
        self.from_mixed = fftw.plan(kept, product, axis=2, direction="FORWARD")


@njit(nogil=True, cache=True)
def _scatter(state: Array, amplitudes: Array, kmax: int, spectrum: Array) -> None:
    for member in range(len(state)):
        pairs = state[member].view(np.complex128)
        mode = 0
        for k1 in range(kmax + 1):
            for k2 in range(-kmax if k1 else 1, kmax + 1):
                spectrum[member, kmax + k1, kmax + k2] = amplitudes[mode] * pairs[mode].conjugate()
                spectrum[member, kmax - k1, kmax - k2] = amplitudes[mode] * pairs[mode]
                mode += 1


@njit(nogil=True, cache=True)
def _square(z: Array) -> None:
    for i in range(len(z)):
        z[i] *= z[i]


@njit(nogil=True, cache=True)
def _gather(product: Array, projection: Array, kmax: int, out: Array) -> None:
    for member in range(len(out)):
        pairs = out[member].view(np.complex128)
        mode = 0
        for k1 in range(kmax + 1):
            for k2 in range(-kmax if k1 else 1, kmax + 1):
                plus = projection[mode] * product[member, kmax + k1, 2 * kmax + k2]
                minus = projection[mode] * product[member, kmax - k1, 2 * kmax - k2]
                pairs[mode] = plus.conjugate() - minus
                mode += 1
