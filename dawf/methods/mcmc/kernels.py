"""Markov kernels. Each leaves exp(-potential) · N(0, I) invariant, row by row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.normals import standard_normal
from dawf.methods.mcmc.chains import Chains, metropolis
from dawf.methods.mcmc.ledger import CarryingLedger
from dawf.methods.mcmc.target import Target

Kernel = Callable[[Chains, Target, Array, Generator], tuple[Chains, Array]]
"""(chains, target, step, rng) -> (chains, accepted). `step` is (row, 1), with values in (0, 1]."""

DEGREES_OF_FREEDOM = 3
LOCAL_SHARE = 0.2
LOCAL_STEP = 0.4
LEAP_SHARE, LEAP_FREEDOM = 0.05, 10


def pcn_step(chains: Chains, target: Target, step: Array, rng: Generator) -> tuple[Chains, Array]:
    """Move every chain once. The proposal keeps N(0, I), so only the potential decides."""
    noise = standard_normal(rng, chains.position.shape)
    proposal = target.evaluate(_blend(chains.position, noise, step))
    accepted = metropolis(chains.potential - proposal.potential, rng)
    return chains.replace_where(accepted, proposal), accepted


def student_step(
    chains: Chains, target: Target, step: Array, rng: Generator
) -> tuple[Chains, Array]:
    """pCN about a Student-t, for a reference whose tails may be lighter than the target's.

    Some steps are cut short, so that a chain can walk out of a place that the reference misses.
    At β = 0 the target is the Gaussian itself, and the move stays plain pCN.
    """
    rows, size = chains.position.shape
    heavy = target.beta > 0
    before = np.vecdot(chains.position, chains.position)
    variance = (DEGREES_OF_FREEDOM + before) / rng.chisquare(DEGREES_OF_FREEDOM + size, rows)
    noise = standard_normal(rng, (rows, size)) * np.sqrt(np.where(heavy, variance, 1))[:, None]
    local = heavy & (rng.random(rows) < LOCAL_SHARE)
    step = step * np.where(local, LOCAL_STEP, 1)[:, None]
    proposal = target.evaluate(_blend(chains.position, noise, step))
    after = np.vecdot(proposal.position, proposal.position)
    tails = _gaussian_over_student(after, size, DEGREES_OF_FREEDOM)
    tails -= _gaussian_over_student(before, size, DEGREES_OF_FREEDOM)
    accepted = metropolis(chains.potential - proposal.potential + heavy * tails, rng)
    return chains.replace_where(accepted, proposal), accepted


def leaping_step(
    chains: Chains, target: Target, step: Array, rng: Generator, usual: Kernel = pcn_step
) -> tuple[Chains, Array]:
    """The `usual` move, and now and then an independent draw from a Student-t about the reference.

    Where a misfit levels off, a chain far from the reference would take thousands of steps to
    walk in.
    """
    if rng.random() >= LEAP_SHARE:
        return usual(chains, target, step, rng)
    rows, size = chains.position.shape
    scale = np.sqrt(LEAP_FREEDOM / rng.chisquare(LEAP_FREEDOM, (rows, 1)))
    proposal = target.evaluate(scale * standard_normal(rng, (rows, size)))
    after, before = (
        _gaussian_over_student(np.vecdot(each.position, each.position), size, LEAP_FREEDOM)
        for each in (proposal, chains)
    )
    accepted = metropolis(chains.potential - proposal.potential + after - before, rng)
    return chains.replace_where(accepted, proposal), accepted


def walk_step(chains: Chains, target: Target, step: Array, rng: Generator) -> tuple[Chains, Array]:
    """A random walk. It uses the reference's shape but is not drawn to its centre."""
    here = chains.position
    noise = step * standard_normal(rng, here.shape)
    proposal = target.evaluate(np.where(target.beta[:, None] > 0, here + noise, noise))
    gaussian = (np.vecdot(here, here) - np.vecdot(proposal.position, proposal.position)) / 2
    accepted = metropolis(chains.potential - proposal.potential + (target.beta > 0) * gaussian, rng)
    return chains.replace_where(accepted, proposal), accepted


def with_fresh_draws(kernel: Kernel) -> Kernel:
    """A kernel, checked, with the rung at β = 0 drawn afresh as pCN does by itself."""

    def move(chains: Chains, target: Target, step: Array, rng: Generator) -> tuple[Chains, Array]:
        if target.beta[0] > 0:
            return _checked(kernel(chains, target, step, rng), len(step))
        first, rest = slice(1), slice(1, None)
        hottest, old = target.take(first), chains.take(first)
        white = hottest.to_white(standard_normal(rng, old.position.shape))
        ledger = CarryingLedger(target.ledger, white)
        others = replace(target.take(rest), ledger=ledger)
        moved, accepted = move(chains.take(rest), others, step[rest], rng)
        fresh = hottest.adopt(ledger.carried())
        valid = metropolis(old.potential - fresh.potential, rng)
        joined = Chains.join([old.replace_where(valid, fresh), moved])
        return joined, np.concatenate([valid, accepted])

    return move


def _checked(result: Any, rows: int) -> tuple[Chains, Array]:
    match result:
        case (Chains() as chains, accepted) if np.shape(accepted) == (rows,):
            if np.isfinite(chains.potential).all():
                return chains, np.asarray(accepted)
            raise InputError("The kernel accepted a failed solve. Decide with dawf.metropolis.")
    raise InputError("A kernel must return the chains and one `accepted` flag for each of them.")


@compiled
def _blend(position: Array, noise: Array, step: Array) -> Array:
    """√(1 - step²) · position + step · noise, written over `noise`."""
    for row in range(len(noise)):
        fresh = step[row, 0]
        kept = np.sqrt(1 - fresh**2)
        for i in range(noise.shape[1]):
            noise[row, i] = kept * position[row, i] + fresh * noise[row, i]
    return noise


@compiled
def _gaussian_over_student(squared_norm: Array, size: int, freedom: int) -> Array:
    student = (freedom + size) * np.log1p(squared_norm / freedom)
    return (student - squared_norm) / 2
