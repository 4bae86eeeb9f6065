"""Results kept in memory, when there is no store."""

import numpy as np
import xarray as xr

from dawf.core.protocols import Plan, Records, State, Tables
from dawf.store.journal import Commit


class MemoryWriter:
    last: Commit | None = None  # there is nothing to go back to

    def __init__(self, plan: Plan) -> None:
        self.series, self.constants = plan.series, plan.constants
        self._labelled: Tables = {}
        self.lengths = dict.fromkeys(plan.series, 0)
        self.arrays = {
            group: {
                name: np.empty(
                    series.shape(name, series.length), series.template.variables[name].dtype
                )
                for name in series.growing
            }
            for group, series in plan.series.items()
        }

    def append(self, records: Records) -> None:
        for path in records:
            self._labelled.pop(path.rpartition("/")[0], None)
        for group, series in self.series.items():
            self.lengths[group] = series.write(
                self.arrays[group], self.lengths[group], group, records
            )

    def commit(self, commit: Commit, state: State, tables: Tables) -> None:
        self.finish(commit, tables)

    def finish(self, commit: Commit, tables: Tables) -> None:
        self.attrs, self.tables = commit.attrs, tables

    def result(self) -> xr.DataTree:
        groups = {name: _with_dates(table) for name, table in self.groups().items()}
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=self.attrs), **groups})

    def groups(self) -> Tables:
        for group in self.series.keys() - self._labelled.keys():
            template, arrays = self.series[group].template, self.arrays[group]
            filled = {self.series[group].dim: slice(self.lengths[group])}
            variables = {
                name: xr.Variable(each.dims, arrays.get(str(name), each.data), each.attrs)
                for name, each in template.variables.items()
            }
            variables = {
                n: each.isel(filled, missing_dims="ignore") for n, each in variables.items()
            }
            coords = {name: variables.pop(name) for name in template.coords}
            self._labelled[group] = xr.Dataset(variables, coords, template.attrs)
        return {**self.constants, **self.tables} | {
            name: self._labelled[name] for name in self.series
        }


def _with_dates(table: xr.Dataset) -> xr.Dataset:
    """As they would come back from a store. Decoding is slow, so it is done only where needed."""
    dated = any("calendar" in each.attrs for each in table.variables.values())
    return xr.decode_cf(table) if dated else table
