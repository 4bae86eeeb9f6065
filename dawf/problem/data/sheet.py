"""A table with named columns, which knows where in its source each cell came from."""

import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.problem.data import names
from dawf.problem.data.cells import SAMPLE_ROWS, is_number_like
from dawf.problem.data.options import Options

MISSING = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "--", "–", "—"}
SUMMARIES = {"total", "totals", "sum", "mean", "average"}


@dataclass
class Column:
    """Each distinct cell is listed once, so that it is parsed once."""

    heading: str
    unit: str
    distinct: Array
    """Text is stripped, and what is missing is ""."""
    codes: Array
    rows: Array
    """As the user counts them."""
    long_name: str = ""
    is_label: bool = False
    """Whether the source says that it holds no values."""

    @classmethod
    def of(cls, heading: Any, cells: pd.Series, rows: Array, missing: set[str]) -> "Column":
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        if isinstance(distinct, pd.PeriodIndex):
            distinct = distinct.to_timestamp()
        if distinct.dtype.kind in "mM":
            listed = distinct.tz_convert(None) if getattr(distinct, "tz", None) else distinct
        elif distinct.dtype.kind in "iuf":
            listed = distinct.to_numpy(float, na_value=np.nan)
        else:
            blanked = distinct.astype(object).fillna("")
            stripped = [each.strip() if isinstance(each, str) else each for each in blanked]
            kept = ["" if str(each).lower() in missing else each for each in stripped]
            listed = np.array(kept, dtype=object)
        text = names.tidy_text(heading)
        return cls(text, names.split_unit(text)[1], np.asarray(listed), codes, rows)

    @property
    def blank(self) -> Array:
        """For each distinct cell."""
        return self.distinct == "" if self.distinct.dtype == object else pd.isna(self.distinct)

    @property
    def filled(self) -> Array:
        """For each row."""
        return ~self.blank[self.codes]

    def keeping(self, rows: Array) -> "Column":
        codes, used = pd.factorize(self.codes[rows])
        return replace(self, distinct=self.distinct[used], codes=codes, rows=self.rows[rows])

    def refusal(self, distinct: int, complaint: str) -> InputError:
        """About the first cell that holds this distinct value."""
        row, cell = self.rows[np.argmax(self.codes == distinct)], str(self.distinct[distinct])
        return InputError(f"Row {row}, column {self.heading!r}: {cell[:60]!r} {complaint}")


@dataclass
class Sheet:
    columns: dict[str, Column]
    separator: str = ""
    grid: dict[str, int] = field(default_factory=dict)
    """The sizes of the dimensions, if the rows are the points of an array."""

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, options: Options) -> "Sheet":
        """The index of `frame` numbers its rows."""
        missing = MISSING | {
            each.lower() for each in options.missing or () if isinstance(each, str)
        }
        frame = frame[~frame.index.isin(options.skip_rows)] if options.skip_rows else frame
        listed = [
            Column.of(heading, cells, frame.index.to_numpy(), missing)
            for heading, cells in frame.items()
        ]
        used = np.logical_or.reduce([each.filled for each in listed])
        if not used.any():
            raise InputError("It has no rows of data.")
        listed = listed if used.all() else [each.keeping(used) for each in listed]
        listed = [each for each in listed if each.heading or not _is_idle(each)]
        for place, column in enumerate(listed):
            if place and not column.heading:
                raise column.refusal(
                    int(column.blank.argmin()),
                    "lies under no heading. Name it, or check `separator` and `header_row`.",
                )
            column.heading = column.heading or "column 1"
        keys = Counter(names.key(each.heading) for each in listed)
        columns = {}
        for column in listed:  # T and t may both be there
            name = names.key(column.heading)
            name = name if keys[name] == 1 and name else column.heading
            if name in columns:
                raise InputError(f"Two columns are named {name!r}. Rename one.")
            columns[name] = column
        return cls(columns)

    @classmethod
    def of_cells(cls, cells: pd.DataFrame, options: Options, separator: str = "") -> "Sheet":
        """Whatever lies above the header is left out."""
        top = [[names.tidy_text(each) for each in row] for row in cells[:SAMPLE_ROWS].to_numpy()]
        first = options.header_row or 1 + _find_header(top, options)
        if first >= len(cells):
            raise InputError("It has no rows of data.")
        headings, below = (cells.iloc[row].map(names.tidy_text) for row in (first - 1, first))
        if all(each == "" or names.split_unit(each)[0] == "" for each in below):
            headings, first = headings + " " + below, first + 1  # a row of units in brackets
        body = cells[first:].set_axis(headings, axis=1).set_axis(np.arange(first, len(cells)) + 1)
        if separator == " ":
            _refuse_short_rows(body.drop(index=list(options.skip_rows), errors="ignore"))
        sheet = cls.of_frame(body, options)
        sheet.separator, leading = separator, next(iter(sheet.columns.values()))
        alone = np.count_nonzero(leading.codes == (last := leading.codes[-1])) == 1
        if alone and names.key(leading.distinct[last]).rstrip(":") in SUMMARIES:
            raise leading.refusal(last, "looks like a summary. Leave it out with `skip_rows`.")
        return sheet

    def find(self, name: str, setting: str) -> str:
        """The key of a column that the user names."""
        for candidate in (names.tidy_text(name), names.key(name)):
            if candidate in self.columns:
                return candidate
        headings = [each.heading for each in self.columns.values()]
        raise InputError(unknown_name(f"column for `{setting}`:", name, headings))


def _refuse_short_rows(body: pd.DataFrame) -> None:
    """Between spaces, an empty cell would shift its neighbours into the wrong columns."""
    counts, needed = (body != "").sum(axis=1), np.count_nonzero(body.columns != "")
    for row in body.index[counts.between(1, needed - 1)][:1]:
        raise InputError(
            f"Row {row} has {counts[row]} cell(s) between spaces, and the header {needed}. Write "
            "NaN for a missing value, or set `separator`."
        )


def _is_idle(column: Column) -> bool:
    """Whether it is empty, or only counts the rows, as pandas and R write it."""
    labels = set(map(str, column.distinct))
    counts = ({str(n + first) for n in range(len(column.rows))} for first in (0, 1))
    return labels == {""} or labels in counts


def _find_header(top: list[list[str]], options: Options) -> int:
    """Of the rows that span the table, the first in words alone with the most known names."""
    known = names.KNOWN | set(map(names.key, options.named_columns))
    filled = [[each for each in row if each.lower() not in MISSING] for row in top]
    numeric = [len(row) for row in filled if any(map(is_number_like, row))]
    width = statistics.median_high(numeric[len(numeric) // 2 :] or [0])
    scores = {}
    for place, row in enumerate(filled):
        recognised = sum(names.key(each) in known for each in row)
        wordy = not any(map(is_number_like, row))
        if row and (recognised or wordy):
            scores[place] = (min(len(row), width - 1), wordy, recognised, -abs(len(row) - width))
    if not scores:
        raise InputError(
            "It has no header. Name the columns in a first row, or set `header_row`."
            if numeric
            else "It is empty."
        )
    return max(scores, key=scores.__getitem__)
