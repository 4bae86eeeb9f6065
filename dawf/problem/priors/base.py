"""What every prior is."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.randomness import Purpose, generator
from dawf.core.threads import one_thread
from dawf.core.variables import Layout, Variable


class Prior(ABC):
    """A map from white coordinates ξ ~ N(0, I) to the parameter."""

    size: int
    """The number of white coordinates."""
    layout: Layout

    @abstractmethod
    def transform(self, white: Array) -> Array:
        """From (member, size) to the flat parameter, (member, layout.size)."""

    @abstractmethod
    def unpack(self, flat: Array) -> Any:
        """Flat parameters, with or without a member axis, in the form that a model gets."""

    def latent(self, white: Array) -> Array:
        """The Gaussian variable behind each value, which a linear update may move freely."""
        return self.transform(white)

    def from_latent(self, latent: Array) -> Array:
        return latent

    def slope(self, latent: Array) -> Array | float:
        """The derivative of `from_latent`."""
        return 1.0

    @abstractmethod
    def latent_adjoint(self, cotangent: Array) -> Array:
        """The transpose of the linear part of `latent`."""

    @abstractmethod
    def latent_variance(self) -> Array: ...

    def push(self, white: Array, direction: Array) -> Array:
        """The tangent of `transform`. One point may serve many directions, here and in `pull`."""
        return self._slope_at(white) * (self.latent(direction) - self.latent(0 * direction[:1]))

    def pull(self, white: Array, cotangent: Array) -> Array:
        """The adjoint of `transform`."""
        return self.latent_adjoint(self._slope_at(white) * cotangent)

    def linear_variance(self, white: Array) -> Array:
        """The variance of each value, if `transform` were as it is near `white`."""
        return (self._slope_at(white) ** 2 * self.latent_variance()).ravel()

    def _slope_at(self, white: Array) -> Array | float:
        return 1.0 if type(self).slope is Prior.slope else self.slope(self.latent(white))

    def support(self) -> Array:
        """The lower and the upper bound of each value."""
        return unbounded(self.layout.size)

    def __call__(self, white: ArrayLike) -> Any:
        """The parameter at `white`, of shape (size,) or (member, size)."""
        white = finite_array(white, "White coordinates")
        if white.ndim not in (1, 2) or white.shape[-1] != self.size:
            raise InputError(f"This prior has {self.size} white coordinates, not {white.shape}.")
        with one_thread():
            flat = self.transform(white.reshape(-1, self.size))
        return self.unpack(flat[0] if white.ndim == 1 else flat)

    def draw(self, members: int | None = None, *, seed: int = 0) -> Any:
        """One draw, or `members` draws along a leading axis."""
        shape = (self.size,) if members is None else (members, self.size)
        return self(generator(seed, Purpose.DRAW).standard_normal(shape))


class ArrayPrior(Prior):
    """A prior on one named array."""

    def __init__(self, name: str, variable: Variable, size: int) -> None:
        if not variable.size:
            raise InputError(f"The prior of {name!r} is empty: its shape is {variable.shape}.")
        self.name, self.variable, self.size = name, variable, size
        self.layout = Layout({name: variable})

    def unpack(self, flat: Array) -> Any:
        # The last index turns a lone scalar into a number.
        return flat.reshape(flat.shape[:-1] + self.variable.shape)[()]


def unbounded(size: int) -> Array:
    return np.repeat([[-np.inf], [np.inf]], size, axis=1)
