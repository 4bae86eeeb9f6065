"""The gap between the two models, and between their posteriors, against ε."""

import xarray as xr
from matplotlib.figure import Figure

TITLES = {
    "forward_error": "RMS gap between the predictions",
    "hellinger": "Hellinger distance",
    "kl": "KL(kinetic ‖ Keller–Segel)",
}


def draw(result: xr.DataTree) -> dict[str, Figure]:
    study = result["study"].to_dataset()
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    for ax, (name, title) in zip(figure.subplots(1, 3), TITLES.items(), strict=True):
        for number, start in enumerate(study["initial_data"].values):
            curve, colour = study.sel(initial_data=start), f"C{number}"
            label, bars = str(start), curve.get(f"{name}_se")
            if f"{name}_rate" in curve:
                rate, high = (float(curve[f"{name}_rate{end}"]) for end in ("", "_high"))
                label += f": rate {rate:.2f}" + (f" ± {high - rate:.2f}" if high > rate else "")
            bars = None if bars is None else 2 * bars
            ax.errorbar(curve["epsilon"], curve[name], bars, fmt="o-", c=colour, ms=4, label=label)
            unused = curve.isel(epsilon=curve["usable"].values == 0)
            ax.plot(unused["epsilon"], unused[name], "o", c=colour, mfc="w", ms=7, zorder=3)
        ax.set(xscale="log", yscale="log", xlabel="ε", title=title)
        ax.grid(alpha=0.3)
        ax.legend(title="initial data")
    figure.supxlabel("Bars are ± 2 standard errors. Hollow points are not fitted.", size="medium")
    return {"convergence": figure}
