"""Plots of a posterior. `index` is a value's place in its variable, flat or by axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dawf.core.errors import InputError
from dawf.report.axes import MAIN, MUTED, along, band, given_or_new, text, titled
from dawf.report.view import View, thinned

Index = int | tuple[int, ...]
MAX_CHAINS = 8
PIXELS = 400


def trace(
    result: Any, name: str | None = None, index: Index = 0, *, ax: Axes | None = None
) -> Axes:
    """Each chain's draws of one value, or of "misfit". Chains that agree look like one band."""
    view = View.of(result)
    if name == "misfit" and name not in view.moments:
        draws, label = thinned(view.need("sample_stats")[name], "draw").values, name
    else:
        column = view.column(name := view.variable(name), index)
        draws, label = view.draws(name, column), view.axis_label(name, column)
    ax = given_or_new(ax)
    ax.plot(
        thinned(view.need("posterior")["draw"], "draw"), draws[:MAX_CHAINS].T, lw=0.5, alpha=0.8
    )
    ax.set(xlabel="draw", ylabel=text(label))
    return ax


def marginal(
    result: Any, name: str | None = None, index: Index = 0, *, ax: Axes | None = None
) -> Axes:
    """The posterior of one value, against its prior."""
    view = View.of(result)
    column = view.column(name := view.variable(name), index)
    draws, ax = view.draws(name, column).ravel(), given_or_new(ax)
    if (draws := draws[np.isfinite(draws)]).size:
        low, high = np.quantile(draws, [0.001, 0.999])
        width = max(high - low, 1e-9 * abs(high)) or 1
        ax.hist(
            draws,
            30,
            range=(low, low + width),
            density=True,
            color=MAIN,
            alpha=0.7,
            label="posterior",
        )
        limits, top = (low - width, high + width), ax.get_ylim()[1]
        if name in (prior := view.group("prior_quantiles")):
            quantiles = prior[name].values.reshape(prior.sizes["prior_share"], -1)[:, column]
            with np.errstate(all="ignore"):
                density = np.gradient(prior["prior_share"].values) / np.gradient(quantiles)
            ax.plot(quantiles, density, color="0.3", label="prior")
            limits = (
                max(limits[0], min(low, quantiles[0])),
                min(limits[1], max(high, quantiles[-1])),
            )
        ax.set(xlim=limits if limits[0] < limits[1] else None, ylim=(0, 1.15 * top))
        ax.legend(fontsize="small")
    ax.set(xlabel=text(view.axis_label(name, column)), ylabel="density", yticks=[])
    ax.locator_params(axis="x", nbins=5)
    return ax


def field(
    result: Any, name: str | None = None, *, moment: str = "mean", ax: Axes | None = None
) -> Axes:
    """A vector with its 95% band, or the "mean" or "sd" of a matrix. Of further leading axes it
    shows the first place, and of a filter the last time."""
    view = View.of(result)
    name = view.variable(name)
    mean, variance = (each[-1] if view.over_time(name) else each for each in view.moments[name])
    if not mean.ndim or moment not in ("mean", "sd"):
        raise InputError(
            f"A field needs a variable with axes, and the moment 'mean' or 'sd': {name!r}."
        )
    first, ax = dict.fromkeys(mean.dims[:-2], 0), given_or_new(ax)
    mean, variance = mean.isel(first), variance.isel(first)
    for dim in mean.dims:
        mean, variance = (
            thinned(each, dim, PIXELS * (5 if each.ndim == 1 else 1)) for each in (mean, variance)
        )
    label = text(view.with_units(name))
    x = along(ax, mean, mean.dims[0])
    if mean.ndim == 1:
        if name in (prior := view.group("prior_quantiles")):
            ends = thinned(prior[name], mean.dims[0]).sel(
                prior_share=[0.025, 0.975], method="nearest"
            )
            ax.fill_between(x, *ends.values, color=MUTED, alpha=0.2, lw=0, label="prior, 95%")
        band(ax, x, mean.values, np.sqrt(variance.values), MAIN, "mean ± 1.96 sd")
        ax.set_ylabel(label)
        ax.legend(
            fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False
        )
        return ax
    across = mean[mean.dims[1]]
    y = across.values if across.dtype.kind in "iuf" else np.arange(across.size)
    values = mean.values if moment == "mean" else np.sqrt(variance.values)
    rows, columns = np.argsort(x), np.argsort(y)
    colours = "viridis" if moment == "mean" else "magma"
    image = ax.pcolormesh(
        x[rows], y[columns], values[rows][:, columns].T, cmap=colours, rasterized=True
    )
    ax.figure.colorbar(image, ax=ax, label=f"{moment} of {label}")
    ax.set(ylabel=titled(across), title=text(", ".join(f"first {dim}" for dim in first)))
    return ax


def ladder(result: Any, *, ax: Axes | None = None) -> Axes:
    """Along the ladder: how often moves and swaps are accepted. For SMC, along its stages."""
    view = View.of(result)
    table, ax = view.group("stages") or view.need("ladder"), given_or_new(ax)
    second = "memory" if "memory" in table else "swap_rate"
    for chain, beta in enumerate(table["beta"].values[:MAX_CHAINS]):
        labels = (
            "moves accepted",
            {"memory": "correlation left", "swap_rate": "swaps accepted"}[second],
        )
        ax.plot(
            beta, table["acceptance"][chain], ".-", color=MAIN, label=None if chain else labels[0]
        )
        if second in table:
            x = beta if second == "memory" else (beta[1:] + beta[:-1]) / 2
            ax.plot(x, table[second][chain], "x--", color="C1", label=None if chain else labels[1])
    ax.set_xscale("symlog", linthresh=float(table["beta"].where(table["beta"] > 0).min()))
    ax.set(xlabel="inverse temperature", xlim=(0, 1.05), ylim=(0, 1.05))
    ax.legend(fontsize="small")
    return ax
