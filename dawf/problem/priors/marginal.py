"""A SciPy distribution as a prior, through its quantiles."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.variables import Variable
from dawf.problem.priors.base import ArrayPrior, Prior

# One call of a SciPy quantile function costs more than many a model, so it is tabulated.
REACH = 6
KNOTS_PER_UNIT = 256
TABLE_TOLERANCE = 1e-8  # in white coordinates
MAX_TABULATED = 64


class Marginal(ArrayPrior):
    """Independent values from a SciPy distribution, one for each entry of its parameters."""

    def __init__(self, distribution: Any, name: str) -> None:
        self.distribution = distribution
        lower, upper = np.broadcast_arrays(*distribution.support())
        super().__init__(name, Variable(lower.shape), lower.size)
        self._bounds = np.array([lower.ravel(), upper.ravel()], dtype=float)
        if not np.isfinite(self._exact(np.zeros((1, self.size)))).all():
            raise InputError(f"The prior of {name!r} is not finite. Check its parameters.")
        self._table = self._tabulate() if self.size <= MAX_TABULATED else None

    def transform(self, white: Array) -> Array:
        if self._table is not None:
            values = np.empty(white.shape)
            if _interpolate(self._table, self._bounds, white, values):
                return values
        return self._exact(white)

    def latent(self, white: Array) -> Array:
        return white

    def from_latent(self, latent: Array) -> Array:
        return self.transform(latent)

    def slope(self, latent: Array) -> Array:
        return (self.transform(latent + 1e-5) - self.transform(latent - 1e-5)) / 2e-5

    def latent_adjoint(self, cotangent: Array) -> Array:
        return cotangent

    def latent_variance(self) -> Array:
        return np.ones(self.size)

    def support(self) -> Array:
        return self._bounds.copy()

    def _exact(self, white: Array) -> Array:
        law = self.distribution
        below, above = (law.ppf, law.isf) if hasattr(law, "ppf") else (law.icdf, law.iccdf)
        z = white.reshape(-1, *self.variable.shape)
        tail = ndtr(-np.abs(z))  # probabilities near 1 would lose their digits
        values = np.where(z < 0, below(tail), above(tail)).reshape(white.shape)
        return values.clip(*self._bounds)

    def _tabulate(self) -> Array | None:
        """Cubic pieces as (entry, piece, power). Those that are not accurate are NaN."""
        from scipy.interpolate import CubicSpline

        z = np.linspace(-REACH, REACH, 4 * REACH * KNOTS_PER_UNIT + 1)
        exact = self._exact(np.repeat(z[:, None], self.size, axis=1))
        if not np.isfinite(exact).all() or (np.diff(exact, axis=0) <= 0).any():
            return None  # a discrete distribution, or one with tails past the range of floats
        spline = CubicSpline(z[::2], exact[::2])
        error = np.abs(spline(z[1::2]) - exact[1::2])
        spline.c[:, error > TABLE_TOLERANCE * spline(z[1::2], 1)] = np.nan
        return np.ascontiguousarray(spline.c.T)


def as_prior(given: Any, name: str) -> Prior:
    if isinstance(given, Prior):
        return given
    if hasattr(given, "support") and (hasattr(given, "ppf") or hasattr(given, "icdf")):
        if hasattr(given, "freeze"):
            raise InputError(f"Give the distribution of {name!r} its parameters: call it.")
        return Marginal(given, name)
    raise InputError(
        f"The prior of {name!r} must be a dawf prior or a univariate SciPy distribution, not "
        f"{type(given).__name__}. Wrap a mapping in dawf.Independent."
    )


@compiled
def _interpolate(table: Array, bounds: Array, white: Array, values: Array) -> bool:
    """Fill `values`, unless a coordinate lies off the table."""
    for member, entry in np.ndindex(white.shape):
        z = white[member, entry]
        if not abs(z) < REACH - 1e-9:
            return False
        piece = int((z + REACH) * KNOTS_PER_UNIT)
        t = z - (piece / KNOTS_PER_UNIT - REACH)
        c = table[entry, piece]
        value = ((c[0] * t + c[1]) * t + c[2]) * t + c[3]
        if np.isnan(value):
            return False
        values[member, entry] = min(max(value, bounds[0, entry]), bounds[1, entry])
    return True
