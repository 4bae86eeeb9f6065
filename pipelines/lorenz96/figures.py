"""The estimate, its error against its spread, and the ranks of the truth."""

import xarray as xr
from matplotlib.figure import Figure


def draw(result: xr.DataTree) -> dict[str, Figure]:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    axes = figure.subplot_mosaic("mmm;eer")
    scores = result["scores"].to_dataset()
    settled = scores.isel(time=slice(scores.sizes["time"] // 5, None))

    last = result["analysis"]["mean"].isel(time=slice(-400, None))
    last.plot.imshow(ax=axes["m"], x="time", cbar_kwargs={"label": "x"})
    axes["m"].set_title("Analysis mean, last cycles")

    for name, label in (("rmse", "RMS error"), ("spread", "spread")):
        label = f"{label} (mean {float(settled[name].mean()):.3f} once settled)"
        axes["e"].plot(scores["time"], scores[name], linewidth=0.8, label=label)
    axes["e"].set(title="Error and spread", xlabel="time", ylim=(0, None))
    axes["e"].legend()

    counts = settled["rank_histogram"].sum("time")
    axes["r"].bar(range(counts.size), counts / counts.mean(), width=1)
    axes["r"].axhline(1, color="black", linewidth=0.8)
    axes["r"].set(title="Rank of the truth", xlabel="rank", ylabel="relative count")
    return {"tracking": figure}
