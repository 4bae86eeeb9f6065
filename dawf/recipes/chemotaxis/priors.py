"""Priors on the admissible kernels: bounded maps of Gaussian numbers or smooth Gaussian fields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.chemotaxis import Attractant, Box, Kernel, LinearKernel
from dawf.models.chemotaxis.solver import Changing
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.priors.independent import Independent
from dawf.problem.priors.transformed import Bounded
from dawf.recipes.chemotaxis.smooth_field import SmoothField

LEVELS = 33


class KernelPrior(ABC):
    """A prior on named parameters, and the kernel that each draw stands for."""

    box: Box
    prior: Independent
    dims: dict[str, list[str]]
    """The axes of the parameters."""
    coords: dict[str, Any]
    """Labels for any of those axes that are not the grid's."""

    @abstractmethod
    def kernel(self, parameters: Mapping[str, Array]) -> Changing[Kernel]:
        """Each parameter has a leading member axis."""

    @abstractmethod
    def extreme(self) -> Changing[Kernel]:
        """If this kernel is positive at some ε, and stable at some step, then so is every draw."""

    def _everywhere(self, values: Array) -> Array:
        """From (member, ...) to a shape that broadcasts to (member, *grid, ...)."""
        return np.expand_dims(values, tuple(range(1, 1 + self.box.dimension)))


class LinearKernelPrior(KernelPrior):
    """K₀ = `rate` and K₁ = `bias`·(v − v′), within the bounds given for each.

    The bounds on `bias` hold for each component. With a correlation `length` both are fields, and
    without one they are constant. Every draw is even in K₀ and odd in K₁ under v → −v.
    """

    @keywords
    def __init__(
        self, *, box: Box, rate: ArrayLike, bias: ArrayLike, length: float | None = None
    ) -> None:
        self.box = Box.require(box)
        self.rate, self.bias = _rate_bounds(rate), _bounds(bias, "bias")
        self.varies, self.coords = length is not None, {}
        field = box.positions, box.length, length
        parts = {
            "rate": _bounded(self.rate, *field),
            "bias": _bounded(self.bias, *field, vector=True),
        }
        self.prior, grid = Independent(parts), list(box.axes) if self.varies else []
        self.dims = {"rate": grid, "bias": [*grid, "component"]}

    def kernel(self, parameters: Mapping[str, Array]) -> LinearKernel:
        place = np.asarray if self.varies else self._everywhere
        return LinearKernel(rate=place(parameters["rate"]), bias=place(parameters["bias"]))

    def extreme(self) -> LinearKernel:
        strongest = np.abs(self.bias).max() * self.box.dimension**0.5
        return LinearKernel(rate=self.rate[0], bias=strongest * np.eye(self.box.dimension)[0])


class AttractantKernelPrior(KernelPrior):
    """K = rate[c] + ε·sensitivity[c]·response((v − v′)·∇c), within the bounds given for each.

    Both are constants, or else smooth functions over the range `concentrations`, with the
    correlation `length` in units of c. Beyond that range they keep their last values.
    """

    @keywords
    def __init__(
        self,
        *,
        attractant: Attractant,
        rate: ArrayLike,
        sensitivity: ArrayLike,
        response: Callable[[Array], ArrayLike] | None = None,
        concentrations: ArrayLike | None = None,
        length: float | None = None,
    ) -> None:
        self.attractant, self.box, self.response = attractant, attractant.box, response
        self.bounds = {
            "rate": _rate_bounds(rate),
            "sensitivity": _bounds(sensitivity, "sensitivity"),
        }
        if (concentrations is None) != (length is None):
            raise InputError("Give both `concentrations` and `length`, or neither.")
        lowest, highest = (0, 1) if length is None else _bounds(concentrations, "concentrations")
        self.levels = np.linspace(lowest, highest, LEVELS)
        self.coords = {} if length is None else {"concentration": self.levels}
        self.dims = {name: list(self.coords) for name in self.bounds}
        # A longer period keeps the two ends of the range from being neighbours.
        field = self.levels[:, None], highest - lowest + 3 * (length or 0), length
        self.prior = Independent(
            {name: _bounded(each, *field) for name, each in self.bounds.items()}
        )

    def kernel(self, parameters: Mapping[str, Array]) -> Changing[Kernel]:
        place = self._curve if self.coords else self._everywhere
        rate, sensitivity = (place(parameters[name]) for name in self.bounds)
        return self.attractant.kernel(rate=rate, sensitivity=sensitivity, response=self.response)

    def extreme(self) -> Changing[Kernel]:
        rate, sensitivity = self.bounds["rate"][0], self._everywhere(self.bounds["sensitivity"])
        return self.attractant.kernel(rate=rate, sensitivity=sensitivity, response=self.response)

    def _curve(self, values: Array) -> Callable[[Array], Array]:
        # It has a continuous slope, and never overshoots the bounds.
        curve = PchipInterpolator(self.levels, values, axis=1)
        return lambda level: curve(level.clip(self.levels[0], self.levels[-1]))


def _bounded(
    bounds: Array, positions: Array, period: float, length: float | None, vector: bool = False
) -> Bounded:
    components = positions.shape[-1:] if vector else ()
    logit: Any = Gaussian(sd=np.ones(components))
    if length is not None:
        length = positive_number(length, "length")
        logit = SmoothField(
            positions=positions, period=period, length=length, components=components
        )
    return Bounded(logit=logit, lower=bounds[0], upper=bounds[1])


def _bounds(given: Any, what: str) -> Array:
    bounds = finite_array(given, f"`{what}`")
    if bounds.shape != (2,) or bounds[0] >= bounds[1]:
        raise InputError(f"`{what}` must be a lower and a higher bound, not {given!r}.")
    return bounds


def _rate_bounds(given: ArrayLike) -> Array:
    bounds = _bounds(given, "rate")
    if bounds[0] <= 0:
        raise InputError(f"K₀ must be positive, but the lower bound on `rate` is {bounds[0]:g}.")
    return bounds
