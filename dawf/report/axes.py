"""What the plots share."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from dawf.core.arrays import Array

MAIN, SECOND, MUTED = "tab:blue", "tab:red", "0.55"
DATES: dict[str, Any] = {  # each day has its month, or it would be read as of the last tick's
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d %H:%M"],
}


def given_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def text(words: Any) -> str:
    """A user's words, which Matplotlib must not take for a formula."""
    words = str(words)
    return (words if len(words) <= 70 else words[:69] + "…").replace("$", r"\$")


def titled(array: xr.DataArray, name: Any = None) -> str:
    label, units = array.attrs.get("long_name", name or array.name), array.attrs.get("units")
    label = "index" if "_dim_" in str(label) else label
    return text(f"{label} ({units})" if units else label)


def along(ax: Axes, array: xr.DataArray, dim: Any) -> Array:
    """The positions along a dimension, with which the x axis is labelled."""
    ax.set_xlabel(titled(array[dim]))
    if array[dim].dtype.kind not in "iufM":
        return np.arange(array.sizes[dim])
    if array[dim].dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=6, minticks=3))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, **DATES))
    return array[dim].values


def band(ax: Axes, x: Array, mean: Array, sd: Array, colour: str, label: str) -> None:
    order = np.argsort(x, kind="stable")
    x, mean, sd = x[order], mean[order], sd[order]
    ax.fill_between(x, mean - 1.96 * sd, mean + 1.96 * sd, color=colour, alpha=0.25, linewidth=0)
    ax.plot(x, mean, color=colour, label=label, marker="_" if len(x) < 3 else None)
    if len(x) == 1:  # a band of no width
        ax.errorbar(x, mean, 1.96 * sd, color=colour)
