"""The state that a kernel moves, and the one accept/reject."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array


class Solved(NamedTuple):
    """What a solve says of some points, whatever the temperature or the reference."""

    white: Array
    misfit: Array
    gradient: Array
    values: Array


class Chains(NamedTuple):
    """Several Markov chains, one to a row. Each has the density exp(-potential) · N(0, I)."""

    position: Array
    """In the reference's white coordinates. This and `potential` are all that a kernel needs."""
    potential: Array
    white: Array
    """In the prior's white coordinates."""
    misfit: Array
    energy: Array
    """The part of the potential that the inverse temperature multiplies."""
    gradient: Array
    """Of the misfit, by `white`. It is empty unless the kernel uses it."""
    values: Array
    """The parameters, then the derived outputs, flat."""

    def replace_where(self, accepted: Array, proposal: "Chains") -> "Chains":
        moved = np.count_nonzero(accepted)
        if moved in (0, len(accepted)):
            return proposal if moved else self
        return Chains._make(
            np.where(accepted[:, None] if old.ndim == 2 else accepted, new, old)
            for old, new in zip(self, proposal, strict=True)
        )

    def take(self, rows: Any) -> "Chains":
        return Chains._make(field[rows] for field in self)

    def with_rows(self, rows: Array, others: "Chains") -> "Chains":
        changed = Chains._make(field.copy() for field in self)
        for field, new in zip(changed, others, strict=True):
            field[rows] = new
        return changed

    @staticmethod
    def join(parts: Iterable["Chains"]) -> "Chains":
        return Chains._make(np.concatenate(fields) for fields in zip(*parts, strict=True))


def metropolis(log_ratio: Array, rng: Generator) -> Array:
    """Accept each row with probability min(1, exp(log_ratio)). NaN is never accepted."""
    return rng.standard_exponential(len(log_ratio)) > -log_ratio
