"""The coefficient: its median and its uncertainty on the square, and an interval for each cell."""

import numpy as np
import xarray as xr
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure


def draw(result: xr.DataTree) -> dict[str, Figure]:
    draws = result["posterior"]["theta"].values.reshape(-1, 64)
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    axes = figure.subplot_mosaic("ms;ii", height_ratios=[1.2, 1])
    maps = {
        "m": ("Posterior median of θ", median, {"norm": LogNorm()}),
        "s": ("Posterior sd of ln θ", np.log(draws).std(axis=0), {"cmap": "magma", "vmin": 0}),
    }
    for key, (title, values, style) in maps.items():
        image = axes[key].imshow(values.reshape(8, 8), origin="lower", extent=(0, 1, 0, 1), **style)
        axes[key].set(title=title, xlabel="x", ylabel="y")
        figure.colorbar(image, ax=axes[key])

    axes["i"].errorbar(
        range(64), median, [median - low, high - median], fmt=".", label="median and 90%"
    )
    if "constant_data" in result:
        axes["i"].plot(result["constant_data"]["theta"], "_", color="tab:red", label="truth")
    axes["i"].set(yscale="log", xlabel="cell, x fastest", ylabel="θ")
    axes["i"].legend(ncols=2)
    return {"coefficient": figure}
