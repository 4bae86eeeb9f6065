"""Tempered Markov chain Monte Carlo."""
