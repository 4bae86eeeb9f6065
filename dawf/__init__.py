"""Bayesian inverse problems and data assimilation, on a laptop or a cluster."""

from dawf.core.errors import DawfWarning as DawfWarning
