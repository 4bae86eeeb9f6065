"""A result's numbers, as one table."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.report.view import ROWS, View
from dawf.stats.columns import read_columns
from dawf.stats.distances import NAMES

MAX_ROWS = 5 * 10**6
MAX_QUANTILE_VALUES = 2 * 10**7  # draws times values, held at once
QUANTILES = {"2.5%": 0.025, "median": 0.5, "97.5%": 0.975}


def estimates(result: Any, *, whole: bool = True) -> pd.DataFrame:
    """A row for each value of each variable; for a filter or a forecast, at each time too.

    Unless `whole`, a few values stand for a large variable, a filter gives its last time, a
    smoother its first, and a sweep its rates.
    """
    view = View.of(result)
    if table := view.group("distance"):
        return _distances(table)
    if study := view.group("study"):
        rates = _rates(study)
        return rates if len(rates) and not whole else _points(study, whole)
    groups = view.passes.values() or [view.moments]
    if whole and sum(mean.size for each in groups for mean, _ in each.values()) > MAX_ROWS:
        raise InputError(f"A table can have at most {MAX_ROWS:,} rows. Export NetCDF instead.")
    parts = [
        (_over_time if view.over_time(name) else _of_posterior)(view, name, whole).assign(
            units=view.units(name)
        )
        for name in view.moments
    ]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"units": []})
    return table if any(table["units"]) else table.drop(columns="units")


def _columns(view: View, name: str, whole: bool) -> Array:
    return np.arange(math.prod(view.shape(name))) if whole else view.shown(name)


def _of_posterior(view: View, name: str, whole: bool) -> pd.DataFrame:
    columns, posterior = _columns(view, name, whole), view.group("posterior")
    mean, variance = (_take(each, columns) for each in view.moments[name])
    centre = "mode" if view.group("laplace") else "mean"
    table = pd.DataFrame(
        {"quantity": view.labels(name, columns), centre: mean, "sd": variance**0.5}
    )
    if name in posterior:
        most = MAX_QUANTILE_VALUES / len(columns) / posterior.sizes["chain"]
        if not whole:
            draws = np.dstack([view.draws(name, column) for column in columns])
        elif most * posterior.sizes["chain"] >= 400:
            draws = read_columns(posterior[name], columns, min(most, ROWS))
        else:
            draws = np.full((1, 1, len(columns)), np.nan)
        table[list(QUANTILES)] = np.quantile(draws, list(QUANTILES.values()), axis=(0, 1)).T
    if checks := view.group("diagnostics"):
        places = np.transpose(np.unravel_index(columns, view.shape(name) or 1)).tolist()
        keys = [f"{name}{place}" for place in places] if view.shape(name) else [name]
        found = checks.to_dataframe().reindex(keys)
        table[["R-hat", "ESS"]] = found[["r_hat", "ess_bulk"]].to_numpy()
    return table


def _over_time(view: View, name: str, whole: bool) -> pd.DataFrame:
    parts = {kind: _of_pass(view, name, kind, whole) for kind in view.passes}
    table = pd.concat(parts, names=["estimate"])
    return table.reset_index("estimate", drop=len(parts) == 1)


def _of_pass(view: View, name: str, kind: str, whole: bool) -> pd.DataFrame:
    columns, (mean, variance) = _columns(view, name, whole), view.passes[kind][name]
    if not whole:
        ends = {"filtered": slice(-1, None), "smoothed": slice(1)}
        rows = ends.get(kind, slice((len(mean) - 1) % (gap := -(-len(mean) // 5)), None, gap))
        mean, variance = mean[rows], variance[rows]
    means, variances = (
        read_columns(each, columns, len(each), 0).ravel() for each in (mean, variance)
    )
    return pd.DataFrame(
        {
            "time": np.repeat(mean["time"].values, len(columns)),
            "quantity": view.labels(name, columns) * len(mean),
            "mean": means,
            "sd": np.sqrt(variances),
        }
    )


def _take(array: xr.DataArray, columns: Array) -> Array:
    if len(columns) == array.size:
        return array.values.ravel()
    places = zip(*np.unravel_index(columns, array.shape), strict=True)
    return np.array([array.variable[place].values for place in places])


def _distances(table: xr.Dataset) -> pd.DataFrame:
    if "other" in table.dims:
        return table.to_dataframe().reset_index()
    rows = [(name, float(table[name]), float(table[f"{name}_se"])) for name in NAMES]
    return pd.DataFrame(rows, columns=["quantity", "value", "standard error"])


def _rates(study: xr.Dataset) -> pd.DataFrame:
    parts = []
    for name in sorted(
        str(name).removesuffix("_rate") for name in study if str(name).endswith("_rate")
    ):
        names = {f"{name}_rate": "rate", f"{name}_rate_low": "2.5%", f"{name}_rate_high": "97.5%"}
        if names.keys() <= study.keys():
            parts.append(_long(study[list(names)].rename(names), name))
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table[sorted(table, key=lambda column: column in ("rate", "2.5%", "97.5%"))]


def _points(study: xr.Dataset, whole: bool) -> pd.DataFrame:
    """Long, since variables may have different dimensions."""
    if not whole and "replicate" in study.dims:
        study = study.mean("replicate")
    if sum(each.size for each in study.values()) > MAX_ROWS:
        raise InputError(f"A table can have at most {MAX_ROWS:,} rows. Export NetCDF instead.")
    names = sorted(map(str, study), key=lambda name: (name == "warnings", study[name].size, name))
    table = pd.concat([_long(study[name].to_dataset(name="value"), name) for name in names])
    return table[sorted(table, key=lambda column: column == "value")].reset_index(drop=True)


def _long(table: xr.Dataset, name: str) -> pd.DataFrame:
    table = table.reset_coords(drop=True)
    rows = table.to_dataframe().reset_index() if table.dims else table.to_pandas().to_frame().T
    rows.insert(0, "quantity", name, allow_duplicates=True)
    return rows
