"""The last vorticity fields, and the filter's error beside that of a run with no data."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dawf.models import FourierBasis


def draw(result: xr.DataTree) -> dict[str, Figure]:
    constants, scores = result["constant_data"], result["scores"]
    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.subplot_mosaic("abc;eee", height_ratios=[1.3, 1])
    grid, length = constants.sizes["x"], 2 * np.pi
    basis = FourierBasis(kmax=(grid - 1) // 3, length=length)
    fields = {
        "Truth, with the sensors": constants["last_truth"],
        "LETKF mean": result["analysis"]["mean"][-1],
        "Free run": constants["last_free_run"],
    }
    vorticity = [basis.vorticity(basis.project(field.values), grid) for field in fields.values()]
    top = np.abs(vorticity[0]).max()
    for key, title, field in zip("abc", fields, vorticity, strict=True):
        image = axes[key].imshow(
            field.T, origin="lower", extent=(0, length) * 2, cmap="RdBu_r", vmin=-top, vmax=top
        )
        axes[key].set(title=title, xlabel="x", ylabel="y")
    axes["a"].plot(
        *constants["sensor_position"].values, "k.", markersize=3, scalex=False, scaley=False
    )
    label = f"vorticity at t = {float(scores['time'][-1]):g}"
    figure.colorbar(image, ax=[axes[key] for key in "abc"], shrink=0.8, label=label)

    axes["e"].semilogy(
        scores["time"], constants["free_run_rmse"], color="0.5", label="free run, RMS error"
    )
    axes["e"].semilogy(scores["time"], scores["rmse"], label="LETKF, RMS error")
    axes["e"].semilogy(scores["time"], scores["spread"], "--", label="LETKF, spread")
    axes["e"].set(xlabel="time", ylabel="velocity")
    axes["e"].legend()
    return {"tracking": figure}
