"""Cells that run and tumble in an attractant: the kinetic model, and its Keller–Segel limit."""

from dawf.models.chemotaxis.attractant import Attractant
from dawf.models.chemotaxis.box import Box
from dawf.models.chemotaxis.coefficients import Coefficients
from dawf.models.chemotaxis.general_kernel import GeneralKernel
from dawf.models.chemotaxis.keller_segel import KellerSegel
from dawf.models.chemotaxis.kernel import Kernel
from dawf.models.chemotaxis.kinetic import Kinetic
from dawf.models.chemotaxis.linear_kernel import LinearKernel
from dawf.models.chemotaxis.sensors import Sensors
from dawf.models.chemotaxis.velocities import Velocities

__all__ = [
    "Attractant",
    "Box",
    "Coefficients",
    "GeneralKernel",
    "KellerSegel",
    "Kernel",
    "Kinetic",
    "LinearKernel",
    "Sensors",
    "Velocities",
]
