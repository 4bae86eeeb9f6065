"""Dates for people, and numbers for models."""

import datetime
import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError

TimeUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "years"]
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
SECONDS["years"] = 31_557_600  # of 365.25 days

STORED_UNITS = {"units": "milliseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
"""Dates are stored by the CF conventions, which xarray decodes."""


class Clock(NamedTuple):
    """Counts `unit`s since `origin`. Without an origin, times are plain numbers."""

    origin: np.datetime64 | None = None
    unit: str = "days"

    def numbers(self, times: Any, what: str) -> Any:
        if self.origin is None:
            if are_dates(times):
                raise InputError(f"{what} must be in numbers, as the data's times are.")
            return times
        elapsed = (as_dates(times, what) - self.origin) / np.timedelta64(SECONDS[self.unit], "s")
        return elapsed.reshape(np.shape(times))

    def stored(self, numbers: Array) -> Array:
        if self.origin is None:
            return numbers
        elapsed = np.rint(numbers * (1000 * SECONDS[self.unit])).astype(np.int64)
        return self.origin.astype("M8[ms]").astype(np.int64) + elapsed

    def labels(self, numbers: Array) -> Array:
        return numbers if self.origin is None else self.stored(numbers).astype("M8[ms]")

    def text(self, number: float) -> str:
        if self.origin is None:
            return f"{number:g}"
        return str(np.datetime_as_string(self.labels(np.array(number)), "auto"))

    def __str__(self) -> str:
        return "" if self.origin is None else f"{self.unit} since {self.text(0)}"

    @classmethod
    def parse(cls, text: str) -> "Clock":
        unit, _, origin = text.partition(" since ")
        return cls(np.datetime64(origin, "ms"), unit) if origin else cls()


def are_dates(times: Any) -> bool:
    """By the first of them. Text counts if it begins like 2024-01-31."""
    listed = isinstance(times, pd.Series | pd.Index)
    first = next(iter(times if listed else np.asarray(times).flat), None)
    if isinstance(first, str):
        return bool(re.match(r"\d{4}-\d\d", first))
    return isinstance(first, datetime.date | np.datetime64 | pd.Period)


def as_dates(times: Any, what: str) -> Array:
    """To the millisecond, and in UTC if they have a zone."""
    if not are_dates(times):
        raise InputError(f"{what} must be in dates, as the data's times are.")
    index = pd.Index(times if isinstance(times, pd.Series | pd.Index) else np.ravel(times))
    try:
        index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
        dates = pd.to_datetime(index, utc=True, format="ISO8601").tz_convert(None)
    except (TypeError, ValueError):
        raise InputError(
            f"{what} must be in dates such as 2024-01-31 or 2024-01-31T12:00."
        ) from None
    return dates.round("ms").to_numpy().astype("M8[ms]")
