"""What dawf raises and warns with."""

import difflib
from collections.abc import Iterable


class DawfError(Exception):
    """An error whose message alone tells the user what to do."""

    exit_status = 1


class InputError(DawfError, ValueError):
    """A setting, an array or a path that cannot be used."""

    exit_status = 2


class ModelError(DawfError):
    """The model fails so widely that the run cannot go on."""


class SolveFailed(DawfError, ArithmeticError):
    """One solve has no answer, as when a time stepper blows up."""


class TimedOut(SolveFailed):
    """One solve outlasted its time limit."""


class Stopped(DawfError):
    """The run was cut short from outside. Running it again carries on from the last commit."""

    exit_status = 75  # EX_TEMPFAIL


class Lost(Stopped):
    """The workers have changed, so the run's state must be dealt out again."""


class DawfWarning(UserWarning):
    """A result that should not be trusted as it stands."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """A sentence that refuses `name` and offers the likeliest of the `known` ones."""
    by_lower = {option.lower(): option for option in known}
    refusal = f"Unknown {kind} {name!r}."
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"{refusal} Did you mean {by_lower[close[0]]!r}?"
    return f"{refusal} The choices are: {', '.join(sorted(by_lower.values())) or 'none'}."
