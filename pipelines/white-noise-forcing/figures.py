"""The paper's three kinds of figure, from the store alone."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dawf.models import FourierBasis, StokesBasis

POSTERIOR, PRIOR, TRUTH = "tab:blue", "0.55", "tab:red"


def draw(result: xr.DataTree) -> dict[str, Figure]:
    if "constant_data" not in result:  # measurements come with no truth to compare
        return {}
    figures = (vorticity, trajectories, histograms)
    return {figure.__name__: figure(result) for figure in figures}


def vorticity(result: xr.DataTree) -> Figure:
    modes, length = result["posterior_mean"]["W"], float(result["constant_data"]["length"])
    if "k1" in modes.coords:
        basis = FourierBasis(kmax=int(modes["k1"].max()), length=length)
    else:
        basis = StokesBasis(modes=modes.sizes["mode"], length=length)
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    for row, step in zip(figure.subplots(2, 3, sharex=True, sharey=True), (0, -1), strict=True):
        truth, mean = (
            basis.vorticity(
                result[group]["velocity"].values[step], max(128, 4 * int(basis.orders.max()))
            )
            for group in ("constant_data", "posterior_mean")
        )
        time = result["posterior_mean"]["time"].values[step]
        rms, top = np.sqrt(np.mean((truth - mean) ** 2)), np.abs(truth).max()
        signed = {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
        panels = [
            (f"True vorticity, t = {time:g}", truth, signed),
            ("Posterior mean", mean, signed),
            (f"Absolute error (RMS {rms:.2f})", np.abs(truth - mean), {"cmap": "magma", "vmin": 0}),
        ]
        for ax, (title, field, colours) in zip(row, panels, strict=True):
            image = ax.imshow(field.T, origin="lower", extent=(0, basis.length) * 2, **colours)
            ax.set(title=title, xlabel="x", ylabel="y")
            ax.label_outer()
            figure.colorbar(image, ax=ax, shrink=0.85)
    return figure


def trajectories(result: xr.DataTree) -> Figure:
    constants, plotted = result["constant_data"], result["posterior"]["k"].values
    times = np.concatenate([[0], result["posterior"]["time"]])
    figure = Figure(figsize=(10, 2.5 * len(plotted) + 0.5), layout="constrained")
    axes = figure.subplots(len(plotted), 2, sharex=True, squeeze=False)
    for (left, right), k in zip(axes, plotted, strict=True):
        mode, label = _plotted(result, k)
        prior_sd = np.sqrt(constants["rate"].values[mode] * times)
        _band(right, times, 0 * times, prior_sd, PRIOR, "prior")
        starts = {"velocity": constants["initial_velocity"].values[mode], "W": 0}
        for ax, (name, start) in zip((left, right), starts.items(), strict=True):
            mean, truth, variance = (
                np.concatenate([[first], result[group][name].values[:, mode]])
                for group, first in (
                    ("posterior_mean", start),
                    ("constant_data", start),
                    ("posterior_variance", 0),
                )
            )
            _band(ax, times, mean, np.sqrt(variance), POSTERIOR, "posterior")
            ax.plot(times, truth, ".-", color=TRUTH, label="truth")
            ax.set(title=f"{name.capitalize()}, {label}", xlim=(0, times[-1]))
    figure.supxlabel("t")
    figure.legend(*axes[0, 1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def histograms(result: xr.DataTree) -> Figure:
    constants, paths = result["constant_data"], result["posterior"]["W_plotted"]
    step = (paths.sizes["time"] - 1) // 2
    time, plotted = float(paths["time"][step]), paths["k"].values
    figure = Figure(figsize=(3.7 * len(plotted), 3.6), layout="constrained")
    for ax, k in zip(figure.subplots(1, len(plotted), squeeze=False)[0], plotted, strict=True):
        mode, label = _plotted(result, k)
        sd = np.sqrt(constants["rate"].values[mode] * time)
        ratio = np.sqrt(result["posterior_variance"]["W"].values[step, mode]) / sd
        draws = paths.sel(k=k).isel(time=step).values.ravel()
        ax.hist(draws, 30, density=True, color=POSTERIOR, alpha=0.6, label="posterior")
        z = np.linspace(-4, 4, 200)
        ax.plot(sd * z, np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi)), color=PRIOR, label="prior")
        ax.axvline(constants["W"].values[step, mode], color=TRUTH, label="truth")
        ax.set(title=f"{label.capitalize()}\nsd {ratio:.2f} of the prior's", xlabel=f"W({time:g})")
        ax.locator_params(axis="x", nbins=5)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _plotted(result: xr.DataTree, k: int) -> tuple[int, str]:
    place = int(result["posterior"]["place"].sel(k=k))
    periodic = "k1" in result["posterior"].coords
    return place, f"cosine mode (0, {k})" if periodic else f"Stokes mode {place + 1}"


def _band(ax: Axes, times: NDArray, mean: NDArray, sd: NDArray, colour: str, label: str) -> None:
    ax.fill_between(times, mean - sd, mean + sd, color=colour, alpha=0.25, linewidth=0)
    ax.plot(times, mean, color=colour, label=f"{label} mean ± sd")
