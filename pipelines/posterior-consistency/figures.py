"""Each error against N, with its fitted rate and the theorems' bound."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PANELS = {
    "initial_error": "Error in the initial velocity",
    "prediction_error": "Prediction error, over the observed times",
    "forecast_error": "Error at the forecast time",
    "radius": "Radius about the truth that holds 95% of the posterior",
}


def draw(result: xr.DataTree) -> dict[str, Figure]:
    study, figure = result["study"].to_dataset(), Figure(figsize=(12, 9), layout="constrained")
    sizes, exponent = study["observations"].values, float(study["bound_exponent"].mean())
    for ax, (name, title) in zip(
        figure.subplots(2, 2, sharex=True).flat, PANELS.items(), strict=True
    ):
        first = max(
            _case(ax, study.isel(case=n), name, f"C{n}") for n in range(study.sizes["case"])
        )
        # The theorems give no constants, so the bounds start where the errors do.
        if name != "prediction_error":
            slow = first * np.sqrt(np.log(sizes[0]) / np.log(sizes))
            ax.plot(sizes, slow, "k:", label="bound: $1/\\sqrt{\\log N}$")
        scope = "" if name == "prediction_error" else " if band-limited"
        fast = first * (sizes / sizes[0]) ** exponent
        ax.plot(sizes, fast, "k-.", linewidth=1, label=f"bound{scope}: $N^{{{exponent:.2f}}}$")
        ax.set(title=title, xscale="log", yscale="log", ylabel="RMS velocity")
        ax.legend(fontsize="small", loc="lower left")
    figure.supxlabel(
        "observations N\nLines: the posterior mean, with fitted rates (95%). Rings: the MAP. "
        "Crosses: a sampler warned.",
        fontsize="medium",
    )
    return {"consistency": figure}


def _case(ax: Axes, case: xr.Dataset, name: str, colour: str) -> float:
    """Returns the first error."""
    sizes, own = case["observations"], case.sel(estimate="mean")
    rms, label = np.sqrt((case[name] ** 2).mean("replicate")), str(case["case"].item())
    if f"{name}_rate" in case:
        rate, high = (float(own[f"{name}_rate{end}"]) for end in ("", "_high"))
        label += f": {rate:.2f}" + f" ± {high - rate:.2f}" * bool(high > rate)
    if "estimate" in rms.dims:
        ax.plot(sizes, rms.sel(estimate="MAP"), "o", color=colour, fillstyle="none", ms=9)
        rms = rms.sel(estimate="mean")
    ax.plot(sizes, rms, ".-", color=colour, label=label)
    doubtful = (case["usable"] == 0).any("replicate")
    ax.plot(sizes[doubtful], rms[doubtful], "kx", ms=12)
    return float(rms[0])
