"""Kalman filters, exact and ensemble, and the ensemble smoother for inverse problems."""
