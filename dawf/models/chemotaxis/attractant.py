"""Kernels that respond to a given attractant."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.chemotaxis.box import Box
from dawf.models.chemotaxis.general_kernel import GeneralKernel
from dawf.models.chemotaxis.kernel import Kernel
from dawf.models.chemotaxis.linear_kernel import LinearKernel
from dawf.models.chemotaxis.solver import Changing

Response = ArrayLike | Callable[[Array], ArrayLike]
NUDGE = 1e-4  # of the grid's spacing, for the gradient


class Attractant:
    """A concentration c(x), or c(x, t) if it is not `steady`, where x has the shape (..., d).

    It need not be periodic, since the cells stay away from the edge.
    """

    @keywords
    def __init__(
        self, *, box: Box, concentration: Callable[..., ArrayLike], steady: bool = True
    ) -> None:
        if not callable(concentration):
            raise InputError("concentration must be a function of the positions, (..., d).")
        self.box, self.concentration, self.steady = Box.require(box), concentration, steady
        self._start = self._sample(0.0)

    def at(self, time: float) -> tuple[Array, Array]:
        """c and ∇c on the grid."""
        return self._start if self.steady else self._sample(time)

    def kernel(
        self,
        *,
        rate: Response,
        sensitivity: Response,
        response: Callable[[Array], ArrayLike] | None = None,
    ) -> Changing[Kernel]:
        """K = rate[c] + ε·sensitivity[c]·response((v − v′)·∇c).

        `rate` and `sensitivity` are values or functions of c. `response` must be odd. Without one
        the response is linear, and the kernel takes the fast path.
        """

        def at(time: float) -> Kernel:
            level, gradient = self.at(time)
            a, b = (np.asarray(f(level) if callable(f) else f) for f in (rate, sensitivity))
            if response is None:
                return LinearKernel(rate=a, bias=b[..., None] * gradient)
            slope = gradient[..., None, None, :]
            return GeneralKernel(
                k0=a[..., None, None],
                k1=lambda v, before: b[..., None, None] * response(np.vecdot(v - before, slope)),
            )

        return at(0.0) if self.steady else at

    def _sample(self, time: float) -> tuple[Array, Array]:
        def shifted(shift: Array | float) -> Array:
            positions = self.box.positions + shift
            values = self.concentration(positions, *[] if self.steady else [time])
            if np.shape(values) != self.box.shape:
                raise InputError(
                    f"concentration must turn positions of shape {positions.shape} into values of "
                    f"shape {self.box.shape}, not {np.shape(values)}."
                )
            return finite_array(values, "concentration")

        nudge = NUDGE * self.box.spacing
        changes = [shifted(step) - shifted(-step) for step in nudge * np.eye(self.box.dimension)]
        return shifted(0.0), np.stack(changes, axis=-1) / (2 * nudge)
