"""Priors, each a map from white noise to the parameter."""
