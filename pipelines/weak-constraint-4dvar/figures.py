"""4D-Var beside the posterior: the initial vorticity, and the forcing of three modes."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dawf.models import FourierBasis

MODES = (1, 2, 4)


def draw(result: xr.DataTree) -> dict[str, Figure]:
    truth, variance = result["constant_data"], result["posterior_variance"]
    basis = FourierBasis(kmax=int(variance["k1"].max()), length=float(truth["length"]))
    titles = {"constant_data": "Truth", "map": "4D-Var", "posterior_mean": "Posterior mean"}
    shown = {
        title: result[group]
        for group, title in titles.items()
        if "initial" in result.get(group, ())
    }
    forcing = next((name for name in ("W", "force") if name in variance), None)
    figure = Figure(figsize=(11, 7.6 if forcing else 4), layout="constrained")
    rows = figure.subfigures(2 if forcing else 1, squeeze=False)[:, 0]

    fields = {title: basis.vorticity(each["initial"].values, 128) for title, each in shown.items()}
    top = np.abs(next(iter(fields.values()))).max()
    axes = rows[0].subplots(1, len(fields), sharey=True, squeeze=False)[0]
    for ax, (title, field) in zip(axes, fields.items(), strict=True):
        error = np.sqrt(np.mean((field - fields.get("Truth", field)) ** 2))
        image = ax.imshow(
            field.T,
            origin="lower",
            extent=(0, basis.length) * 2,
            cmap="RdBu_r",
            vmin=-top,
            vmax=top,
        )
        ax.set(title=f"{title} (RMS error {error:.2f})" if error else title, xlabel="x")
    rows[0].colorbar(image, ax=axes, label="initial vorticity", shrink=0.85)
    if not forcing:
        return {"estimates": figure}

    styles = {"Truth": "r.-", "4D-Var": "k--", "Posterior mean": "C0-"}
    times, centre = variance["time"], list(shown.values())[-1][forcing]
    for ax, k in zip(rows[1].subplots(1, 3), np.minimum(MODES, basis.kmax), strict=True):
        mode = basis.index((0, k), "cos")
        sd = np.sqrt(variance[forcing][:, mode])
        ax.fill_between(times, centre[:, mode] - sd, centre[:, mode] + sd, alpha=0.25, label="± sd")
        for title, each in reversed(shown.items()):
            ax.plot(times, each[forcing][:, mode], styles[title], label=title)
        ax.set(title=f"{forcing}, cosine mode (0, {k})", xlabel="t")
    rows[1].legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return {"estimates": figure}
