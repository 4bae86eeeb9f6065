"""From a filter's flat statistics to the labelled groups of its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.protocols import Series, Tables
from dawf.methods.kalman.cycle import OUTLIER, Row, Statistics, standardised
from dawf.problem.covariance import check_dense_size
from dawf.problem.data.clock import STORED_UNITS
from dawf.problem.filtering import FilteringProblem
from dawf.stats import scores


class Output:
    def __init__(
        self,
        problem: FilteringProblem,
        members: int | None,
        lag: int,
        keep: tuple[str, ...],
        lead_times: tuple[float, ...],
    ) -> None:
        self.problem, self.space, self.members = problem, problem.space, members
        self.plain = self.space.structure == "array"
        self.lag, self.later = lag, problem.times[-1] + np.array(lead_times)
        if (np.diff(lead_times) <= 0).any():
            raise InputError(f"`lead_times` must increase, unlike {lead_times}.")
        cycles, self._stored = len(problem.times), problem.clock.stored
        attrs = problem.time_attrs if problem.clock.origin is None else STORED_UNITS
        self._time = xr.Variable("time", self._stored(np.empty(0)), attrs)
        self._fields = self.space.layout.empty(("time",)).assign_coords(time=self._time)
        self.series = self._moment_series("forecast", cycles) | self._moment_series(
            "analysis", cycles
        )
        if lag:
            self.series |= self._moment_series("smoothed", cycles)
        if lead_times:
            self.series |= self._moment_series("prediction", len(lead_times))
        counts = dict.fromkeys(("count", "outliers", "failed_members"), int)
        self._add("innovation", counts | dict.fromkeys(("bias", "chi_squared"), float))
        self._add_observations()
        if problem.truth is not None:
            self._add_scores()
        self._add_kept(keep)

    @property
    def cycle_bytes(self) -> int:
        """Roughly what one cycle's records take, while they are being made."""
        by_time = sum(each.row_bytes for each in self.series.values() if each.dim == "time")
        return 2 * by_time + 64 * int(np.diff(self.problem.observations.offsets).max())

    def records(self, start: int, cycles: list[Statistics], failed: Array) -> dict[str, Any]:
        """For the cycles from `start` on."""
        times, stop = self.problem.times, start + len(cycles)
        state = (
            cycles[0].state[None] if len(cycles) == 1 else np.array([each.state for each in cycles])
        )
        predicted = np.concatenate([each.predicted for each in cycles], axis=1)
        records = self.moments("forecast", times[start:stop], state[:, Row.FORECAST :])
        records |= self.moments("analysis", times[start:stop], state[:, Row.ANALYSIS :])
        if self.lag and stop > self.lag:
            first = max(start, self.lag)
            lagged = times[first - self.lag : stop - self.lag]
            records |= self.moments("smoothed", lagged, state[first - start :, Row.SMOOTHED :])
        records |= self._innovations(start, stop, predicted)
        if self.problem.truth is not None:
            sums = np.array([each.scores for each in cycles])
            found = scores.from_sums(sums[:, 0] if self.plain else sums, self.members)
            records |= {f"scores/{name}": each for name, each in found.items()}
        for group in ("analysis", "innovation", "scores", "members"):
            records[f"{group}/time"] = self._stored(times[start:stop])
        return records | {"innovation/failed_members": failed}

    def moments(self, group: str, times: Array, moments: Array) -> dict[str, Any]:
        """`moments` is (time, mean and variance and any more, column)."""
        records = {}
        for row, moment in enumerate(("mean", "variance")):
            path = group if self.plain else f"{group}/{moment}"
            for name, values in self.split(moments[:, row]).items():
                records[f"{path}/{moment if self.plain else name}"] = values
            records[f"{path}/time"] = self._stored(times)
        return records

    def stored_means(self, result: Tables) -> Array:
        """The analysis means, flat again."""
        if self.plain:
            parts = [result["analysis"]["mean"].values]
        else:
            parts = [result["analysis/mean"][name].values for name in self.space.layout.variables]
        return self.space.compress(np.hstack([part.reshape(len(part), -1) for part in parts]))

    def split(self, flat: Array) -> dict[str, Array]:
        return self.space.layout.split(self.space.expand(flat))

    def covariance(self, matrices: Array) -> dict[str, Array]:
        return {"analysis/covariance": self.space.expand(self.space.expand(matrices).mT)}

    def _moment_series(self, group: str, length: int) -> dict[str, Series]:
        if not self.plain:
            variances = self._fields.assign({n: _squared(v) for n, v in self._fields.items()})
            moments = {"mean": self._fields, "variance": variances}
            return {f"{group}/{m}": Series(each, "time", length) for m, each in moments.items()}
        [field] = self._fields.data_vars.values()
        both = xr.Dataset({"mean": field.variable, "variance": _squared(field)}, field.coords)
        return {group: Series(both, "time", length)}

    def _add(self, group: str, columns: Mapping[str, type], **coords: Any) -> None:
        dims, shape = ("time", *coords), (0, *map(len, coords.values()))
        variables: dict[str, Any] = {
            name: (dims, np.empty(shape, kind)) for name, kind in columns.items()
        }
        template = xr.Dataset(variables, {"time": self._time, **coords})
        self.series[group] = Series(template, "time", len(self.problem.times))

    def _add_observations(self) -> None:
        observations = self.problem.observations
        if observations.variable:
            layout = self.problem.labels.apply({"data": observations.variable})
            like, dim, length = layout.empty(("time",))["data"], "time", len(observations.times)
        else:
            like, dim, length = (
                xr.DataArray(np.empty(0), {"row": np.arange(0)}),
                "row",
                observations.values.size,
            )
        columns = dict.fromkeys(("data", "predicted_mean"), like.variable)
        columns["predicted_variance"] = _squared(like)
        columns["outlier"] = like.variable.astype(bool, keep_attrs=False)
        template = xr.Dataset(
            columns, {**like.coords, "time": (dim, self._time.data, self._time.attrs)}
        )
        self.series["observations"] = Series(template, dim, length)

    def _add_scores(self) -> None:
        by_variable = {} if self.plain else {"variable": list(self.space.layout.variables)}
        self._add("scores", dict.fromkeys(scores.MEANS, float), **by_variable)
        if self.members:
            bins = scores.rank_bins(self.members)
            template = self.series["scores"].template
            dims, shape = (*template["rmse"].dims, "rank"), (*template["rmse"].shape, bins)
            template["rank_histogram"] = dims, np.empty(shape)

    def _add_kept(self, keep: tuple[str, ...]) -> None:
        layout, cycles = self.space.layout, len(self.problem.times)
        if "covariance" in keep:
            check_dense_size(layout.size, "Keep 'members' in place of 'covariance'.")
            matrices = (
                ("time", "state_row", "state_column"),
                np.empty((0, layout.size, layout.size)),
            )
            own = (
                self.series["analysis"].template
                if self.plain
                else xr.Dataset(coords={"time": self._time})
            )
            self.series["analysis"] = Series(own.assign(covariance=matrices), "time", cycles)
        if "members" in keep and self.members:
            members = layout.dataset(np.empty((0, self.members, layout.size)), ("time", "member"))
            self.series["members"] = Series(members.assign_coords(time=self._time), "time", cycles)
        if "ensemble" in keep and self.members:
            last = layout.empty(("member",)).assign(self.space.static_fields)
            last.attrs = {
                "structure": self.space.structure,
                "ensemble_time": float(self.problem.times[-1]),
            }
            if clock := str(self.problem.clock):
                last.attrs["ensemble_clock"] = clock
            self.series["ensemble"] = Series(last, "member", self.members)

    def _innovations(self, start: int, stop: int, predicted: Array) -> dict[str, Array]:
        observations, cycles = self.problem.observations, stop - start
        offsets = observations.offsets[start : stop + 1]
        span = slice(offsets[0], offsets[-1])
        rows = slice(start, stop) if observations.variable else span
        values, sd = observations.values[span], observations.sd[rows].ravel()
        centred = values - observations.mean[rows].ravel()
        z, outlier = standardised(centred, sd, predicted, self.members)
        cycle, present = np.repeat(np.arange(cycles), np.diff(offsets)), z == z

        def total(terms: Array) -> Array:
            return np.bincount(cycle, np.where(present, terms, 0), cycles)

        count = total(present)
        per_value = {"data": values, "outlier": outlier}
        per_value |= {"predicted_mean": predicted[0], "predicted_variance": predicted[1]}
        if variable := observations.variable:
            per_value = {
                name: each.reshape(cycles, *variable.shape) for name, each in per_value.items()
            }
            per_value["time"] = self._stored(observations.times[rows])
        else:
            per_value |= {
                "time": self._stored(observations.times[start + cycle]),
                "row": np.arange(span.start, span.stop),
            }
        return {f"observations/{name}": each for name, each in per_value.items()} | {
            "innovation/count": count.astype(int),
            "innovation/outliers": total(outlier).astype(int),
            "innovation/bias": total(z) / count,
            # Capped, so that one wild observation does not pass for divergence.
            "innovation/chi_squared": total(np.minimum(z**2, OUTLIER**2)) / count,
        }


def _squared(field: xr.DataArray) -> xr.Variable:
    """For its variance."""
    attrs = {"units": f"({field.attrs['units']})^2"} if "units" in field.attrs else {}
    return xr.Variable(field.dims, field.data, attrs)
