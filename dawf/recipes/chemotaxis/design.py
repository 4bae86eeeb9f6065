"""A long table of measurements, and what a solution predicts for its rows."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dawf.core.arrays import Array, finite_array, positive_number, real_array
from dawf.core.errors import InputError
from dawf.models.chemotaxis import Box, Sensors
from dawf.models.chemotaxis.box import AXES
from dawf.problem.data.measurements import Measurements, with_numeric_times

MAX_ROWS = 10**6
MAX_PREDICTIONS = 10**7  # experiments × distinct times × distinct places


class Design:
    """The columns are `time` and `x`[, `y`, `z`]; and perhaps `radius` and `experiment`.

    Data have a `value` too, and perhaps an `error`. Any other column is ignored.
    """

    def __init__(self, table: Any, box: Box, experiments: Sequence[Hashable]) -> None:
        if isinstance(table, Measurements):
            if len(table.variables) > 1:
                raise InputError(f"Any of {table.variables} may be the density. Set `value`.")
            table = with_numeric_times(table.table, table.clock)
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"The measurements must be a DataFrame, not {type(table).__name__}.")
        if not 0 < len(table) <= MAX_ROWS:
            raise InputError(f"The measurements need 1 to {MAX_ROWS:,} rows, not {len(table):,}.")
        if not table.columns.is_unique:
            raise InputError("Two columns of the measurements have the same name.")
        for axis in AXES[box.dimension :]:
            if axis in table:
                raise InputError(
                    f"The measurements have `{axis}`, but the box is {box.dimension}D."
                )
        self.table = table
        time, *position = (self._finite(name) for name in ("time", *box.axes))
        if time.min() < 0:
            raise InputError(f"Experiments start at time 0, but a `time` is {time.min():g}.")
        radius = self._finite("radius") if "radius" in table else np.zeros(len(table))
        self.times, when = np.unique(time, return_inverse=True)
        places, where = np.unique(np.c_[*position, radius], axis=0, return_inverse=True)
        if len(experiments) * len(self.times) * len(places) > MAX_PREDICTIONS:
            raise InputError(
                f"Experiments × distinct times × distinct places may be at most "
                f"{MAX_PREDICTIONS:,}. Bin the times or the places."
            )
        self.sensors = Sensors(box=box, positions=places[:, :-1], radius=places[:, -1])
        which = self._experiments(experiments)
        self._rows = which, when, where
        columns = {"experiment": np.array(experiments)[which], "time": time}
        columns |= dict(zip(box.axes, position, strict=True))
        self.coords = {f"measured_{name}": ("measurement", each) for name, each in columns.items()}

    def predict(self, density: Array) -> Array:
        """From (member, experiment, time, *grid) to (member, row)."""
        return self.sensors(density)[:, *self._rows]

    def values(self) -> Array:
        return real_array(self._column("value"), "The column `value`")

    def errors(self, noise: float | None) -> Array:
        """Each row's standard deviation: its `error`, or `noise` where it has none."""
        errors = np.full(len(self.table), np.nan)
        if "error" in self.table:
            errors = real_array(self.table["error"], "The column `error`")
        if noise is not None:
            errors[np.isnan(errors)] = positive_number(noise, "`noise`")
        if "value" in self.table:
            errors[np.isnan(errors) & np.isnan(self.values())] = 1.0  # a missing value needs none
        if (bad := np.flatnonzero(~(np.isfinite(errors) & (errors > 0)))).size:
            raise InputError(
                f"Row {self.table.index[bad[0]]} of the measurements has the error "
                f"{errors[bad[0]]:g}. Give each row a positive `error`, or give `noise` for those "
                "that have none."
            )
        return errors

    def _experiments(self, names: Sequence[Hashable]) -> Array:
        if len(names) == 1 and "experiment" not in self.table:
            return np.zeros(len(self.table), int)
        labels = self._column("experiment")
        which = pd.Index(names).get_indexer(labels)
        if which.min() < 0:
            raise InputError(
                f"The experiment {labels.tolist()[which.argmin()]!r} has no initial density. Those "
                f"that have one are {list(names)}."
            )
        return which

    def _finite(self, name: str) -> Array:
        return finite_array(self._column(name), f"The column `{name}`")

    def _column(self, name: str) -> pd.Series:
        if name not in self.table:
            raise InputError(
                f"The measurements need a column `{name}`. They have {self.table.columns.tolist()}."
            )
        if self.table[name].dtype.kind in "mM":
            raise InputError(
                f"The column `{name}` must be numbers in the model's units, not dates."
            )
        return self.table[name]
