"""The Gaussian, as a prior and as noise."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.core.variables import LABELLED, Variable
from dawf.problem.covariance import check_dense_size, square_root
from dawf.problem.priors.base import ArrayPrior


class Gaussian(ArrayPrior):
    """A Gaussian with the standard deviations `sd`, or the covariance `cov`.

    `mean` and `sd` broadcast together, and a DataArray `mean` lends its labels. `cov` is a matrix
    over the flattened variable, or else variances. For noise of unknown level, `sd` is the name of
    a parameter.
    """

    @keywords
    def __init__(
        self,
        *,
        mean: ArrayLike = 0.0,
        sd: ArrayLike | str | None = None,
        cov: ArrayLike | None = None,
        name: str = "u",
    ) -> None:
        if (sd is None) == (cov is None):
            raise InputError("Give a Gaussian either `sd` or `cov`, and not both.")
        labelled = [each for each in (mean, sd) if isinstance(each, LABELLED)]
        like = max(labelled, key=np.ndim, default=None)
        if like is not None:
            axes = Variable.like(like, like.shape)
            mean, sd = axes.arrange(mean, "`mean`"), axes.arrange(sd, "`sd`")
        centre = finite_array(mean, "The `mean` of a Gaussian")
        self.sd_name = sd if isinstance(sd, str) else None
        self.cov: Array | None = None
        if cov is not None and np.ndim(cov) >= 2:
            self.cov = _matrix(cov, centre)
            self.root = square_root(self.cov, "The `cov` of a Gaussian")
            shape = centre.shape if centre.size == len(self.cov) else (len(self.cov),)
            scale = np.sqrt(np.diag(self.cov)).reshape(shape)
        else:
            scale = _scale(1.0 if self.sd_name else sd, cov)
        self.mean, self.sd = broadcast({"mean": centre, "sd": scale}, "a Gaussian")
        super().__init__(name, Variable.like(like, self.mean.shape), self.mean.size)

    def transform(self, white: Array) -> Array:
        if self.sd_name:
            raise InputError("Only the noise may name a parameter as its `sd`, not a prior.")
        if self.cov is None:
            return shift_and_scale(white, self.mean.ravel(), self.sd.ravel())
        return self.mean.ravel() + white @ self.root.T

    def latent_adjoint(self, cotangent: Array) -> Array:
        return cotangent * self.sd.ravel() if self.cov is None else cotangent @ self.root

    def latent_variance(self) -> Array:
        return self.sd.ravel() ** 2


def broadcast(arrays: dict[str, Array], owner: str, shape: tuple[int, ...] | None = None) -> list:
    """Copies of the arrays with one shape: `shape`, if that is given."""
    try:
        common = np.broadcast_shapes(*map(np.shape, arrays.values())) if shape is None else shape
        return [np.broadcast_to(array, common).copy() for array in arrays.values()]
    except ValueError:
        shapes = " and ".join(f"`{name}` has shape {each.shape}" for name, each in arrays.items())
        wanted = "one another" if shape is None else f"the shape {shape}"
        raise InputError(f"In {owner}, {shapes}, which does not fit {wanted}.") from None


def non_negative(value: ArrayLike, what: str) -> Array:
    array = finite_array(value, what)
    if (array < 0).any():
        raise InputError(f"{what} must not be negative, but is {array.min():g}.")
    return array


@compiled
def shift_and_scale(white: Array, mean: Array, sd: Array) -> Array:
    values = np.empty(white.shape)
    for member in range(len(white)):
        for i in range(mean.size):
            values[member, i] = mean[i] + sd[i] * white[member, i]
    return values


def _scale(sd: ArrayLike | None, cov: ArrayLike | None) -> Array:
    if cov is not None:
        return np.sqrt(non_negative(cov, "The `cov` of a Gaussian"))
    return non_negative(sd, "The `sd` of a Gaussian")  # type: ignore[arg-type]


def _matrix(cov: ArrayLike, mean: Array) -> Array:
    shape = np.shape(cov)
    if len(shape) != 2 or shape[0] != shape[1] or mean.size not in (1, shape[0]):
        size = mean.size if mean.size > 1 else math.isqrt(math.prod(shape))
        raise InputError(
            f"The `cov` of a Gaussian has shape {shape}. It must be square, with a row for each "
            f"value of the mean, such as {(size, size)}."
        )
    check_dense_size(shape[0], "Use `sd`, or a Matern or Spectral field on a uniform grid.")
    return finite_array(cov, "The `cov` of a Gaussian")
