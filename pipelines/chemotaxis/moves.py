"""pCN about the reference, with an occasional leap from wherever the chain is.

Chains start at prior draws. The kernel's bounds cap the misfit there, so the posterior's tails are
far heavier than a Gaussian reference's, and pCN alone takes thousands of steps to leave them.
"""

from typing import Any

import numpy as np

import dawf

LEAP_SHARE = 0.05
FREEDOM = 10


def pcn_with_leaps(chains: Any, target: Any, step: np.ndarray, rng: np.random.Generator) -> tuple:
    """A leap is an independent proposal from a Student-t. Both moves are reversible."""
    rows, size = chains.position.shape
    noise = rng.standard_normal((rows, size))
    if rng.random() < LEAP_SHARE:
        proposal = target.evaluate(noise * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (rows, 1))))
        radii = np.square([proposal.position, chains.position]).sum(axis=-1)
        new, old = ((FREEDOM + size) * np.log1p(radii / FREEDOM) - radii) / 2
    else:
        proposal, new, old = (
            target.evaluate(np.sqrt(1 - step**2) * chains.position + step * noise),
            0,
            0,
        )
    accepted = dawf.metropolis(chains.potential - proposal.potential + new - old, rng)
    return chains.replace_where(accepted, proposal), accepted
