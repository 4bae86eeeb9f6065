"""The three theorems, a column for each background flow."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def draw(result: xr.DataTree) -> dict[str, Figure]:
    study, figures = result["study"].to_dataset(), {}
    count = study.sizes["background"]
    for name, rows in {"stability": (modulus, dirichlet), "detection": (tests, variances)}.items():
        figures[name] = Figure(figsize=(1 + 3.8 * count, 7.5), layout="constrained")
        grid = figures[name].subplots(2, count, sharey="row", squeeze=False)
        for axes, plot in zip(grid, rows, strict=True):
            for column, ax in enumerate(axes):
                plot(ax, study.isel(background=column))
                ax.set_ylabel("" if column else ax.get_ylabel())
            axes[0].legend(fontsize="small", ncols=4 if plot is dirichlet else 1, columnspacing=0.8)
        for ax, speed in zip(grid[0], study["background"].values, strict=True):
            ax.set_title(f"About a flow of RMS speed {speed:g}" if speed else "About rest")
    return figures


def modulus(ax: Axes, case: xr.Dataset) -> None:
    first, last = case["difference"][:, 0], case["difference"][:, -1]
    ax.loglog(last, first, "ko", label="waves j = 1, 2, ...")
    ax.loglog(case["heat_solution"][:, -1], first, "k:", label="theorem 2: logarithmic")
    for each in case["band_limited_difference"]:
        ax.loglog(each, each["size"], ".-", label=f"lowest {each['band'].item()} modes, at worst")
    ax.set(xlabel=f"difference at t = {float(case['time'][-1]):g}", ylabel="initial difference")


def dirichlet(ax: Axes, case: xr.Dataset) -> None:
    for each in case["dirichlet_ratio"]:
        ax.semilogy(each["time"], each, label=f"j = {each['j'].item()}")
    ax.set(xlabel="t", ylabel="Dirichlet ratio of the difference")


def tests(ax: Axes, case: xr.Dataset) -> None:
    end = float(case["time"][-1])
    for number, each in enumerate(case["success"]):
        count = each["observations"].item()
        ax.plot(each["j"], each, "o-", color=f"C{number}", label=f"N = {count:,}")
        ax.axvline(np.sqrt(np.log(count) / end), color=f"C{number}", linestyle=":")
    ax.axhline(0.5, color="0.6", linewidth=0.8)
    ax.set(
        xlabel="wave j (dotted: $2T_0 j^2 = \\log N$)", ylabel="chance that the best test is right"
    )


def variances(ax: Axes, case: xr.Dataset) -> None:
    for each in case["sd_ratio"]:
        ax.semilogy(each["j"], each, "o-", label=f"N = {each['observations'].item():,}")
    ax.set(xlabel="wave j", ylabel="posterior sd over the prior's")
