"""From what a model returns to the layout of the data."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError, SolveFailed
from dawf.core.model import Wrapper, declares
from dawf.core.variables import Variable, laid_out
from dawf.problem.data import names
from dawf.problem.data.measurements import Measurements
from dawf.problem.priors.gaussian import Gaussian

SIX_DIGITS = 5.001e-6  # the rounding of printf's %g


def measured_noise(noise: Any, data: Any, parameters: Collection[str] = ()) -> Any:
    """The data's own errors, if there is no `noise` or its `sd` is "error"."""
    named = getattr(noise, "sd_name", None) == "error" and "error" not in parameters
    if not isinstance(data, Measurements) or not (noise is None or named):
        return noise
    return Gaussian(mean=noise.mean if named else 0, sd=data.sd.values)


def predicting(
    function: Any, variable: Variable, data: Measurements | None, values: Array | None = None
) -> Any:
    """`function` as a model of these data. `values` are all of them, for a forward model."""
    if not callable(function):
        return function
    if data and data.logged and hasattr(function, "linearize"):
        raise InputError(
            "A model with derivatives must give the logarithms itself, as the data do."
        )
    rows = None
    if data and values is not None:
        if data.regrouped and not declares(function, "rows"):
            raise InputError(
                "The data's rows are not in order of time, place and variable, and the model does "
                "not take `rows`. Where the data are read, set `sort` to true if its output is in "
                "that order, or to false if it follows the file."
            )
        rows = {str(name): _read_only(column) for name, column in data.rows.items()}
    arranged = Arranged(data, rows.get("time") if rows else None)
    if hasattr(function, "finishing"):  # an outside model, which keeps the files of a bad solve
        return function.finishing(Checked(arranged, variable, values), rows)
    if data is None or hasattr(function, "linearize"):
        return function
    return Predicting(function, arranged, rows if declares(function, "rows") else None)


class Arranged:
    """Turns values by name, or a table, into an array. Other results keep their form."""

    def __init__(self, data: Measurements | None, times: Array | None) -> None:
        self.data, self.times = data, times

    def __call__(self, result: Any) -> Any:
        if self.data and isinstance(result, Mapping | pd.DataFrame):
            result = self._by_name(self.data, result)
        if self.data and self.data.logged:
            with np.errstate(all="ignore"):
                return np.log(result)
        return result

    def _by_name(self, data: Measurements, result: Any) -> Array:
        columns = {str(name): np.asarray(each) for name, each in result.items()}
        clocks = [name for name in columns if names.key(name) in ("time", *names.OTHER_TIMES)]
        clocks = [name for name in clocks if name not in data.variables]
        if self.times is not None and len(clocks) == 1:
            at = _places(columns.pop(clocks[0]), self.times)
            columns = {name: each[..., at] for name, each in columns.items()}
        return data.arrange(columns)


class Checked:
    """An outside model's result in the shape of the data, or else a failure."""

    def __init__(self, arranged: Arranged, variable: Variable, values: Array | None) -> None:
        self.arranged, self.variable = arranged, variable
        self.needed = False if values is None else ~np.isnan(values)

    def __call__(self, result: Any) -> Array:
        result = self.variable.arrange(self.arranged(result), "The model's output")
        result = laid_out(result, self.variable.shape, "The model's output")
        if (self.needed & ~np.isfinite(result)).any():
            raise SolveFailed("The model's output has NaN or infinity.")
        return result


class Predicting(Wrapper):
    def __init__(
        self, function: Callable[..., Any], arranged: Arranged, rows: dict[str, Array] | None
    ) -> None:
        super().__init__(function)
        self.arranged, self.options = arranged, {} if rows is None else {"rows": rows}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.__wrapped__(*args, **kwargs, **self.options)
        if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
            return self.arranged(result[0]), result[1]
        return self.arranged(result)


def _read_only(column: pd.Series) -> Array:
    array = column.to_numpy(copy=True)
    array.flags.writeable = False
    return array


def _places(offered: Array, wanted: Array) -> Array | slice:
    """Where the data's times are among a solver's, which has rounded them in printing."""
    tolerance = SIX_DIGITS * np.abs(wanted).clip(1e-3 * np.ptp(wanted))
    if offered.shape == wanted.shape and (np.abs(offered - wanted) <= tolerance).all():
        return slice(None)
    if offered.ndim != 1 or not (np.diff(offered) > 0).all():
        raise InputError("The times of the model's output must be the data's, or else increase.")
    at = np.searchsorted((offered[1:] + offered[:-1]) / 2, wanted)
    for time in wanted[~(np.abs(offered[at] - wanted) <= tolerance)][:1]:
        raise InputError(f"The model's output has no row for time {time:.12g}, and the data have.")
    return at
