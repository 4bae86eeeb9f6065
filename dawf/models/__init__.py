"""Forward solvers. They know nothing of inference."""

from dawf.models.flow_advance import FlowAdvance, StochasticFlowAdvance
from dawf.models.fourier_basis import FourierBasis
from dawf.models.linear import Linear
from dawf.models.lorenz import Lorenz63, Lorenz96
from dawf.models.navier_stokes import NavierStokes
from dawf.models.observations import GridVelocity, LowModes
from dawf.models.poisson import Poisson

__all__ = [
    "FlowAdvance",
    "FourierBasis",
    "GridVelocity",
    "Linear",
    "Lorenz63",
    "Lorenz96",
    "LowModes",
    "NavierStokes",
    "Poisson",
    "StochasticFlowAdvance",
]
