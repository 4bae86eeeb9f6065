"""Forward solvers. They know nothing of inference."""

from dawf.models.fourier_basis import FourierBasis
from dawf.models.navier_stokes import NavierStokes
from dawf.models.observations import GridVelocity, LowModes

__all__ = ["FourierBasis", "GridVelocity", "LowModes", "NavierStokes"]
