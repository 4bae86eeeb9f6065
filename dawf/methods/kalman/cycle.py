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
    CRPS = 6
    RANK = 7


class Cycle(NamedTuple):
    """One analysis to make."""

    step: int
    seen: Observed | None
    truth: Array | None
    drop_outliers: bool = False
    summarise: bool = True

    @property
    def has_data(self) -> bool:
        return self.seen is not None and self.seen.present.size > 0

    def screened(self, predicted: Array) -> Observed:
        """The observations to assimilate, given their predicted mean and variance."""
        assert self.seen
        if not self.drop_outliers:
            return self.seen
        near = np.abs(self.seen.values - predicted[0]) <= OUTLIER * np.sqrt(
            predicted[1] + self.seen.sd**2
        )
        return self.seen._replace(present=np.flatnonzero(near))


class Statistics(NamedTuple):
    state: Array
    """(Row, column)"""
    predicted: Array
    """The mean and the variance of each predicted observation."""


def new_statistics(setup: Setup, columns: int, cycle: Cycle) -> Array:
    rows = 8 if cycle.truth is not None else 6 if setup.slots > 1 else 4
    return np.zeros((rows if cycle.summarise or setup.update.widens else 0, columns))
