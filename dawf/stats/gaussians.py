"""Hellinger and KL distances between Gaussians, given or fitted to ensembles."""

from typing import Any

import numpy as np
import scipy.linalg
import xarray as xr
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.randomness import Purpose, generator
from dawf.core.threads import one_thread
from dawf.stats.distances import NAMES
from dawf.stats.moments import Covariance

SHUFFLES = 20
SINGULAR = 1e-12  # the least eigenvalue of a correlation matrix


@one_thread()
def gaussian_distance(a: Any, b: Any) -> xr.Dataset:
    """`hellinger`, `kl` and `kl_reverse` between two dawf.Gaussian, in closed form."""
    if not all(hasattr(each, "sd_name") and not each.sd_name for each in (a, b)):
        raise InputError("Give two dawf.Gaussian, each with numbers for its `sd` or `cov`.")
    if a.size != b.size:
        raise InputError(
            f"The Gaussians have {a.size} and {b.size} values, and cannot be compared."
        )
    gap, variances = a.mean.ravel() - b.mean.ravel(), [each.sd.ravel() ** 2 for each in (a, b)]
    if a.cov is None and b.cov is None and all(each.all() for each in variances):
        values = _along_axes(gap / b.sd.ravel(), variances[0] / variances[1])
    else:
        covs = (
            np.diag(v) if g.cov is None else g.cov for g, v in zip((a, b), variances, strict=True)
        )
        values = _between(gap, *covs)
    return xr.Dataset(dict(zip(NAMES, values, strict=True)))


@one_thread()
def ensemble_distance(a: ArrayLike, b: ArrayLike) -> xr.Dataset:
    """The same between the Gaussians fitted to two ensembles, (member, ...).

    Each `_floor` is what sampling alone gives: the mean over shuffles of the pooled members, once
    the gap between the means is removed. `_floor_sd` is its spread. A value near it says nothing.
    """
    first, second = (np.atleast_1d(finite_array(each, "An ensemble")) for each in (a, b))
    if first.shape[1:] != second.shape[1:]:
        raise InputError(f"The members have the shapes {first.shape[1:]} and {second.shape[1:]}.")
    if min(len(first), len(second)) <= (size := first[:1].size):
        raise InputError(
            f"With {len(first)} and {len(second)} members for {size} values, a covariance is "
            "singular. Compare fewer values, or use more members."
        )
    first, second = first.reshape(-1, size), second.reshape(-1, size)
    values, rng = _fitted(first, second), generator(0, Purpose.DRAW)
    pooled = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    floors = [_fitted(*np.split(rng.permutation(pooled), [len(first)])) for _ in range(SHUFFLES)]
    parts = {"": values, "_floor": np.mean(floors, 0), "_floor_sd": np.std(floors, 0, ddof=1)}
    return xr.Dataset(
        {name + end: each[i] for i, name in enumerate(NAMES) for end, each in parts.items()}
    )


def _fitted(first: Array, second: Array) -> Array:
    a, b = Covariance.of(first), Covariance.of(second)
    return _between(a.mean - b.mean, a.matrix, b.matrix)


def _between(gap: Array, cov_a: Array, cov_b: Array) -> Array:
    for cov in (cov_a, cov_b):
        sd = np.sqrt(cov.diagonal())
        if not sd.all() or np.linalg.eigvalsh(cov / sd / sd[:, None])[0] < SINGULAR:
            raise InputError("A covariance is singular. Leave out the values that others fix.")
    ratios, axes = scipy.linalg.eigh(cov_a, cov_b)
    return _along_axes(gap @ axes, ratios)


def _along_axes(gap: Array, ratios: Array) -> Array:
    """On axes where b is N(0, 1), and a is N(gap, ratios)."""
    log = np.log(ratios)
    log_affinity = -np.log1p(2 * np.sinh(log / 4) ** 2) / 2 - gap**2 / (1 + ratios) / 4
    kl, reverse = np.expm1(log) - log + gap**2, np.expm1(-log) + log + gap**2 / ratios
    return np.array([np.sqrt(-np.expm1(log_affinity.sum())), kl.sum() / 2, reverse.sum() / 2])
