"""Bridges to solvers that are other programs."""
