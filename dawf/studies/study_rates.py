"""The rates in a sweep's table."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.stats.rates import fit_rate

ENDINGS = {"rate": "_rate", "low": "_rate_low", "high": "_rate_high"}
NOT_FITTED = ("warnings", "usable", "converged", "overlap", "r_hat", "ess_bulk")
SHOWN_RATES = 12


def rate_axis(settings: Mapping[str, Array], given: Any) -> str | None:
    """A name that is no setting may be a dimension of the points' results, which come later."""
    if given is None:
        suited = [name for name in _positive(settings) if len(settings[name]) > 2]
        return suited[0] if len(suited) == 1 else None
    if given in settings:
        check_axis(settings, given)
    return given or None


def check_axis(coords: Mapping[str, Array], name: str) -> None:
    if name not in _positive(coords) or len(coords[name]) < 2:
        kind = "setting with positive values to fit `rates` along:"
        raise InputError(unknown_name(kind, name, set(_positive(coords)) - {name}))


def add_rates(study: xr.Dataset, along: str) -> list[str]:
    """Fit every positive variable, over the points that are `usable`. Returns a summary."""
    lines = []
    for name, values in list(study.items()):
        name = str(name)
        if along not in values.dims or name in NOT_FITTED or name.endswith("_se"):
            continue
        if "usable" in study and set(study["usable"].dims) <= set(values.dims):
            values = values.where(study["usable"] == 1)
        if values.count() and not (values <= 0).any():
            fit = fit_rate(values, along, se=study.get(f"{name}_se"))
            study.update({name + ending: fit[part] for part, ending in ENDINGS.items()})
            lines += _lines(name, along, fit)
    return lines[:SHOWN_RATES] + ["More rates are in the result"] * (len(lines) > SHOWN_RATES)


def _positive(coords: Mapping[str, Array]) -> list[str]:
    return [name for name, each in coords.items() if each.dtype.kind in "iuf" and (each > 0).all()]


def _lines(name: str, along: str, fit: xr.Dataset) -> list[str]:
    lines = []
    for index in itertools.islice(np.ndindex(fit["rate"].shape), SHOWN_RATES + 1):
        one = fit.isel(dict(zip(fit["rate"].dims, index, strict=True)))
        where = ", ".join(
            f"{dim}={one[dim].item()}" for dim in fit["rate"].dims if dim in one.coords
        )
        rate, low, high = (float(one[part]) for part in ENDINGS)
        interval = f" (95%: {low:.2f} to {high:.2f})" if np.isfinite(low) else ""
        lines.append(f"Rate of {name} in {along}{where and ' at '}{where}: {rate:.2f}{interval}")
    return lines
