"""Matérn fields."""

import math
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from scipy.special import gammaln, kve

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.problem.covariance import check_dense_size, square_root
from dawf.problem.priors.base import ArrayPrior
from dawf.problem.priors.gaussian import broadcast, non_negative, shift_and_scale
from dawf.problem.priors.grids import Circulant, Points, norm_on_grid

SMALL_GRID = 1024  # up to here a dense root is quick, and has fewer white coordinates
MAX_EMBEDDING = 2**25
MAX_NU = 30
HALF_INTEGER_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}
VARIANCE_TOLERANCE = 1e-6


class Matern(ArrayPrior):
    """A Gaussian field whose correlation is 2^(1-ν)/Γ(ν) · sᵛ Kᵥ(s), with s = √(2ν) r / length.

    `points` is a mapping or tuple of grid axes, or an array (point, dimension). `length` may
    differ by dimension, `sd` and `mean` by point. `nu=inf` is the squared exponential.
    """

    @keywords
    def __init__(
        self,
        *,
        points: Any,
        length: ArrayLike,
        nu: float = 1.5,
        sd: ArrayLike = 1.0,
        mean: ArrayLike = 0.0,
        name: str = "u",
    ) -> None:
        if nu != math.inf and positive_number(nu, "`nu`") > MAX_NU:
            raise InputError(f"`nu` must be at most {MAX_NU}, or else infinite.")
        where = Points(points)
        lengths = finite_array(length, "`length`")
        if (lengths <= 0).any():
            raise InputError(f"`length` must be positive, not {lengths}.")
        [lengths] = broadcast({"length": lengths}, "a Matern field", (where.dimension,))
        moments = {"mean": finite_array(mean, "`mean`"), "sd": non_negative(sd, "`sd`")}
        self.mean, self.sd = broadcast(moments, "a Matern field", where.variable.shape)

        size = where.variable.size
        self._circulant = _embed(where, lengths, nu) if size > SMALL_GRID else None
        super().__init__(name, where.variable, self._circulant.size if self._circulant else size)
        if not self._circulant:
            check_dense_size(size, "Use fewer points, or a uniform grid several `length`s wide.")
            matrix = squareform(correlation(pdist(where.listed() / lengths), nu))
            np.fill_diagonal(matrix, 1)
            self._root = square_root(matrix, "The Matérn covariance")

    def transform(self, white: Array) -> Array:
        field = self._circulant(white) if self._circulant else white @ self._root.T
        return shift_and_scale(field, self.mean.reshape(-1), self.sd.reshape(-1))

    def latent_adjoint(self, cotangent: Array) -> Array:
        scaled = cotangent * self.sd.ravel()
        return self._circulant.adjoint(scaled) if self._circulant else scaled @ self._root

    def latent_variance(self) -> Array:
        return self.sd.ravel() ** 2


def correlation(distance: Array, nu: float) -> Array:
    """The Matérn correlation at distances in units of the length."""
    if nu == math.inf:
        return np.exp(-(distance**2) / 2)
    s = math.sqrt(2 * nu) * distance
    if polynomial := HALF_INTEGER_POLYNOMIALS.get(nu):
        return np.polyval(polynomial, s) * np.exp(-s)
    with np.errstate(all="ignore"):
        value = np.exp((1 - nu) * math.log(2) - gammaln(nu) + nu * np.log(s) - s) * kve(nu, s)
    return np.where(np.isfinite(value), value, 1.0)  # Kᵥ overflows only where s is all but 0


def _embed(points: Points, lengths: Array, nu: float) -> Circulant | None:
    """Grow a periodic grid around a uniform one until the correlation on it is a covariance."""
    if (spacing := points.spacing()) is None:
        return None
    shape, steps = np.array(points.variable.shape), spacing / lengths
    reach = 1.0  # in lengths
    while True:
        half = np.maximum(shape - 1, np.ceil(reach / steps))
        # Past the square of the size, a dense root is the smaller one.
        if np.prod(2 * half) > min(MAX_EMBEDDING, points.variable.size**2 / 16):
            return None
        periodic = [2 * scipy.fft.next_fast_len(int(n), real=True) for n in half]
        lags = [np.fft.fftfreq(n, 1 / n) * step for n, step in zip(periodic, steps, strict=True)]
        eigenvalues = scipy.fft.rfftn(correlation(norm_on_grid(lags), nu)).real
        # Dropping the negative eigenvalues changes no covariance by more than this.
        if -2 * eigenvalues.clip(max=0).sum() / math.prod(periodic) < VARIANCE_TOLERANCE:
            return Circulant(eigenvalues.clip(min=0), periodic, points.variable.shape)
        reach = 1.4 * max(reach, (half * steps).min())
