"""The diffusion tensor and the drift of the Keller–Segel equation."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.checks import finite_view


class Coefficients:
    """D, of shape (..., d, d), and Γ, of shape (..., d).

    Here and in every kernel, the leading axes broadcast to (member, *grid).
    """

    def __init__(self, *, diffusion: ArrayLike, drift: ArrayLike) -> None:
        self.diffusion = tensor = finite_view(diffusion, "diffusion")
        self.drift = finite_view(drift, "drift")
        if not self.drift.ndim or tensor.shape[-2:] != self.drift.shape[-1:] * 2:
            raise InputError(
                "diffusion and drift must have the shapes (..., d, d) and (..., d), not "
                f"{tensor.shape} and {self.drift.shape}."
            )
        common_shape(diffusion=tensor.shape[:-2], drift=self.drift.shape[:-1])
        self.dimension = self.drift.shape[-1]
        principal = np.diagonal(tensor, axis1=-2, axis2=-1)
        if np.count_nonzero(tensor) > np.count_nonzero(principal):
            require_symmetry(tensor, 1, "diffusion is not symmetric")
            principal = np.linalg.eigvalsh(tensor)
        if principal.min() <= 0:
            raise InputError(
                f"diffusion is not positive definite: it has the eigenvalue {principal.min():.3g}."
            )
        self.fastest_diffusion = float(principal.max())
        self.drift_rate = float(
            (self.drift**2 / principal.min(axis=-1, keepdims=True)).sum(-1).max()
        )
        """At least the largest Γ·D⁻¹Γ, at which rate an explicit step's errors could grow."""


def common_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """What the leading axes of some named arrays broadcast to."""
    for name, shape in shapes.items():
        if 0 in shape:
            raise InputError(f"{name} is empty.")
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{shape} in {name}" for name, shape in shapes.items())
        raise InputError(f"The axes {listed} do not broadcast together.") from None


def require_symmetry(matrices: Array, sign: int, complaint: str) -> None:
    gap = np.abs(matrices - sign * matrices.mT).max()
    if gap > 1e-10 * np.abs(matrices).max():
        raise InputError(f"{complaint}: it is off by as much as {gap:.3g}.")
