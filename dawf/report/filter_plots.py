"""Plots of a filter."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from dawf.core.errors import InputError
from dawf.report.axes import MAIN, MUTED, SECOND, along, band, given_or_new, text
from dawf.report.sampler_plots import Index
from dawf.report.view import View, thinned

COLOURS = {"filtered": MAIN, "smoothed": "tab:green", "forecast": "tab:orange"}


def state(
    result: Any, name: str | None = None, index: Index = 0, *, ax: Axes | None = None
) -> Axes:
    """One value over time, with its 95% band: filtered, smoothed and forecast, as there are."""
    view = View.of(result)
    if not view.over_time(name := view.variable(name)):
        raise InputError(f"{name!r} is not the state of a filter or a forecast over time.")
    column, ax = view.column(name, index), given_or_new(ax)
    for kind, moments in view.passes.items():
        mean, variance = (
            view.series(f"{kind} {moment}", name, each, column, 0)
            for moment, each in enumerate(moments[name])
        )
        times = along(ax, thinned(moments[name][0]["time"], "time"), "time")
        band(ax, times, mean, np.sqrt(variance), COLOURS[kind], kind)
    if len(view.passes) > 1:
        ax.legend(fontsize="small")
    ax.set_ylabel(text(view.axis_label(name, column)))
    return ax


def error(result: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The analysis's spread and, if there is a truth, its RMS error. They should be alike."""
    view, ax = View.of(result), given_or_new(ax)
    if scores := _scores(view, name):
        lines = thinned(scores, "time")
        times = along(ax, lines["rmse"], "time")
        ax.plot(times, lines["rmse"], color=SECOND, linewidth=0.8, label="RMS error")
        spread = lines["spread"].values
    else:
        variance = view.moments[view.variable(name)][1]
        rows = thinned(variance, "time", max(4, min(400, 10**7 // variance[0].size)))
        times = along(ax, rows, "time")
        spread = np.sqrt([np.nanmean(rows.variable[row].values) for row in range(len(rows))])
    ax.plot(times, spread, color=MAIN, label="spread")
    ax.set(ylim=(0, None), ylabel=text(view.with_units(view.variable(name))))
    ax.legend(fontsize="small")
    return ax


def innovations(result: Any, *, ax: Axes | None = None) -> Axes:
    """The standardised innovations. Their mean should stay near 0, and their mean square near 1."""
    table, ax = View.of(result).need("innovation")[["bias", "chi_squared"]], given_or_new(ax)
    width = max(1, table.sizes["time"] // 200)
    table = table.coarsen(time=width, boundary="trim").mean()
    times, pooled = along(ax, table["bias"], "time"), f", over {width} cycles" * (width > 1)
    for name, label, colour, ideal in (
        ("chi_squared", "mean square", MAIN, 1),
        ("bias", "mean", "C1", 0),
    ):
        ax.plot(times, table[name], ".-", color=colour, lw=0.6, ms=3, label=label + pooled)
        ax.axhline(ideal, color=colour, linestyle=":")
    ax.set_ylabel("standardised innovations")
    ax.legend(fontsize="small")
    return ax


def ranks(result: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The rank of the truth among the members. Flat is right, and a U is too confident."""
    view, ax = View.of(result), given_or_new(ax)
    if "rank_histogram" not in (scores := _scores(view, name)):
        raise InputError("Ranks need an ensemble filter whose problem has a `truth`.")
    counts = thinned(scores["rank_histogram"], "time", 10**5).sum("time").values
    ax.bar(range(counts.size), counts / (counts.mean() or 1), width=1, color=MAIN)
    ax.axhline(1, color=MUTED)
    ax.set(xlabel="rank of the truth", ylabel="relative count")
    return ax


def _scores(view: View, name: str | None) -> xr.Dataset:
    scores = view.group("scores")
    return scores.sel(variable=view.variable(name)) if "variable" in scores.dims else scores
