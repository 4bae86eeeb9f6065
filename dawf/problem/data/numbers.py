"""Numbers as they are written, with either decimal mark."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dawf.core.arrays import Array
from dawf.problem.data.cells import is_number_like
from dawf.problem.data.options import Options
from dawf.problem.data.sheet import Column, Sheet

MEND = "Mend it, list it in `missing`, or list its row in `skip_rows`."
GAP_MARKS = (-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, 9999, 99999)
OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234
GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}' \xa0\u202f\u2009]\d{{3}})+([{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
SPELLING = str.maketrans({"−": "-", "–": "-", "’": "'", "D": "e", "d": "e", "_": "?", "．": "."})


class Numbers:
    """Reads the columns of one sheet, which may settle one another's decimal mark."""

    def __init__(self, sheet: Sheet, numeric: Sequence[str], options: Options) -> None:
        self.sheet, self.numeric, self.options = sheet, numeric, options
        self.missing = [each for each in options.missing or () if not isinstance(each, str)]

    def read(self, column: Column, advice: str = "") -> Array:
        """A value for each row. `advice` is for a cell that is no number."""
        if column.distinct.dtype.kind in "mM":
            raise column.refusal(0, f"is not a number. {advice}".strip())
        values = self._parse(column, advice) if column.distinct.dtype == object else column.distinct
        if np.isinf(values).any():
            raise column.refusal(int(np.isinf(values).argmax()), "is infinite.")
        return np.where(np.isin(values, self.missing), np.nan, values)[column.codes]

    def measured(self, column: Column, advice: str) -> Array:
        """Loggers write -999 for a gap. Far from the other values, it needs the user's word."""
        values = self.read(column, advice)
        if self.options.missing is None and (marked := np.isin(values, GAP_MARKS)).any():
            rest, row = values[~marked & ~np.isnan(values)], marked.argmax()
            if not rest.size or np.abs(rest - values[row]).min() > np.ptp(rest):
                raise column.refusal(
                    int(column.codes[row]),
                    f"looks like the mark of a gap. If it is, set `missing` to [{values[row]:g}]. "
                    "If it was measured, set `missing` to [].",
                )
        return values

    def _parse(self, column: Column, advice: str) -> Array:
        mark, values = self.options.decimal or self._mark(column), np.empty(len(column.distinct))
        for place, cell in enumerate(column.distinct):
            try:
                values[place] = _number(cell, mark)
            except (TypeError, ValueError, OverflowError):
                if is_number(cell):
                    advice = f"The `decimal` mark is {mark!r} here."
                raise column.refusal(place, f"is not a number. {advice or MEND}") from None
        return values

    def _mark(self, column: Column) -> str:
        own = _evident_mark(column)
        mark = own or self._common_mark
        other = OTHER_MARK[mark or "."]
        if not mark and self.sheet.separator == ";" and _has_whole_numbers(column):
            other = ".,"  # 950 beside 1.234, in a file from where points group thousands
        for place, cell in enumerate(column.distinct):
            # Alone, it is as likely a slip of the decimal mark as a group of thousands.
            marked = isinstance(cell, str) and cell[-4:-3] and cell[-4] in other
            if marked and EITHER_WAY.fullmatch(cell):
                raise column.refusal(
                    place,
                    f"may be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}. Set `decimal` "
                    "to ',' or '.'.",
                )
        return mark or "."

    @functools.cached_property
    def _common_mark(self) -> str | None:
        marks = {_evident_mark(self.sheet.columns[name]) for name in self.numeric} - {None}
        return marks.pop() if len(marks) == 1 else None


def holds_numbers(column: Column) -> bool:
    """Generously, since a column of values must never pass for one of labels."""
    if column.distinct.dtype != object:
        return True
    sample = column.distinct[~column.blank][:1000]
    return any(map(is_number, sample)) or 2 * sum(map(is_number_like, sample)) > len(sample)


def is_number(cell: Any) -> bool:
    return bool(_marks_that_fit(cell))


def _number(cell: Any, mark: str) -> float:
    if not isinstance(cell, str):
        return float(cell)
    if not cell:
        return np.nan
    if OTHER_MARK[mark] not in cell and "_" not in cell:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            pass
    cell = cell.translate(SPELLING)
    if GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{mark}]", "", cell)
    if OTHER_MARK[mark] in cell:
        raise ValueError(cell)
    return float(cell.replace(",", "."))


def _marks_that_fit(cell: Any) -> list[str]:
    marks = []
    for mark in OTHER_MARK:
        with suppress(TypeError, ValueError, OverflowError):
            _number(cell, mark)
            marks.append(mark)
    return marks


def _evident_mark(column: Column) -> str | None:
    """From the first cell that can be read in only one way."""
    for cell in column.distinct if column.distinct.dtype == object else ():
        marked = isinstance(cell, str) and ("." in cell or "," in cell)
        if marked and not EITHER_WAY.fullmatch(cell) and len(marks := _marks_that_fit(cell)) == 1:
            return marks[0]
    return None


def _has_whole_numbers(column: Column) -> bool:
    return any(isinstance(cell, str) and cell.lstrip("-").isdigit() for cell in column.distinct)
