"""The stepping-stone estimate of a ratio of normalising constants."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from dawf.core.arrays import Array
from dawf.stats.convergence import standard_error


def stepping_stone(energy: Array, beta: Array) -> tuple[float, float]:
    """log Z(last rung) - log Z(first rung) and its standard error, where Z = E exp(-β·energy).

    `energy` is (chain, draw, rung). Each chain has its own ladder: `beta` is (chain, rung).
    """
    log_weights = -np.diff(beta)[:, None, :] * energy[:, :, :-1]
    log_ratios = logsumexp(log_weights, axis=1) - np.log(energy.shape[1])
    by_chain = log_ratios.sum(axis=1)
    # To first order, a chain's estimate is the mean of this series. Summing over the rungs before
    # taking the error keeps the correlation that swaps bring about.
    influence = np.expm1(log_weights - log_ratios[:, None, :]).sum(axis=2) + by_chain[:, None]
    return float(by_chain.mean()), standard_error(influence)


def evidence_table(log_evidence: float, error: float) -> xr.Dataset:
    return xr.Dataset({"log_evidence": log_evidence, "log_evidence_se": error})
