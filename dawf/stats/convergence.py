"""R-hat and effective sample sizes, from ArviZ, for draws shaped (chain, draw, ...)."""

import numpy as np

from dawf.core.arrays import Array

MIN_DRAWS = 8


def diagnose(draws: Array) -> dict[str, Array]:
    """Rank-normalised split R-hat, and bulk and tail ESS, for each column."""
    from arviz_stats.base import array_stats

    chains, length, columns = draws.shape
    if length < MIN_DRAWS:
        return {name: np.full(columns, np.nan) for name in ("r_hat", "ess_bulk", "ess_tail")}
    series = np.moveaxis(draws, -1, 0)
    # R-hat needs two chains, so a lone one is compared with itself, half against half.
    compared = series if chains > 1 else series[..., length % 2 :].reshape(columns, 2, -1)
    with np.errstate(all="ignore"):
        return {
            "r_hat": array_stats.rhat(compared),
            "ess_bulk": array_stats.ess(series, method="bulk"),
            "ess_tail": array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
        }


def standard_error(series: Array) -> float:
    """Of the mean of `series`, (chain, draw), allowing for autocorrelation and for disagreement."""
    from arviz_stats.base import array_stats

    if series.shape[1] < MIN_DRAWS:
        return np.nan
    sd = series.std()  # ArviZ takes a series of tiny numbers for a constant one
    return float(sd / np.sqrt(array_stats.ess(series / (sd or 1), method="mean")))


def streamed_r_hat(means: Array, variances: Array) -> Array:
    """The classic R-hat of each column, from each chain's own mean and variance."""
    if len(means) < 2:
        return np.full(means.shape[1], np.nan)
    with np.errstate(all="ignore"):
        return np.sqrt(1 + means.var(axis=0, ddof=1) / variances.mean(axis=0))
