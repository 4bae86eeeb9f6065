"""Positive and bounded parameters, as maps of another prior."""

from abc import abstractmethod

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
        self.inner = latent
        super().__init__(latent.name, latent.variable, latent.size)

    @abstractmethod
    def link(self, values: Array) -> Array:
        """An increasing map of the inner prior's values."""

    def transform(self, white: Array) -> Array:
        return self.link(self.inner.transform(white))

    def latent(self, white: Array) -> Array:
        return self.inner.latent(white)

    def from_latent(self, latent: Array) -> Array:
        return self.link(self.inner.from_latent(latent))

    @abstractmethod
    def link_slope(self, values: Array) -> Array: ...

    def slope(self, latent: Array) -> Array:
        return self.link_slope(self.inner.from_latent(latent)) * self.inner.slope(latent)

    def latent_adjoint(self, cotangent: Array) -> Array:
        return self.inner.latent_adjoint(cotangent)

    def latent_variance(self) -> Array:
        return self.inner.latent_variance()

    def support(self) -> Array:
        return self.link(self.inner.support())


class Positive(Transformed):
    """A parameter whose logarithm has the prior `log`."""

    @keywords
    def __init__(self, *, log: ArrayPrior) -> None:
        super().__init__(log)

    def link(self, values: Array) -> Array:
        return np.exp(values)

    link_slope = link


class Bounded(Transformed):
    """The parameter lower + (upper - lower) / (1 + exp(-x)), where x has the prior `logit`."""

    @keywords
    def __init__(self, *, logit: ArrayPrior, lower: ArrayLike, upper: ArrayLike) -> None:
        super().__init__(logit)
        bounds = {"lower": finite_array(lower, "`lower`"), "upper": finite_array(upper, "`upper`")}
        self.lower, self.upper = map(np.ravel, broadcast(bounds, "Bounded", logit.variable.shape))
        if (self.lower >= self.upper).any():
            raise InputError("In Bounded, `lower` must be below `upper`.")

    def link(self, values: Array) -> Array:
        bounded = self.lower + (self.upper - self.lower) * expit(values)
        return np.minimum(bounded, self.upper)  # the sum can round up

    def link_slope(self, values: Array) -> Array:
        return (self.upper - self.lower) * expit(values) * expit(-values)
