"""Times as they are written: numbers, or dates in any spelling that has one meaning."""

import re
import warnings

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.problem.data import names
from dawf.problem.data.clock import SECONDS
from dawf.problem.data.numbers import Numbers, is_number
from dawf.problem.data.options import Options
from dawf.problem.data.sheet import Column

ORDERS = ("day-first", "month-first")
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})\b,?(.*)")
IN_WORDS = re.compile(r"(?=.*\b\d{4}\b).*[a-z]{3}|\d{4}-\d\d?-\d\d? .*[ap]m$", re.IGNORECASE)
SERIAL_ORIGIN = np.datetime64("1899-12-30", "ms")
LAST_SERIAL = 2_958_465  # 9999-12-31
FORMAT_ADVICE = "Mend it, or give `dates` a format such as '%d.%m.%y %H:%M'."


def read_times(column: Column, numbers: Numbers, options: Options) -> Array:
    """A float or a datetime64 for each row."""
    spelling, cells = options.dates, column.distinct
    if spelling and "%" not in spelling and spelling not in (*ORDERS, "excel"):
        raise InputError(unknown_name("`dates`", spelling, [*ORDERS, "excel", "%Y-%m-%d"]))
    if cells.dtype.kind == "m":
        return (cells / np.timedelta64(SECONDS[options.time_unit], "s"))[column.codes]
    if cells.dtype.kind == "M":
        return _to_milliseconds(pd.DatetimeIndex(cells))[column.codes]
    if spelling == "excel":
        days = numbers.read(column)
        if (np.abs(days) > LAST_SERIAL).any():
            raise column.refusal(column.codes[np.nanargmax(np.abs(days))], "is no serial date.")
        return SERIAL_ORIGIN + np.rint(days * SECONDS["days"]).astype("m8[s]")
    sample = cells[~column.blank][:100]
    numeric = 2 * sum(map(is_number, sample)) >= len(sample)
    if spelling is False or (numeric and "%" not in (spelling or "")):
        values = numbers.read(column)
        if spelling is False or "date" not in names.key(column.heading):
            return values
        raise column.refusal(
            int(column.blank.argmin()),
            "is a number. Set `dates` to 'excel' for a spreadsheet's serial dates, to a format "
            "such as '%Y%m%d', or to false for plain numbers.",
        )
    return _dates(column, spelling)[column.codes]


def joined(columns: list[Column]) -> Column:
    """One column of text, from a date and an hour, or from a year, a month and a day."""
    parts = [pd.Series(_texts(each)).str.removesuffix(" 00:00:00")[each.codes] for each in columns]
    texts = [" ".join(each) if all(each) else "" for each in zip(*parts, strict=True)]
    heading = " + ".join(each.heading for each in columns)
    return Column.of(heading, pd.Series(texts, dtype=object), columns[0].rows, set())


def _texts(column: Column) -> list[str]:
    cells = np.where(column.blank, "", pd.Index(column.distinct).astype(object))
    return [str(each).removesuffix(".0") for each in cells]


def _dates(column: Column, spelling: str | None) -> Array:
    texts = _texts(column)
    if spelling and "%" in spelling:
        dates = _parse(texts, spelling)
    else:
        texts = _year_first(column, texts, spelling)
        dates = _parse(texts, "ISO8601")
    # A workbook may hold real dates among text, and names of months have one meaning.
    for place in np.flatnonzero(np.isnat(dates) & ~column.blank).tolist():
        if IN_WORDS.match(texts[place]) or hasattr(column.distinct[place], "year"):
            [dates[place]] = _parse([texts[place]], "mixed")
        if np.isnat(dates[place]):
            raise column.refusal(place, f"is not a date or a number. {FORMAT_ADVICE}")
    return dates


def _year_first(column: Column, texts: list[str], order: str | None) -> list[str]:
    found = {place: each for place, text in enumerate(texts) if (each := YEAR_LAST.match(text))}
    if order is None:
        pairs = {place: (int(each[1]), int(each[2])) for place, each in found.items()}
        fitting = [
            name
            for name, month in zip(ORDERS, (1, 0), strict=True)
            if all(pair[month] <= 12 for pair in pairs.values())
        ]
        unequal = [place for place, (first, second) in pairs.items() if first != second]
        if len(fitting) != 1 and unequal:
            raise column.refusal(
                unequal[0],
                "is in a column whose dates may have the day or the month first. Set `dates` to "
                "'day-first' or 'month-first'.",
            )
        order = (fitting or ORDERS)[0]
    template = "{2}-{1}-{0}{3}" if order == ORDERS[0] else "{2}-{0}-{1}{3}"
    return [
        template.format(*found[place].groups()) if place in found else text
        for place, text in enumerate(texts)
    ]


def _parse(texts: list[str], spelling: str) -> Array:
    """What does not fit is NaT."""
    # pandas would take "now" and "today" at their word.
    dated = pd.Index([each if each[-3:] not in ("now", "day") else "" for each in texts])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # it warns where it drops a zone that it does not know
            dates = pd.to_datetime(dated, format=spelling, utc=True, errors="coerce")
    except (ValueError, Warning, re.error) as error:
        raise InputError(f"The dates cannot be read: {error} {FORMAT_ADVICE}") from None
    return _to_milliseconds(dates.tz_convert(None))


def _to_milliseconds(dates: pd.DatetimeIndex) -> Array:
    return dates.round("ms").to_numpy().astype("M8[ms]")
