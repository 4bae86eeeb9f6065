"""Convergence rates, with intervals that allow for errors shared within a replicate."""

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.core.randomness import Purpose, generator

RESAMPLES = 1000


@np.errstate(all="ignore")
def fit_rate(
    errors: xr.DataArray, along: str, *, p: float = 2, se: xr.DataArray | None = None
) -> xr.Dataset:
    """The slope of log ‖errors‖ against log `along`, where ‖·‖ is the Lᵖ norm over `replicate`.

    Returns `rate`, and the ends `low` and `high` of a 95% interval. Whole replicates are
    resampled, since ensembles of different sizes share members. With no replicates, the interval
    comes from the standard errors `se`, taken as independent. NaN is left out.
    """
    if along not in errors.dims:
        raise InputError(unknown_name("dimension", along, map(str, errors.dims)))
    settings = errors[along].values
    if settings.dtype.kind not in "iuf" or settings.size < 2 or (settings <= 0).any():
        raise InputError(f"A rate needs two or more positive values of {along!r}.")
    errors = errors if "replicate" in errors.dims else errors.expand_dims("replicate")
    errors, count = abs(errors.transpose(..., along, "replicate")), errors.sizes["replicate"]
    picks = generator(0, Purpose.DRAW).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), picks]).T  # the first column is the data as they are
    present = np.isfinite(errors.values)
    norms = np.where(present, errors.values**p, 0) @ weights / (present @ weights)
    leverage = _leverage(np.log(settings), np.isfinite(norms))
    slopes = (leverage * np.log(np.nan_to_num(norms, nan=1))).sum(axis=-2) / p
    rate, margin = slopes[..., 0], np.nan
    if count > 1:
        # Student's t and Bessel's correction keep the coverage when replicates are few.
        spread = np.ma.masked_invalid(slopes[..., 1:]).std(axis=-1) * np.sqrt(count / (count - 1))
        margin = stdtrit(count - 1, 0.975) * np.ma.filled(spread, np.nan)
    elif se is not None:
        relative = np.where(present, (se / errors).transpose(*errors.dims), 0)
        margin = 1.96 * np.linalg.norm((leverage * relative)[..., 0], axis=-1)
    kept = errors.isel({along: 0, "replicate": 0}, drop=True)
    ends = {"rate": rate, "low": rate - margin, "high": rate + margin}
    return xr.Dataset({name: (kept.dims, each) for name, each in ends.items()}, kept.coords)


def _leverage(x: Array, present: Array) -> Array:
    """What each point adds to a least-squares slope. The points lie along the last axis but one."""
    x = x[:, None] * present
    centred = present * (x - x.sum(axis=-2, keepdims=True) / present.sum(axis=-2, keepdims=True))
    return centred / (centred**2).sum(axis=-2, keepdims=True)
