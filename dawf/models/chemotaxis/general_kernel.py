"""Any admissible kernel, as a full matrix over the directions at each point."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.models.chemotaxis.coefficients import Coefficients, common_shape, require_symmetry
from dawf.models.chemotaxis.kernel import Kernel, Resolvent
from dawf.models.chemotaxis.velocities import Velocities

Part = ArrayLike | Callable[[Array, Array], ArrayLike]


class GeneralKernel(Kernel):
    """A positive, symmetric `k0` and an antisymmetric `k1`, each of shape (..., v, v′).

    Either may be a function of v and v′, which it gets with the shapes (direction, 1, d) and
    (1, direction, d). The leading axes broadcast to (member, *grid).
    """

    @keywords
    def __init__(self, *, k0: Part, k1: Part = 0.0) -> None:
        self.k0, self.k1 = k0, k1
        self._tables: dict[tuple[int, int], tuple[Array, Array]] = {}

    def tables(self, velocities: Velocities) -> tuple[Array, Array]:
        rule = velocities.dimension, velocities.directions
        if rule not in self._tables:
            k0, k1 = _table(self.k0, "K₀", velocities), _table(self.k1, "K₁", velocities)
            common_shape(k0=k0.shape, k1=k1.shape)
            require_symmetry(k0, 1, "K₀ is not symmetric in (v, v′)")
            require_symmetry(k1, -1, "K₁ is not antisymmetric in (v, v′)")
            if k0.min() <= 0:
                raise InputError(f"K₀ is not positive: it falls to {k0.min():.3g}.")
            self._tables[rule] = k0, k1
        return self._tables[rule]

    def coefficients(self, velocities: Velocities) -> Coefficients:
        # 𝒦₀ is self-adjoint, so ∫ vθ dv = |V| ∫ κ 𝒦₁F dv, and κ alone gives both.
        inverse = _inverse(-_operator(self.tables(velocities)[0], velocities), velocities)
        minus_kappa = inverse @ velocities.nodes / velocities.measure
        weighted = velocities.weights[:, None] * minus_kappa
        diffusion = velocities.nodes.T @ weighted
        return Coefficients(
            diffusion=(diffusion + diffusion.mT) / 2,
            drift=velocities.measure * (self.source(velocities)[..., None] * weighted).sum(axis=-2),
        )

    def source(self, velocities: Velocities) -> Array:
        return 2 * self.tables(velocities)[1] @ velocities.weights / velocities.measure

    def slowest_relaxation(self, velocities: Velocities, epsilon: float) -> float:
        root, tumbling = np.sqrt(velocities.weights), self._tumbling(velocities, epsilon)
        zero_mean = np.linalg.svd(root[None])[2][1:]
        damping = -(zero_mean * root) @ tumbling @ (zero_mean / root).T
        escape = -np.diagonal(tumbling, axis1=-2, axis2=-1)
        return float(min(np.linalg.eigvalsh(damping + damping.mT).min() / 2, 2 * escape.min()))

    def resolvent(self, velocities: Velocities, epsilon: float, step: float) -> Resolvent:
        size = velocities.directions
        matrices = epsilon**2 * np.eye(size) - step * self._tumbling(velocities, epsilon)
        return Resolvent(np.zeros(size), _inverse(matrices, velocities).mT, np.zeros((0, size)))

    def _tumbling(self, velocities: Velocities, epsilon: float) -> Array:
        k0, k1 = self.tables(velocities)
        return _operator(k0 + epsilon * k1, velocities)


def _table(part: Part, name: str, velocities: Velocities) -> Array:
    nodes, size = velocities.nodes, velocities.directions
    table = finite_array(part(nodes[:, None], nodes[None]) if callable(part) else part, name)
    if not set(table.shape[-2:]) <= {1, size}:
        raise InputError(
            f"{name} must end in the axes v and v′, of {size} directions each, but its shape is "
            f"{table.shape}."
        )
    return np.broadcast_to(table, (*table.shape[:-2], size, size))


def _operator(table: Array, velocities: Velocities) -> Array:
    """The matrix of 𝒦."""
    loss = velocities.weights @ table
    return table * velocities.weights - loss[..., None] * np.eye(velocities.directions)


def _inverse(matrices: Array, velocities: Velocities) -> Array:
    """The inverse on functions of zero mean, which `matrices` must keep, and zero on constants."""
    mean = np.tile(velocities.weights / velocities.measure, (velocities.directions, 1))
    scale = matrices[..., :1, :1]
    return np.linalg.solve(matrices + scale * mean, np.eye(velocities.directions) - mean)
