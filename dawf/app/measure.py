"""What a pipeline's sweep keeps of each run, unless it names a `measure` of its own."""

from typing import Any

import numpy as np
import xarray as xr

from dawf.runner.run import run
from dawf.stats.evidence import evidence_table

MAX_VALUES = 1000


def summarise(problem: Any, method: Any, seed: int) -> xr.Dataset:
    """A filter's scores over the second half of its cycles, or the moments of small parameters."""
    result = run(problem, method, seed=seed)
    groups = {name: node.to_dataset() for name, node in result.children.items()}
    summary = xr.Dataset()
    for group, names in (("innovation", ["chi_squared"]), ("scores", ["rmse", "spread", "crps"])):
        if group in groups:
            late = groups[group][names].isel(time=slice(groups[group].sizes["time"] // 2, None))
            summary.update(late.mean("time"))
    for name, mean in groups.get("posterior_mean", xr.Dataset()).items():
        if mean.size <= MAX_VALUES:
            summary[f"{name}_mean"] = mean
            summary[f"{name}_sd"] = np.sqrt(groups["posterior_variance"][name])
    # Every method must give the same variables, so what one lacks is NaN.
    summary.update(groups.get("evidence", evidence_table(np.nan, np.nan)))
    if "posterior" in groups:
        checks = groups.get("diagnostics", xr.Dataset({"r_hat": np.nan, "ess_bulk": np.nan}))
        summary.update({"r_hat": checks["r_hat"].max(), "ess_bulk": checks["ess_bulk"].min()})
    return summary
