"""Convergence rates, with intervals that allow for errors shared within a replicate."""

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from dawf.core.errors import InputError, unknown_name
from dawf.core.randomness import Purpose, generator

RESAMPLES = 1000


def fit_rate(errors: xr.DataArray, along: str, *, p: float = 2) -> xr.Dataset:
    """The slope of log ‖errors‖ against log `along`, where ‖·‖ is the Lᵖ norm over `replicate`.

    Returns `rate`, and the ends `low` and `high` of a 95% interval. Whole replicates are
    resampled, since ensembles of different sizes share members.
    """
    for dim in (along, "replicate"):
        if dim not in errors.dims:
            raise InputError(unknown_name("dimension", dim, map(str, errors.dims)))
    settings = errors[along].values
    if settings.dtype.kind not in "iuf" or settings.size < 2 or (settings <= 0).any():
        raise InputError(f"A rate needs two or more positive values of {along!r}.")
    x = np.log(settings) - np.log(settings).mean()
    powers = abs(errors.transpose(..., along, "replicate")) ** p
    count = errors.sizes["replicate"]
    picks = generator(0, Purpose.DRAW).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), picks])  # the first row is the data as they are
    with np.errstate(all="ignore"):
        slopes = x @ np.log(powers.values @ weights.T) / (p * x @ x)
        # Student's t and Bessel's correction keep the coverage when replicates are few.
        error = slopes[..., 1:].std(axis=-1) * np.sqrt(np.divide(count, count - 1))
        rate, margin = slopes[..., 0], stdtrit(count - 1, 0.975) * error
    kept = powers.isel({along: 0, "replicate": 0}, drop=True)
    ends = {"rate": rate, "low": rate - margin, "high": rate + margin}
    return xr.Dataset({name: (kept.dims, each) for name, each in ends.items()}, kept.coords)
