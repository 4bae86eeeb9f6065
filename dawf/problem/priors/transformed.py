"""Positive and bounded parameters, as maps of another prior."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.problem.priors.base import ArrayPrior
from dawf.problem.priors.gaussian import broadcast


class Transformed(ArrayPrior):
    def __init__(self, latent: ArrayPrior) -> None:
        if not isinstance(latent, ArrayPrior):
            raise InputError(
                f"{type(self).__name__} takes a prior on one array, such as a Gaussian or a Matern "
                f"field, not {type(latent).__name__}."
            )
        self.latent = latent
        super().__init__(latent.name, latent.variable, latent.size)


class Positive(Transformed):
    """A parameter whose logarithm has the prior `log`."""

    @keywords
    def __init__(self, *, log: ArrayPrior) -> None:
        super().__init__(log)

    def transform(self, white: Array) -> Array:
        return np.exp(self.latent.transform(white))


class Bounded(Transformed):
    """The parameter lower + (upper - lower) / (1 + exp(-x)), where x has the prior `logit`."""

    @keywords
    def __init__(self, *, logit: ArrayPrior, lower: ArrayLike, upper: ArrayLike) -> None:
        super().__init__(logit)
        bounds = {"lower": finite_array(lower, "`lower`"), "upper": finite_array(upper, "`upper`")}
        self.lower, self.upper = map(np.ravel, broadcast(bounds, "Bounded", logit.variable.shape))
        if (self.lower >= self.upper).any():
            raise InputError("In Bounded, `lower` must be below `upper`.")

    def transform(self, white: Array) -> Array:
        values = self.lower + (self.upper - self.lower) * expit(self.latent.transform(white))
        return np.minimum(values, self.upper)  # the sum can round up
