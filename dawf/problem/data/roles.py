"""Which columns hold the times, the places, the values and their errors."""

from typing import NamedTuple

from dawf.core.errors import InputError
from dawf.problem.data import names
from dawf.problem.data.numbers import holds_numbers
from dawf.problem.data.options import Options
from dawf.problem.data.sheet import Sheet


class Roles(NamedTuple):
    """Everything is given by the key of its column."""

    time: list[str]
    positions: dict[str, str]
    variable: str | None
    values: dict[str, str]
    """By the name of the variable, in the order in which a model gives them."""
    errors: dict[str, str]
    others: list[str]

    @property
    def numeric(self) -> list[str]:
        return [*self.time, *self.positions.values(), *self.values.values(), *self.errors.values()]


def assign_roles(sheet: Sheet, options: Options) -> Roles:
    taken = {sheet.find(name, _setting(name, options)) for name in options.named_columns}

    def claim(role: str, *spare_names: str) -> str | None:
        if (given := getattr(options, role)) is not None:
            return sheet.find(given, role) if isinstance(given, str) else None
        free = [name for name in sheet.columns if name not in taken]
        found = [name for name in free if name in names.ROLES[role]]
        found = found or [name for name in free if name in spare_names]
        if len(found) > 1:
            advice = f"Set `{role}` to one" + ", or to a list to join them" * (role == "time")
            raise InputError(f"The {role} may be in any of the columns {found}. {advice}.")
        taken.update(found)
        return found[0] if found else None

    time = [name for name in [claim("time", *names.OTHER_TIMES)] if name]
    if isinstance(options.time, tuple):
        time = [sheet.find(name, "time") for name in options.time]
    positions = {axis: name for axis in "xyz" if (name := claim(axis))}
    positions |= {n: n for n in names.POSITIONS[3:] if n in sheet.columns.keys() - taken}
    variable, value, error = claim("variable"), claim("value"), claim("error")
    taken.update(positions.values())

    if isinstance(options.value, tuple):
        values = {name: sheet.find(name, "value") for name in options.value}
    elif value:
        values = {value: value}
    else:
        values = _wide_values(sheet, taken, positions)
    if variable and len(values) > 1:
        raise InputError(f"Any of the columns {list(values)} may hold the values. Set `value`.")

    if isinstance(options.error, dict):
        by_column = {
            sheet.find(name, "error"): sheet.find(each, "error")
            for name, each in options.error.items()
        }
        errors = {name: by_column[column] for name, column in values.items() if column in by_column}
    else:
        own = {name: _error_column(column, sheet) or error for name, column in values.items()}
        errors = {
            name: error if options.error and error else column
            for name, column in own.items()
            if column and options.error is not False
        }
    used = {*time, *positions.values(), variable, *values.values(), *errors.values()}
    others = [name for name in sheet.columns if name not in used]
    return Roles(time, positions, variable, values, errors, others)


def _setting(column: str, options: Options) -> str:
    """The one that names this column."""
    given = {role: getattr(options, role) or () for role in names.ROLES}
    return next(role for role, each in given.items() if column in each)


def _error_column(value: str, sheet: Sheet) -> str | None:
    found = (f"{value}_{ending}" for ending in names.ROLES["error"])
    return next((name for name in found if name in sheet.columns), None)


def _wide_values(sheet: Sheet, taken: set[str], positions: dict[str, str]) -> dict[str, str]:
    """Every column of numbers that has no other role."""
    errors = {_error_column(name, sheet) for name in sheet.columns}
    values = [
        name
        for name, column in sheet.columns.items()
        if name not in taken | errors
        and not column.is_label
        and not column.blank.all()
        and holds_numbers(column)
    ]
    if not values:
        advice = "Set `value`" + ", such as to 'y'" * ("y" in positions)
        raise InputError(f"None of the columns {list(sheet.columns)} holds values. {advice}.")
    return {name: name for name in values}
