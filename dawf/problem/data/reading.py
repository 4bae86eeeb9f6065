"""`read_data`: from a source to measurements in a fixed order."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from dawf.core.arrays import Array
from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import check_keywords
from dawf.problem.data import dates, names
from dawf.problem.data.measurements import Measurements
from dawf.problem.data.numbers import MEND, Numbers, holds_numbers
from dawf.problem.data.options import Options
from dawf.problem.data.roles import Roles, assign_roles
from dawf.problem.data.sheet import Column, Sheet
from dawf.problem.data.sources import about, read_sheet

GUESSED = f"{MEND} If this column holds no values, set `value` or `time`."


def read_data(source: Any, **settings: Any) -> Measurements:
    """Measurements from CSV, TSV, Excel, NetCDF or Zarr, or from a pandas or xarray object.

    The table may be long, with a `value` column, or wide, with a column for each variable. The
    settings `time`, `x`, `y`, `z`, `variable`, `value` and `error` name columns that have other
    names. `units`, `missing` and `sort` describe the values, and `dates`, `time_unit` and `start`
    the times. `decimal`, `separator`, `encoding`, `sheet`, `header_row` and `skip_rows` settle
    what a file leaves open.
    """
    check_keywords(Options, settings, "read_data")
    options = Options(**settings)
    with about(source):
        sheet = read_sheet(source, options)
        return _measurements(sheet, assign_roles(sheet, options), options)


def _measurements(sheet: Sheet, roles: Roles, options: Options) -> Measurements:
    columns, numbers = sheet.columns, Numbers(sheet, roles.numeric, options)
    guessed = options.value is None and "value" not in roles.values
    values = np.column_stack(
        [numbers.measured(columns[name], GUESSED * guessed) for name in roles.values.values()]
    )
    present = ~np.isnan(values)
    if not present.any():
        raise InputError("Every value is missing.")
    keys, units = _keys(sheet, roles, numbers, options, present.any(axis=1))
    errors, flaw = _errors(sheet, roles, numbers, present)

    leading = [name for name in ("time", *roles.positions, "variable") if name in keys]
    kept = np.flatnonzero(keys[leading].notna().all(axis=1))
    order = kept
    if sheet.grid and "time" in keys and options.sort is not False:
        order = kept[np.argsort(keys["time"].to_numpy()[kept], kind="stable")]
    elif not sheet.grid and (options.sort or (options.sort is None and {*leading} - {"variable"})):
        order = kept[_order(keys.iloc[kept], leading, values[kept])]
    # Rows in another order of several keys may be the order of a solver's output.
    regrouped = options.sort is None and not sheet.grid and (np.diff(order) < 0).any()
    if regrouped and len(leading) == 1:
        regrouped = keys[leading[0]].duplicated().any()
    return Measurements(
        keys=keys.iloc[order].reset_index(drop=True),
        names=list(roles.values),
        values=values[order],
        errors=None if errors is None else errors[order],
        error_flaw=flaw,
        units=units | _units(sheet, roles, keys, options),
        long_names={name: columns[each].long_name for name, each in roles.values.items()},
        grid=sheet.grid if len(order) == len(values) else {},
        regrouped=bool(regrouped),
        start=_start(keys, roles, options),
        time_unit=options.time_unit,
    )


def _keys(
    sheet: Sheet, roles: Roles, numbers: Numbers, options: Options, has_value: Array
) -> tuple[pd.DataFrame, dict[str, str]]:
    """What says when, where and of what each row is, and the units of that."""
    columns, read = sheet.columns, {}
    if roles.time:
        parts = [columns[name] for name in roles.time]
        time = parts[0] if len(parts) == 1 else dates.joined(parts)
        read["time"] = time, dates.read_times(time, numbers, options)
    for axis, name in roles.positions.items():
        read[axis] = columns[name], numbers.read(columns[name])
    if roles.variable:
        read["variable"] = columns[roles.variable], _variables(columns[roles.variable])
    for column, values in read.values():
        for row in column.rows[pd.isna(values) & has_value][:1]:
            raise InputError(f"Row {row}, column {column.heading!r}: it is empty beside a value.")
    for name in roles.others:
        free = name if name not in (*names.ROLES, *read) else f"other_{name}"
        read[free] = columns[name], _labels(columns[name], numbers)
    keys = pd.DataFrame({name: each for name, (_, each) in read.items()}, range(len(has_value)))
    return keys, {name: column.unit for name, (column, _) in read.items() if column.unit}


def _text(column: Column) -> Array:
    """For each distinct cell."""
    texts = np.array([names.tidy_text(each) for each in column.distinct], dtype=object)
    return np.where(column.blank, "", texts)


def _variables(column: Column) -> Array:
    texts, seen = _text(column), dict[str, str]()
    for place, text in enumerate(texts):
        alike = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if len(alike) > 2 and seen.setdefault(alike, text) != text:  # T and t may well differ
            raise column.refusal(place, f"and {seen[alike]!r} are nearly one name. Mend one.")
    return np.where(column.blank, None, texts)[column.codes]  # type: ignore[call-overload]


def _labels(column: Column, numbers: Numbers) -> Array:
    """A column that has no role is never a reason to refuse a file."""
    if column.distinct.dtype.kind in "mM":
        return column.distinct[column.codes]
    try:
        return numbers.read(column) if holds_numbers(column) else _text(column)[column.codes]
    except InputError:
        return _text(column)[column.codes]


def _errors(
    sheet: Sheet, roles: Roles, numbers: Numbers, present: Array
) -> tuple[Array | None, str]:
    """The standard deviations and, if they cannot serve as the noise, why not."""
    if not roles.errors:
        return None, "The data have no error column. Name one with `error`, or give the noise."
    errors, flaw = np.full(present.shape, np.nan), ""
    for place, name in enumerate(roles.values):
        if name not in roles.errors:
            flaw = flaw or f"The data have no error column for {name!r}. Name one with `error`."
            continue
        column = sheet.columns[roles.errors[name]]
        errors[:, place] = numbers.read(column)
        for row in column.rows[present[:, place] & ~(errors[:, place] > 0)][:1]:
            flaw = flaw or f"Row {row}, column {column.heading!r}: an error must be positive."
    return errors, flaw


def _order(keys: pd.DataFrame, leading: list[str], values: Array) -> Array:
    """The same for the rows in any order. Further columns and then the values break ties."""
    ranks = [_rank(keys[name]) for name in leading]
    if not leading or keys.duplicated(leading).any():
        ranks += [_rank(keys[name]) for name in sorted(set(keys) - set(leading))] + list(values.T)
    return np.lexsort(ranks[::-1])


def _rank(column: pd.Series) -> Array:
    """Text is in natural order, with s2 before s10."""
    if column.dtype.kind in "fmM":
        return column.to_numpy()
    codes, texts = pd.factorize(column)
    padded = [(re.sub(r"\d+", lambda n: n[0].zfill(20), each), each) for each in texts]
    return np.argsort(sorted(range(len(texts)), key=padded.__getitem__))[codes]


def _units(sheet: Sheet, roles: Roles, keys: pd.DataFrame, options: Options) -> dict[str, str]:
    """Of each variable: from its heading, from a column of units, or as given."""
    units = {name: sheet.columns[column].unit for name, column in roles.values.items()}
    if roles.variable:
        units = dict.fromkeys(keys["variable"].dropna().unique(), *units.values())
    for column in [name for name in names.UNITS if name in keys and len(roles.values) == 1]:
        owners = keys["variable"] if roles.variable else next(iter(units))
        pairs = keys.assign(variable=owners)[["variable", column]].dropna().drop_duplicates()
        for name, each in pairs[pairs[column] != ""].groupby("variable")[column]:
            if len(each) > 1:
                raise InputError(f"The column {column!r} gives {name!r} the units {list(each)}.")
            units[str(name)] = str(each.iloc[0])
    if isinstance(options.units, str):
        return dict.fromkeys(units, options.units)
    known = {names.key(name): name for name in (*keys, *units)}
    for name, unit in (options.units or {}).items():
        if names.key(name) not in known:
            raise InputError(unknown_name("variable in `units`:", name, known.values()))
        units[name if name in units else known[names.key(name)]] = unit
    return {name: unit for name, unit in units.items() if unit}


def _start(keys: pd.DataFrame, roles: Roles, options: Options) -> Any:
    """Nothing starts in the year 0."""
    if options.start is None and roles.time == ["year"]:
        return keys["time"].min()
    return options.start
