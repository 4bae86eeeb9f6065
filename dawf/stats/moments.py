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

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        """Over the last axis but one."""
        count, moments = rows.shape[-2], np.empty((*rows.shape[:-2], 2, rows.shape[-1]))
        for index in np.ndindex(rows.shape[:-2]):
            column_moments(rows[index], moments[index])
        return cls(count, moments[..., 0, :], moments[..., 1, :] * max(1, count - 1))

    @property
    def variance(self) -> Array:
        return self.squares / (self.weight - 1 if self.weight > 1 else np.nan)

    def merge(self, other: "Moments") -> "Moments":
        """Chan's formula, which loses no digits to a large mean."""
        weight = self.weight + other.weight
        gap, share = other.mean - self.mean, other.weight / weight
        squares = self.squares + other.squares + gap**2 * (self.weight * share)
        return Moments(weight, self.mean + gap * share, squares)


class Covariance(NamedTuple):
    weight: float
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, rows: Array) -> "Covariance":
        anomalies = rows - (mean := rows.mean(axis=0))
        return cls(len(rows), mean, anomalies.T @ anomalies)

    @property
    def matrix(self) -> Array:
        return self.scatter / (self.weight - 1)

    def merge(self, other: "Covariance") -> "Covariance":
        weight = self.weight + other.weight
        gap, share = other.mean - self.mean, other.weight / weight
        scatter = self.scatter + other.scatter + np.outer(gap, gap) * (self.weight * share)
        return Covariance(weight, self.mean + gap * share, scatter)


@compiled
def column_moments(rows: Array, out: Array) -> None:
    """Each column's mean into `out[0]`, and its variance into `out[1]`."""
    mean, variance = out[0], out[1]
    mean[:], variance[:] = 0, 0
    for member in range(len(rows)):
        for i in range(len(mean)):
            mean[i] += rows[member, i]
    mean /= len(rows)
    for member in range(len(rows)):
        for i in range(len(mean)):
            variance[i] += (rows[member, i] - mean[i]) ** 2
    variance /= max(1, len(rows) - 1)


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
