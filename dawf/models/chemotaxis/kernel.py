"""What the solvers need of a tumbling kernel K = K₀ + εK₁."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.chemotaxis.coefficients import Coefficients
from dawf.models.chemotaxis.velocities import Velocities


class Resolvent(NamedTuple):
    """The matrix diag(`diagonal`) + `left`ᵀ·`right` at each point.

    The shapes are (..., direction) and (..., rank, direction). A `right` of rank 0 is the identity.
    """

    diagonal: Array
    left: Array
    right: Array


class Kernel(ABC):
    """K(v, v′) is the rate of turning from v′ to v, and 𝒦f = ∫ K(v, v′)f(v′) − K(v′, v)f(v) dv′."""

    @abstractmethod
    def tables(self, velocities: Velocities) -> tuple[Array, Array]:
        """K₀ and K₁, each of shape (..., v, v′)."""

    @abstractmethod
    def coefficients(self, velocities: Velocities) -> Coefficients:
        """D = −∫ v ⊗ κ dv and Γ = −∫ vθ dv, where 𝒦₀κ = vF, 𝒦₀θ = 𝒦₁F and F = 1/|V|."""

    @abstractmethod
    def source(self, velocities: Velocities) -> Array:
        """𝒦₁F, of shape (..., direction)."""

    @abstractmethod
    def slowest_relaxation(self, velocities: Velocities, epsilon: float) -> float:
        """A bound below the rate at which 𝒦 damps any function of zero mean, and below twice the
        rate at which cells leave any direction, which is all that damps the shortest waves."""

    @abstractmethod
    def resolvent(self, velocities: Velocities, epsilon: float, step: float) -> Resolvent:
        """(ε² − step·𝒦)⁻¹ after the mean over v is taken out, which keeps it bounded as ε → 0."""

    def require_positive(self, velocities: Velocities, epsilon: float) -> None:
        symmetric, antisymmetric = self.tables(velocities)
        least = (symmetric + epsilon * antisymmetric).min()
        if least < -1e-12 * symmetric.max():
            raise InputError(
                f"The kernel is not positive at ε = {epsilon:g}: K₀ + εK₁ falls to {least:.3g}. "
                f"It is positive up to ε = {1 / (antisymmetric / symmetric).max():.3g}."
            )
