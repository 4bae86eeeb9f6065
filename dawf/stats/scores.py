"""How well a forecast distribution matches the truth, as sums that can be merged."""

import numpy as np
from scipy.special import ndtr

from dawf.core.arrays import Array
from dawf.core.compiled import compiled

MEANS = ("forecast_rmse", "rmse", "spread", "crps")
"""A variable's sums are those for these, then its count of values, then its rank histogram."""

MAX_RANKS, POOLED_RANKS = 128, 20


def poor_fit(mean_square: float, count: int) -> bool:
    """Whether `count` standardised residuals are far larger than 1, and beyond chance."""
    return mean_square > max(3, 1 + 25 / count)


def rank_bins(members: int) -> int:
    return members + 1 if members < MAX_RANKS else POOLED_RANKS


def ensemble_sums(members: Array, moments: Array, truth: Array, starts: Array) -> Array:
    """(variable, sum). `moments` holds each column's forecast mean and variance, then the
    analysis's. `starts` says where each variable begins. A NaN in `truth` is not scored."""
    crps, bins = _score_sorted(np.sort(members, axis=0), truth, count := rank_bins(len(members)))
    return _add_up(moments, truth, starts, crps, bins, count)


def gaussian_sums(moments: Array, truth: Array, starts: Array) -> Array:
    error, sd = moments[2] - truth, np.sqrt(moments[3])
    z = np.divide(error, sd, out=np.copysign(np.inf, error), where=sd > 0)
    crps = error * (2 * ndtr(z) - 1) + sd * (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)
    return _add_up(moments, truth, starts, crps, np.zeros(len(truth), int), 1)


def from_sums(sums: Array, members: int | None) -> dict[str, Array]:
    means = np.moveaxis(sums[..., :4] / sums[..., 4:5], -1, 0)
    scores = dict(zip(MEANS, [*np.sqrt(means[:3]), means[3]], strict=True))
    if members:  # pooled bins hold unequal numbers of ranks
        ranks = np.bincount(np.arange(members + 1) * rank_bins(members) // (members + 1))
        scores["rank_histogram"] = sums[..., 5:] * (ranks.mean() / ranks)
    return scores


@compiled
def _score_sorted(members: Array, truth: Array, bins: int) -> tuple[Array, Array]:
    count, crps, rank = len(members), np.zeros(truth.size), np.zeros(truth.size)
    for order in range(count):
        # Half the mean distance between two members is a weighted sum of the sorted ones.
        weight = (2 * order + 1 - count) / count
        for i in range(truth.size):
            error = members[order, i] - truth[i]
            crps[i] += abs(error) - weight * error
            # A tie counts half, so that a value that every member has right is not ranked last.
            rank[i] += (error < 0) + 0.5 * (error == 0)
    return crps / count, rank.astype(np.int64) * bins // (count + 1)


@compiled
def _add_up(
    moments: Array, truth: Array, starts: Array, crps: Array, bins: Array, count: int
) -> Array:
    sums, variable = np.zeros((len(starts), 5 + count)), 0
    for i in range(truth.size):
        while variable + 1 < len(starts) and starts[variable + 1] <= i:
            variable += 1
        if not np.isnan(truth[i]):
            own = sums[variable]
            own[0] += (moments[0, i] - truth[i]) ** 2
            own[1] += (moments[2, i] - truth[i]) ** 2
            own[2] += moments[3, i]
            own[3] += crps[i]
            own[4] += 1
            own[5 + bins[i]] += 1
    return sums
