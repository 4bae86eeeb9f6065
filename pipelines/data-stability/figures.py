"""The Hellinger distance against the change in the data, and against the solver's kmax."""

import xarray as xr
from matplotlib.figure import Figure


def draw(result: xr.DataTree) -> dict[str, Figure]:
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    by_data, by_solver = figure.subplots(1, 2)
    study = result["study"].to_dataset()
    for number, (name, case) in enumerate(study.groupby("unknown")):
        case, colour = case.squeeze("unknown"), f"C{number}"
        rate = float(case.get("hellinger_rate", float("nan")))
        for ax, prefix, label in (
            (by_data, "", f"{name}: slope {rate:.3f}"),
            (by_solver, "solver_", name),
        ):
            value, error = case[f"{prefix}hellinger"], case[f"{prefix}hellinger_se"]
            x, doubtful = value[value.dims[0]], case[f"{prefix}converged"] == 0
            ax.errorbar(
                x, value, 1.96 * error, fmt="o-", color=colour, ms=4, capsize=3, label=label
            )
            if doubtful.any():
                ax.plot(x[doubtful], value[doubtful], "kx", ms=10, label="a run warned")
    by_data.axhline(0.3, color="0.6", linewidth=0.8, label="slopes are fitted below this")
    by_data.set(xscale="log", yscale="log", title="The data change (the theorems: slope 1)")
    by_data.set(xlabel="RMS change of the data, in units of the noise")
    by_solver.set(yscale="log", xlabel="kmax of the solver", title="The solver is truncated")
    for ax in (by_data, by_solver):
        ax.set_ylabel("Hellinger distance, with 95% intervals")
        ax.legend()
    return {"stability": figure}
