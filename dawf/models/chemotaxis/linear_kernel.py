"""The usual kernels, whose low rank makes tumbling as cheap as a diagonal matrix."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.checks import finite_view
from dawf.models.chemotaxis.coefficients import Coefficients, common_shape
from dawf.models.chemotaxis.kernel import Kernel, Resolvent
from dawf.models.chemotaxis.velocities import Velocities


class LinearKernel(Kernel):
    """K₀ = rate·(1 + persistence·v·v′) and K₁ = bias·(v − v′).

    `bias` has the shape (..., d). The other axes, of all three, broadcast to (member, *grid).
    """

    def __init__(self, *, rate: ArrayLike, bias: ArrayLike, persistence: ArrayLike = 0.0) -> None:
        self.rate, self.bias = finite_view(rate, "rate"), finite_view(bias, "bias")
        self.persistence = finite_view(persistence, "persistence")
        if not self.bias.ndim:
            raise InputError("bias needs a last axis with one component for each dimension.")
        common_shape(
            rate=self.rate.shape, bias=self.bias.shape[:-1], persistence=self.persistence.shape
        )
        if self.rate.min() <= 0:
            raise InputError(f"K₀ is not positive: rate falls to {self.rate.min():.3g}.")
        if np.abs(self.persistence).max() >= 1:
            raise InputError("K₀ is not positive: persistence must lie strictly between -1 and 1.")

    def tables(self, velocities: Velocities) -> tuple[Array, Array]:
        nodes, along = velocities.nodes, self._along(velocities)
        shape = 1 + self.persistence[..., None, None] * (nodes @ nodes.T)
        return self.rate[..., None, None] * shape, along[..., :, None] - along[..., None, :]

    def coefficients(self, velocities: Velocities) -> Coefficients:
        # v is an eigenfunction of 𝒦₀, which solves both cell problems.
        damping = (self.rate * (velocities.dimension - self.persistence))[..., None]
        return Coefficients(
            diffusion=np.eye(velocities.dimension) / (velocities.measure * damping[..., None]),
            drift=2 * self._bias(velocities) / damping,
        )

    def source(self, velocities: Velocities) -> Array:
        return 2 * self._along(velocities)

    def slowest_relaxation(self, velocities: Velocities, epsilon: float) -> float:
        even = self.rate * (1 - np.maximum(self.persistence, 0) / velocities.dimension)
        odd = epsilon * self._strength() * (2 if velocities.dimension == 1 else 1)
        return velocities.measure * float((even - odd).min())

    def resolvent(self, velocities: Velocities, epsilon: float, step: float) -> Resolvent:
        # On functions of zero mean, 𝒦 is diagonal but for a constant and the persistence.
        weights = velocities.weights
        loss = velocities.measure * (self.rate[..., None] - epsilon * self._along(velocities))
        diagonal = 1 / (epsilon**2 + step * loss)
        vectors, factors = [diagonal], [-1 / (diagonal @ weights)]
        if self.persistence.any():
            gain = step * self.rate * self.persistence
            for component in velocities.nodes.T:  # Sherman–Morrison, an axis at a time
                moment = weights * component
                image = diagonal * component + sum(
                    (factor * (vector @ moment))[..., None] * vector
                    for vector, factor in zip(vectors, factors, strict=True)
                )
                vectors.append(image)
                factors.append(gain / (1 - gain * (image @ moment)))
        right = [
            factor[..., None] * weights * v for v, factor in zip(vectors, factors, strict=True)
        ]
        return Resolvent(
            diagonal, *(np.stack(np.broadcast_arrays(*r), -2) for r in (vectors, right))
        )

    def require_positive(self, velocities: Velocities, epsilon: float) -> None:
        # This settles most cases without the tables.
        if (self.rate * (1 - np.abs(self.persistence)) < 2 * epsilon * self._strength()).any():
            super().require_positive(velocities, epsilon)

    def _strength(self) -> Array:
        return np.sqrt(np.vecdot(self.bias, self.bias))

    def _along(self, velocities: Velocities) -> Array:
        return self._bias(velocities) @ velocities.nodes.T

    def _bias(self, velocities: Velocities) -> Array:
        if self.bias.shape[-1] != velocities.dimension:
            raise InputError(
                f"In {velocities.dimension}D the shape of bias must end in {velocities.dimension}, "
                f"but it is {self.bias.shape}."
            )
        return self.bias
