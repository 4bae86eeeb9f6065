"""Priors and inverse problems for the Navier–Stokes models."""

from dawf.recipes.flow.measurements import measured
from dawf.recipes.flow.problems import ObservedFlow, velocity_prior

__all__ = ["ObservedFlow", "measured", "velocity_prior"]
