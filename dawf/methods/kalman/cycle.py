"""What both regimes share: the order of a cycle's statistics, and which observations count."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.methods.kalman.ensemble import Setup
from dawf.problem.observations import Observed

OUTLIER = 5.0  # standard deviations of the innovation


class Row(IntEnum):
    """The rows of a cycle's statistics. Each variance follows its mean."""

    FORECAST = 0
    ANALYSIS = 2
    SMOOTHED = 4


class Cycle(NamedTuple):
    """One analysis to make."""

    step: int
    seen: Observed
    truth: Array | None
    drop_outliers: bool = False
    summarise: bool = True

    @property
    def has_data(self) -> bool:
        return self.seen.present.size > 0

    def screened(self, predicted: Array, members: int | None) -> Observed:
        """The observations to assimilate, given their predicted mean and variance."""
        if not self.drop_outliers:
            return self.seen
        z, outlier = standardised(self.seen.values, self.seen.sd, predicted, members)
        return self.seen._replace(present=np.flatnonzero(~np.isnan(z) & ~outlier))


def standardised(
    values: Array, sd: Array, predicted: Array, members: int | None
) -> tuple[Array, Array]:
    """The innovations over their expected spread, and which of them are outliers.

    A variance from few members makes them Student's t, so they are first mapped to normal ones.
    """
    mean, variance = predicted
    z = (values - mean) / np.sqrt(variance + sd**2)
    if members is None:
        return z, np.abs(z) > OUTLIER
    freedom = (members - 1) * (1 + sd**2 / np.maximum(variance, 1e-6 * sd**2)) ** 2
    return z, freedom * np.log1p(z**2 / freedom) > OUTLIER**2


class Statistics(NamedTuple):
    state: Array
    """(Row, column)"""
    predicted: Array
    """The mean and the variance of each predicted observation."""
    scores: Array | None
    """Sums by variable, if there is a truth."""


def new_statistics(setup: Setup, cycle: Cycle) -> Array:
    rows = 6 if setup.slots > 1 else 4
    return np.empty((rows if cycle.summarise or setup.update.widens else 0, setup.size))
