"""The error against the dimension, for each decay of the eigenvalues."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure


def draw(result: xr.DataTree) -> dict[str, Figure]:
    figure = Figure(figsize=(7, 5), layout="constrained")
    ax = figure.subplots()
    for errors in np.sqrt((result["study"]["error"] ** 2).mean("replicate")):
        decay = float(errors["decay"])
        ax.loglog(
            errors["size"],
            errors,
            "o-",
            label=f"$λ_k = k^{{{-decay:g}}}$" if decay else "$λ_k = 1$",
        )
        for size, error in zip(errors["size"].values, errors.values, strict=True):
            ax.annotate(
                f"{error:.3g}", (size, error), (0, 6), textcoords="offset points", ha="center"
            )
    ax.set(xlabel="dimension of the state", ylabel="RMS distance from the Kalman mean")
    ax.set_title("One EnKF analysis with a small ensemble")
    ax.margins(y=0.1)
    ax.legend()
    return {"dimension": figure}
