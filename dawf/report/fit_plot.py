"""The data, beside what the model predicts of them."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from dawf.core.errors import InputError, unknown_name
from dawf.report.axes import MAIN, along, band, given_or_new, text, titled
from dawf.report.view import View, thinned, tick

MAX_SERIES = 6
MAX_POINTS = 4000


def fit(result: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A few series, or the one of that `name`, are drawn along their axis. Other data are drawn
    against their predictions."""
    table = predictions(View.of(result))
    data, series = table["data"], _series(table)
    if name is not None:
        if name not in series:
            raise InputError(unknown_name("series of data", name, series))
        data, series = series[name]["data"].rename(name), {"": series[name]}
        if "units" in data.coords and (units := data["units"].values.flat[0]):
            data = data.assign_attrs(units=units)
    ax = given_or_new(ax)
    if not series:
        ax.plot(
            table["mean"].values.ravel(), data.values.ravel(), ".", ms=3, alpha=0.5, rasterized=True
        )
        ax.axline((float(data.mean()),) * 2, slope=1, color="0.3", linewidth=0.8)
        ax.set(xlabel="predicted", ylabel=titled(data, "observed"))
        return ax
    for number, (label, each) in enumerate(series.items()):
        x, colour = along(ax, each["data"], each["data"].dims[0]), f"C{number}" if label else MAIN
        legend = label or "predicted" + ", 95%" * bool((each["sd"] > 0).any())
        band(ax, x, each["mean"].values, each["sd"].values, colour, text(legend))
        bars = 1.96 * each["noise_sd"].values if "noise_sd" in each and len(x) <= 200 else None
        style: dict[str, Any] = {
            "fmt": ".",
            "color": colour if label else "black",
            "elinewidth": 0.6,
            "ms": 4,
        }
        ax.errorbar(x, each["data"].values, bars, label=None if label else "data", **style)
    ax.set_ylabel(titled(data))
    ax.legend(fontsize="small")
    return ax


def measured_variables(view: View) -> list[str | None]:
    """What deserves a panel of its own, since variables may differ in their units."""
    table = predictions(view)
    names = list(_series(table)) if "variable" in table.coords else []
    return [*names] if len(names) > 1 else [None]


def predictions(view: View) -> xr.Dataset:
    """`data`, `mean`, `sd` and perhaps `noise_sd`, thinned to a few thousand values."""
    if table := view.group("observations"):
        table = table.rename(predicted_mean="mean", predicted_variance="sd")[["data", "mean", "sd"]]
    else:
        table = view.need("predicted").assign(data=view.need("observed_data")["data"])
    while table["data"].size > MAX_POINTS:
        dim = max(table["data"].dims, key=table.sizes.__getitem__)
        excess = math.ceil(table["data"].size / MAX_POINTS)
        table = thinned(table, dim, max(1, table.sizes[dim] // min(excess, 4)))
    table = table.load()
    return table.assign(sd=np.sqrt(table["sd"])) if view.timed else table


def _series(table: xr.Dataset) -> dict[str, xr.Dataset]:
    """Nothing, unless the data are a few series along one axis."""
    data = table["data"]
    if data.ndim == 2 and data.shape[1] <= MAX_SERIES:
        dim = data.dims[1]
        names = [
            f"{'' if dim == 'variable' else f'{dim} '}{tick(each)}" for each in data[dim].values
        ]
        return {name: table.isel({dim: place}) for place, name in enumerate(names)}
    if data.ndim != 1:
        return {"": table.expand_dims("datum")} if not data.ndim else {}
    if data.dims != ("row",):
        return {"": table}
    owners = data["variable"].values if "variable" in data.coords else np.full(data.size, "")
    groups = {str(name): table.isel(row=owners == name) for name in dict.fromkeys(owners)}
    if "time" not in data.coords or len(groups) > MAX_SERIES:
        return {}
    by_time = {name: each.swap_dims(row="time") for name, each in groups.items()}
    return by_time if all(each.indexes["time"].is_unique for each in by_time.values()) else {}
