"""Plots and pages made from a store alone."""
