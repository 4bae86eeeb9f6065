"""Gaussian approximations of a posterior: its mode, and the curvature there."""
