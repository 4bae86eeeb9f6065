"""The nonlinear term −B(u, u) of periodic flow, free of aliasing, in two complex transforms.

With z = u + iv, the square z² = (u² − v²) + 2i·uv is the traceless part of the tensor u⊗u, and the
trace only changes the pressure. So −B is the projection of −½(∂x − i∂y) z² on the basis.

The spectrum of z is stored shifted by kmax along both axes. The kept modes are then one block, at
0 to 2·kmax before squaring and at kmax to 3·kmax after, and the transforms skip the other rows.

The tangent multiplies by 2z where the term squares. The transpose of a transform is the opposite
transform with the modes reversed, so the adjoint runs the very same passes, with other weights.
"""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled, fused
from dawf.models import fftw
from dawf.models.spectrum import gather, half_plane, scatter, velocity_amplitudes
from dawf.models.subgrids import Subgrids

# Members are advanced together up to about this many grid points, which stay in the cache.
BLOCK_POINTS = 20_000


class Advection:
    """Writes −B(u, u) for some members. It is fastest with `block` of them at a time."""

    def __init__(self, *, kmax: int, length: float) -> None:
        self.kmax = kmax
        n = _subgrids(kmax).n
        self.block = max(1, min(BLOCK_POINTS // n**2, 16))
        self.field_size = n * fftw.padded(n)
        amplitudes = velocity_amplitudes(kmax)
        divergence = 1j * (np.pi / length) * (half_plane(kmax) @ [1, -1j])
        projection = -divergence * amplitudes.conj() / n**2
        # The weights of `scatter`, then those of `gather`.
        self._value = amplitudes[None], np.stack([-projection, projection])
        self._tangent = self._value[0], 2 * self._value[1]
        self._adjoint = -self._tangent[1], self._value[0]

    def __call__(self, state: Array, out: Array, field: Array | None = None) -> None:
        """`field` (member, field_size), if given, receives z on the grid for the derivatives."""
        product = fftw.workspace(_SpectralProduct, self.kmax, len(state))
        product.to_grid(state, self._value[0])
        if field is not None:
            np.copyto(field, product.grid)
        _square(product.points)
        product.from_grid(self._value[1], out)

    def tangent(self, direction: Array, out: Array, field: Array) -> None:
        self._times_field(self._tangent, direction, out, field)

    def adjoint(self, cotangent: Array, out: Array, field: Array) -> None:
        self._times_field(self._adjoint, cotangent, out, field)

    def _times_field(
        self, weights: tuple[Array, Array], vectors: Array, out: Array, field: Array
    ) -> None:
        product = fftw.workspace(_SpectralProduct, self.kmax, len(vectors))
        product.to_grid(vectors, weights[0])
        _multiply(product.grid, field)
        product.from_grid(weights[1], out)


def _subgrids(kmax: int) -> Subgrids:
    """A grid on which a product of kept modes cannot alias to a kept mode."""
    return Subgrids(points=3 * kmax + 1, width=2 * kmax + 1, offset=kmax)


class _SpectralProduct:
    """The transforms before and after a pointwise product, which is made in place in `grid`."""

    def __init__(self, kmax: int, members: int) -> None:
        grids = _subgrids(kmax)
        count, size, n = grids.count, grids.size, grids.n
        width = 2 * kmax + 1
        narrow = fftw.work_array(members, n, width)  # (member, k₁ or x, k₂)
        wide = fftw.work_array(members, n, n)  # (member, k₂ or y, x)
        self._spectrum, self._product_start = narrow.reshape(members, -1), kmax * width
        self.grid, self.points = wide.reshape(members, -1), wide.reshape(-1)

        narrow_blocks = narrow.reshape(members, count, size, width)
        wide_blocks = wide.reshape(members, count, size, -1)[..., :n]

        def transposed(start: int) -> Array:
            """Some rows of `wide`, indexed like `narrow_blocks`."""
            rows = wide[:, start : start + width, :n]
            return np.moveaxis(rows.reshape(members, width, count, size), 1, -1)

        self._backward: tuple[fftw.Stage, ...] = (
            *grids.folding(narrow),
            fftw.plan(narrow_blocks, transposed(0), axis=2, direction="BACKWARD"),
            *grids.folding(wide),
            fftw.plan(wide_blocks, wide_blocks, axis=2, direction="BACKWARD"),
        )
        self._forward: tuple[fftw.Stage, ...] = (
            fftw.plan(wide_blocks, wide_blocks, axis=2, direction="FORWARD"),
            *grids.unfolding(wide),
            fftw.plan(transposed(kmax), narrow_blocks, axis=2, direction="FORWARD"),
            *grids.unfolding(narrow),
        )

    def to_grid(self, vectors: Array, weights: Array) -> None:
        scatter(vectors, weights, self._spectrum)
        for stage in self._backward:
            stage()

    def from_grid(self, weights: Array, out: Array) -> None:
        for stage in self._forward:
            stage()
        gather(self._spectrum, self._product_start, weights, out)


@fused
def _square(z: Array) -> None:
    for i in range(len(z)):
        z[i] *= z[i]


@compiled
def _multiply(grids: Array, fields: Array) -> None:
    for member in range(len(grids)):
        grid, field = grids[member], fields[member % len(fields)]
        for i in range(len(grid)):
            grid[i] *= field[i]
