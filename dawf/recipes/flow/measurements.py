"""A user's own measurements of a flow."""

from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.models.flow import Flow
from dawf.models.scattered import ScatteredVelocity
from dawf.models.stepper import schedule
from dawf.problem.data.measurements import Measurements, with_numeric_times

COMPONENTS = ["u", "v"]


class MeasuredFlow(NamedTuple):
    observe: ScatteredVelocity
    values: Array
    sd: Array
    steps: Array
    """dt, 2·dt, and so on to the last measurement: the times of a prior on the forcing."""


def measured(flow: Flow, data: Measurements, sd: float | None = None) -> MeasuredFlow:
    """From a table with a time, x, y and the variables u or v. `sd` stands in for its errors."""
    table = with_numeric_times(data.table, data.clock).dropna(subset="value")
    names = table["variable"].str.lower() if "variable" in table else None
    if names is None or not names.isin(COMPONENTS).all() or {"time", "x", "y"} - set(table):
        raise InputError(
            "Measurements of a flow need a time, x, y, and the variables u or v alone, but these "
            f"have the columns {list(data.keys)} and the variables {data.variables}."
        )
    if "z" in table:
        raise InputError("The flow has two dimensions, but the measurements have a z.")
    points, length = table[["x", "y"]].to_numpy(), flow.basis.length
    if np.ptp(points, axis=0).max() > length * (1 + 1e-9):
        raise InputError(f"The measurements span more than the flow's `length`, {length:g}.")
    if sd is None and (data.errors is None or data.error_flaw):
        raise InputError(data.error_flaw)
    # The two components at one time and place share a row.
    keys = [table["time"], table["x"], table["y"]]
    row = table.groupby([*keys, table.groupby([*keys, names]).cumcount()]).ngroup().to_numpy()
    first, column = np.unique(row, return_index=True)[1], (names == "v").to_numpy(int)
    values, spread = np.full((len(first), 2), np.nan), np.ones((len(first), 2))
    values[row, column], spread[row, column] = table["value"], table["error"] if sd is None else sd
    times = table["time"].to_numpy()[first]
    observe = ScatteredVelocity(basis=flow.basis, times=times, points=points[first], dt=flow.dt)
    steps = max(1, schedule(observe.nodes, flow.dt).steps)
    return MeasuredFlow(observe, values, spread, flow.dt * np.arange(1, steps + 1))
