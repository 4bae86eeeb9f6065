"""Forward solvers. They know nothing of inference."""

from dawf.models import chemotaxis
from dawf.models.flow_advance import FlowAdvance, StochasticFlowAdvance
from dawf.models.fourier_basis import FourierBasis
from dawf.models.linear import Linear
from dawf.models.lorenz import Lorenz63, Lorenz96
from dawf.models.navier_stokes import NavierStokes
from dawf.models.observations import GridVelocity, LowModes
from dawf.models.poisson import Poisson
from dawf.models.scattered import ScatteredVelocity
from dawf.models.scattered_likelihood import ScatteredLikelihood
from dawf.models.stokes_basis import StokesBasis
from dawf.models.walls import WalledNavierStokes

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
    "ScatteredLikelihood",
    "ScatteredVelocity",
    "StochasticFlowAdvance",
    "StokesBasis",
    "WalledNavierStokes",
    "chemotaxis",
]
