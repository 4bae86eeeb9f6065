"""Two-dimensional Navier–Stokes flow in a square with no-slip walls."""

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.checks import coefficient_array
from dawf.models.flow import Flow
from dawf.models.stokes_basis import StokesBasis, polynomials


class WalledNavierStokes(Flow):
    """Like NavierStokes, in the lowest `modes` of a StokesBasis. `forcing` is in coefficients."""

    def __init__(
        self,
        *,
        modes: int,
        length: float,
        viscosity: float,
        dt: float,
        forcing: ArrayLike | None = None,
        nonlinear: bool = True,
    ) -> None:
        basis = StokesBasis(modes=modes, length=length)
        given = np.zeros(basis.size) if forcing is None else forcing
        if (force := coefficient_array(given, "forcing", basis.size).copy()).ndim > 1:
            raise InputError(f"forcing must be {basis.size} coefficients, not {force.shape}.")
        super().__init__(basis, WallAdvection(basis), viscosity, dt, force, nonlinear)


class WallAdvection:
    """−B(u, u) as the projection of ω·(v, −u), which is normal to u at every point.

    So it conserves energy, and on this Gauss grid the projection is exact.
    """

    block = 8

    def __init__(self, basis: StokesBasis) -> None:
        x, weights = legendre.leggauss(2 * ((6 * basis.half + 11) // 4))
        self.basis, self._shape = basis, (-1, 3, len(x), len(x))
        self._f, self._df, self._ddf = polynomials(basis.half, x)
        self._weights = np.outer(weights, weights) / (2 * basis.length)
        self.field_size = 3 * len(x) ** 2 // 2

    def __call__(self, state: Array, out: Array, field: Array | None = None) -> None:
        u, v, spin = self._to_grid(state)
        if field is not None:
            np.stack([u, v, spin], axis=1, out=field.view(float).reshape(self._shape))
        out[:] = self._from_grid(spin * v, -spin * u)

    def tangent(self, direction: Array, out: Array, field: Array) -> None:
        (u, v, spin), (du, dv, dspin) = self._kept(field), self._to_grid(direction)
        out[:] = self._from_grid(dspin * v + spin * dv, -dspin * u - spin * du)

    def adjoint(self, cotangent: Array, out: Array, field: Array) -> None:
        (u, v, spin), (a, b, _) = self._kept(field), self._to_grid(cotangent)
        out[:] = self._from_grid(-spin * b, spin * a, v * a - u * b)

    def _kept(self, field: Array) -> Array:
        return field.view(float).reshape(self._shape).swapaxes(0, 1)

    def _to_grid(self, vectors: Array) -> tuple[Array, Array, Array]:
        f, df, ddf, stream = self._f, self._df, self._ddf, self.basis.stream(vectors)
        left, right = f @ stream, stream @ f.T
        return left @ df.T, -df @ right, -(ddf @ right + left @ ddf.T)

    def _from_grid(self, u: Array, v: Array, spin: Array | None = None) -> Array:
        """The transpose of `_to_grid`, after the quadrature's weights."""
        f, df, ddf, weights = self._f, self._df, self._ddf, self._weights
        left, right = (u * weights) @ df, -df.T @ (v * weights)
        if spin is not None:
            left, right = left - (spin * weights) @ ddf, right - ddf.T @ (spin * weights)
        return self.basis.stream_adjoint(f.T @ left + right @ f)
