"""Means and variances that can be streamed and merged."""

from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled


class Moments(NamedTuple):
    weight: float
    mean: Array
    squares: Array
    """The sum of squared deviations from the mean."""

    @property
    def variance(self) -> Array:
        return self.squares / (self.weight - 1 if self.weight > 1 else np.nan)

    def merge(self, other: "Moments") -> "Moments":
        """Chan's formula, which loses no digits to a large mean."""
        weight = self.weight + other.weight
        gap, share = other.mean - self.mean, other.weight / weight
        squares = self.squares + other.squares + gap**2 * (self.weight * share)
        return Moments(weight, self.mean + gap * share, squares)


@compiled
def add_value(count: int, mean: Array, squares: Array, value: Array) -> None:
    """Welford's update, in place. `count` includes the new value."""
    share = 1 / count
    for i in range(value.size):
        gap = value[i] - mean[i]
        mean[i] += gap * share
        squares[i] += gap * gap * (1 - share)


@compiled
def add_rows(weight: float, mean: Array, scatter: Array, rows: Array) -> None:
    """The same for a full scatter matrix, with one set of moments for each row."""
    share = 1 / weight
    for row in range(len(rows)):
        gap = rows[row] - mean[row]
        for i in range(gap.size):
            mean[row, i] += gap[i] * share
            for j in range(gap.size):
                scatter[row, i, j] += gap[i] * gap[j] * (1 - share)
