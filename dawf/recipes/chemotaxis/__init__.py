"""Recovering a tumbling kernel from densities, under the kinetic model or under Keller–Segel."""

from dawf.recipes.chemotaxis.assay import Assay
from dawf.recipes.chemotaxis.priors import AttractantKernelPrior, KernelPrior, LinearKernelPrior

__all__ = ["Assay", "AttractantKernelPrior", "KernelPrior", "LinearKernelPrior"]
