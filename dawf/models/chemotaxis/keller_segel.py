"""The Keller–Segel equation."""

from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.chemotaxis.box import Box
from dawf.models.chemotaxis.coefficients import Coefficients
from dawf.models.chemotaxis.kernel import Kernel
from dawf.models.chemotaxis.loops import keller_segel_steps
from dawf.models.chemotaxis.solver import Arrays, Changing, Solver


class KellerSegel(Solver):
    """∂ₜρ = ∇·(D∇ρ − ρΓ), spectral in space and by Heun's method in time, in steps of up to `dt`.

    A kernel's cell problems are solved on `directions` velocities.
    """

    @keywords
    def __init__(self, *, box: Box, dt: float, directions: int | None = None) -> None:
        super().__init__(box, dt, directions)

    def solve(
        self,
        kernel: Changing[Kernel | Coefficients],
        density: ArrayLike,
        times: ArrayLike,
        *,
        warn: bool = True,
    ) -> Array:
        """From the density at time 0, ([experiment,] *grid), to (member, experiment, time, *grid).

        `kernel` may be D and Γ themselves, and a function of time. `warn=False` skips the checks
        that the box holds the cells and that the grid resolves them.
        """
        initial = self.box.densities(density).reshape(-1, self.box.size)
        if callable(kernel):
            return self._march(lambda t: self._coefficients(kernel(t)), (initial,), times, warn)
        return self._march(self._coefficients(kernel), (initial,), times, warn)

    def largest_dt(self, kernel: Kernel | Coefficients) -> float:
        found = self._coefficients(kernel)
        return self._stable_step(found.fastest_diffusion, found.drift_rate)

    def _coefficients(self, kernel: Kernel | Coefficients) -> Coefficients:
        if isinstance(kernel, Kernel):
            return kernel.coefficients(self.velocities)
        if not isinstance(kernel, Coefficients):
            raise InputError(f"Give a Kernel or Coefficients, not {type(kernel).__name__}.")
        if kernel.dimension != self.box.dimension:
            raise InputError(
                f"The coefficients are {kernel.dimension}D, but the box is {self.box.dimension}D."
            )
        return kernel

    def _fields(self, kernel: Coefficients, step: float) -> list[tuple[Array, int]]:
        return [(kernel.diffusion, 2), (kernel.drift, 1)]

    def _advance(self, state: Arrays, start: Arrays, end: Arrays, step: float, steps: int) -> None:
        keller_segel_steps(state[0], start, end, self._derivative, step, steps)
