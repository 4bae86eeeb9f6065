"""The densities, the kernel with its bands, and what it means for D and Γ."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SEEN = {"x": slice(-3.8, 3.8), "y": slice(-3.8, 3.8)}  # few cells get further


def draw(result: xr.DataTree) -> dict[str, Figure]:
    mean, variance = (result[f"posterior_{n}"].to_dataset().sel(SEEN) for n in ("mean", "variance"))
    if "constant_data" not in result:  # your own measurements: the report shows the kernel's fields
        return {"densities": densities(mean["density"], result["observed_data"]["data"])}
    truth = result["constant_data"].to_dataset().sel(SEEN)
    return {
        "densities": densities(mean["density"], result["observed_data"]["data"]),
        "kernel": kernel(truth, mean, np.sqrt(variance)),
        "coefficients": coefficients(truth, mean, np.sqrt(variance)),
    }


def densities(fitted: xr.DataArray, data: xr.DataArray) -> Figure:
    fitted = fitted.thin(time=-(-fitted.sizes["time"] // 4))
    figure = Figure(figsize=(10, 6.9), layout="constrained")
    axes = figure.subplots(*fitted.shape[:2], sharex=True, sharey=True, squeeze=False)
    colours = {"cmap": "viridis", "vmin": 0, "vmax": float(fitted.max())}
    for place, ax in np.ndenumerate(axes):
        field = fitted[place]
        name, time = field["experiment"].item(), field["time"].item()
        image = show(ax, field, f"{name}, t = {time:g}", **colours)
        rows = data[(data["measured_experiment"] == name) & (data["measured_time"] == time)]
        ax.scatter(
            rows["measured_x"], rows["measured_y"], 28, rows, edgecolors="w", lw=0.4, **colours
        )
    figure.colorbar(image, ax=axes, label="density", shrink=0.8)
    figure.suptitle("The posterior mean density, and the measurements (dots)")
    return figure


def kernel(truth: xr.Dataset, mean: xr.Dataset, sd: xr.Dataset) -> Figure:
    figure = Figure(figsize=(10.5, 9), layout="constrained")
    parts = {"$K_0$": lambda each: each["rate"]} | {
        f"$b_{axis}$": lambda each, axis=axis: each["bias"].sel(component=axis) for axis in "xy"
    }
    for (left, middle, right), (name, pick) in zip(
        figure.subplots(3, 3, width_ratios=(1, 1, 1.2)), parts.items(), strict=True
    ):
        true, fitted, spread = map(pick, (truth, mean, sd))
        colours = {"cmap": "cividis", "vmin": float(true.min()), "vmax": float(true.max())}
        show(left, true, f"{name}, truth", **colours)
        figure.colorbar(show(middle, fitted, f"{name}, posterior mean", **colours))
        middle.axhline(0, color="w", ls=":")
        true, fitted, spread = (each.sel(y=0, method="nearest") for each in (true, fitted, spread))
        x = true["x"]
        right.fill_between(x, fitted - 2 * spread, fitted + 2 * spread, alpha=0.25, label="± 2 sd")
        right.plot(x, fitted, label="posterior mean")
        right.plot(x, true, "r--", label="truth")
        right.set(title=f"{name} along y = 0", xlabel="x")
    figure.legend(*right.get_legend_handles_labels(), loc="outside lower right", ncols=3)
    figure.suptitle("The kernel $K_0 + ε\\,b·(v − v′)$")
    return figure


def coefficients(truth: xr.Dataset, mean: xr.Dataset, sd: xr.Dataset) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    *axes, last = figure.subplots(1, 3, sharey=True)
    true = truth["diffusivity"]
    colours = {"cmap": "YlGnBu", "vmin": float(true.min()), "vmax": float(true.max())}
    longest = float(np.abs(truth["drift"]).max())
    for ax, title, each in zip(axes, ("Truth", "Posterior mean"), (truth, mean), strict=True):
        image = show(ax, each["diffusivity"], f"{title}: D, and Γ as arrows", **colours)
        drift = each["drift"].thin(x=2, y=2).transpose("component", "y", "x")
        arrows = ax.quiver(drift["x"], drift["y"], *drift.values, scale=12 * longest, color="C3")
    axes[0].quiverkey(arrows, 0.05, -0.12, 0.5, "|Γ| = 0.5", labelpos="E")
    figure.colorbar(image, ax=axes, label="D")
    relative = 100 * sd["diffusivity"] / mean["diffusivity"]
    figure.colorbar(show(last, relative, "Posterior sd of D", cmap="Greys", vmin=0), label="% of D")
    return figure


def show(ax: Axes, field: xr.DataArray, title: str, **colours: object) -> object:
    ax.set(title=title, xlabel="x", ylabel="y", aspect="equal")
    return ax.pcolormesh(field["x"], field["y"], field.T, **colours)
