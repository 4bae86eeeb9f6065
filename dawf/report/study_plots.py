"""Plots of a sweep."""

import itertools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from dawf.core.errors import InputError, unknown_name
from dawf.report.axes import given_or_new, text
from dawf.report.view import View, tick

MAX_LINES = 10
DERIVED = ("_rate", "_rate_low", "_rate_high", "_se")
FLAGS = ("warnings", "usable", "converged")


def rates(result: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A measured variable along a setting: its RMS over the replicates, and its fitted rates."""
    view = View.of(result)
    study, known = view.need("study"), measured(view)
    if (name := name or next(iter(known), "")) not in known:
        raise InputError(unknown_name("variable to plot:", name, known))
    dim, values, ax = known[name], study[name], given_or_new(ax)
    positive = not (values <= 0).any()
    if "replicate" in values.dims:
        values = (values**2).mean("replicate") ** 0.5 if positive else values.mean("replicate")
    others, ticks = [each for each in values.dims if each != dim], values[dim].values
    x = ticks if ticks.dtype.kind in "iuf" else [text(each) for each in ticks]
    for index in itertools.islice(np.ndindex(*(values.sizes[each] for each in others)), MAX_LINES):
        at = dict(zip(others, index, strict=True))
        label = ", ".join(f"{each}={tick(values[each].values[i])}" for each, i in at.items())
        if f"{name}_rate" in study:
            label += f"{label and ': '}rate {float(study[f'{name}_rate'].isel(at)):.2f}"
        errors = study.get(f"{name}_se") if "replicate" not in study.dims else None
        bars = None if errors is None else 1.96 * errors.isel(at)
        ax.errorbar(x, values.isel(at), bars, fmt="o-", ms=4, capsize=2, label=text(label) or None)
    if f"{name}_rate" in study:
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
    ax.set(xlabel=text(dim), ylabel=text(name))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="x-small")
    return ax


def measured(view: View) -> dict[str, str]:
    """The variables worth plotting, those with rates first, and each one's axis."""
    study, settings = view.group("study"), view.tree.attrs.get("method", {})
    order = [settings.get("rates"), *reversed(settings.get("order", []))]
    found = {}
    for name in sorted(map(str, study), key=lambda name: (f"{name}_rate" not in study, name)):
        dims = [each for each in study[name].dims if each != "replicate" and study.sizes[each] > 1]
        if dims and not name.endswith(DERIVED + FLAGS) and study[name].count():
            found[name] = str(_axis(study[name], dims, order))
    return found


def _axis(values: xr.DataArray, dims: list[Any], order: list[Any]) -> Any:
    if order[0] in dims:
        return order[0]
    numeric = [each for each in dims if values[each].dtype.kind in "iuf"]
    return max(numeric or dims, key=values.sizes.__getitem__)
