"""One problem and one method, from a pipeline's tables."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import dawf
from dawf.app import user_code
from dawf.app.declared import DeclaredProblem, declared_data
from dawf.app.places import Places
from dawf.app.tables import (
    DECLARING,
    Tables,
    required,
)
from dawf.core.errors import InputError, unknown_name
from dawf.core.model import declares
from dawf.core.settings import check_keywords, validated
from dawf.core.threads import one_thread


@dataclass(frozen=True)
class Case:
    """One problem and one method, with every name resolved and every setting checked."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    method: Any
    read_data: Callable[[], Any] | None = None

    @classmethod
    def resolve(cls, tables: Tables, written: dict[str, Any], places: Places) -> "Case":
        """`written` is the [method] table as it stands in the file."""
        method = _method(tables["method"], written, places.folder)
        if not tables["problem"]:
            return cls(DeclaredProblem.resolve(tables, places), {}, method)
        function = user_code.load(required(tables["problem"], "problem", "function"), places.folder)
        for name in [name for name in DECLARING if tables[name]]:
            raise InputError(f"The function in [problem] makes the problem, so [{name}] is unused.")
        given = {key: value for key, value in tables["problem"].items() if key != "function"}
        if not tables["data"]:
            return cls(function, _arguments(function, given, places), method)
        if not declares(function, "data") or "data" in given:
            raise InputError("To be given [data], the function in [problem] needs a free `data`.")
        data = functools.partial(declared_data, tables["data"], places)
        return cls(function, _arguments(function, given, places, "data"), method, data)

    @functools.cached_property
    def _takes_seed(self) -> bool:
        return declares(self.function, "seed")

    def problem(self, seed: int) -> Any:
        """A function that takes a `seed`, and is given none, gets the run's or the replicate's."""
        seeded = {"seed": seed} if self._takes_seed else {}
        data = {"data": self.read_data()} if self.read_data else {}
        with one_thread():
            return self.function(**seeded | self.arguments | data)


def _method(table: dict[str, Any], written: dict[str, Any], folder: Path) -> Any:
    name = required(table, "method", "name")
    method = user_code.load(name, folder) if user_code.names_code(name) else _built_in(str(name))
    left_out = {"name"}
    if name != written.get("name", name):  # the file's settings for its own method may not suit
        left_out |= written.keys() - {field.name for field in dataclasses.fields(method)}
    fields = {key: value for key, value in table.items() if key not in left_out}
    code = {key: value for key, value in fields.items() if user_code.names_code(value)}
    return method(**fields | {key: user_code.load(value, folder) for key, value in code.items()})


def _built_in(name: str) -> Any:
    """Any public name of dawf's that has a `plan`."""
    named = (getattr(dawf, each) for each in dir(dawf) if each.lower() == name.lower())
    if method := next((each for each in named if hasattr(each, "plan")), None):
        return method
    methods = [each for each in dir(dawf) if hasattr(getattr(dawf, each), "plan")]
    raise InputError(unknown_name("method", name, methods))


def _arguments(
    function: Callable[..., Any], given: dict[str, Any], places: Places, *supplied: str
) -> dict[str, Any]:
    """The function's keywords with its defaults, checked against its annotations."""
    supplied += ("seed",) * declares(function, "seed")
    check_keywords(function, [*given, *supplied], "[problem]")
    hints = get_type_hints(function, include_extras=True)
    defaults = {
        key: each.default
        for key, each in inspect.signature(function).parameters.items()
        if each.default is not each.empty and key not in supplied
    }
    checked = {
        key: validated(value, hints.get(key, Any), f"problem.{key}") for key, value in given.items()
    }
    paths = {key: each for key, each in checked.items() if isinstance(each, Path)}
    return defaults | checked | {k: places.locate(f"problem.{k}", v) for k, v in paths.items()}
