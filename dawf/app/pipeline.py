"""Pipeline files: a problem, a method and a seed, in TOML."""

import dataclasses
import inspect
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import dawf
from dawf.app import shipped, user_code
from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import Natural, check_keywords, validated
from dawf.core.threads import one_thread

METHODS = ("PCN", "MCMC")
TABLES = ("problem", "method", "run", "figures")
MAX_FILE_BYTES = 2**20
MAX_NESTING = 20


@dataclass(frozen=True)
class Pipeline:
    """A pipeline file with every name resolved and every setting checked."""

    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]
    method: Any
    seed: int
    figures: Callable[..., Any] | None

    @classmethod
    def load(cls, pipeline: str, overrides: Sequence[str] = ()) -> "Pipeline":
        """`overrides` are texts such as "method.draws=5000"."""
        path = shipped.find(pipeline)
        tables = _read(path)
        written = dict(tables["method"])
        for override in overrides:
            _override(tables, override)
        for table, known in (("run", ["seed"]), ("figures", ["function"])):
            for key in tables[table].keys() - known:
                raise InputError(unknown_name(f"[{table}] key", key, known))

        method = _method(tables["method"], written, path.parent)
        function = user_code.load(_required(tables["problem"], "problem", "function"), path.parent)
        figures = tables["figures"].get("function")
        return cls(
            name=path.parent.name if path.name == shipped.FILE_NAME else path.stem,
            function=function,
            arguments=_arguments(function, tables["problem"]),
            method=method,
            seed=validated(tables["run"].get("seed", 0), Natural, "run.seed"),
            figures=user_code.load(figures, path.parent) if figures else None,
        )

    def problem(self) -> Any:
        with one_thread():
            return self.function(**self.arguments)

    def record(self) -> dict[str, Any]:
        """What a store keeps of it: names and plain values, never code to run."""
        plain = str | int | float | list | tuple | dict | None
        arguments = {key: each for key, each in self.arguments.items() if isinstance(each, plain)}
        return {"name": self.name, "problem": arguments}


def _read(path: Path) -> dict[str, dict[str, Any]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is past the limit of 1 MiB. Keep data in files of their own.")
    try:
        document = _parse(path.read_text("utf-8-sig"))
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}.") from None
    document.pop("description", None)
    for name, table in document.items():
        if name not in TABLES:
            raise InputError(unknown_name(f"table in {path.name}:", name, (*TABLES, "description")))
        if not isinstance(table, dict):
            raise InputError(f"In {path.name}, `{name}` must be a table, headed [{name}].")
    return {name: document.get(name, {}) for name in TABLES}


def _parse(text: str) -> dict[str, Any]:
    too_deep = InputError(f"values are nested more than {MAX_NESTING} deep")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [document]
    for _ in range(MAX_NESTING + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
    if level:
        raise too_deep
    return document


def _override(tables: dict[str, dict[str, Any]], override: str) -> None:
    target, equals, text = (part.strip() for part in override.partition("="))
    table, _, key = target.partition(".")
    if not equals or not key:
        raise InputError(f"--set takes TABLE.KEY=VALUE, as in method.draws=5000, not {override!r}.")
    if table not in tables:
        raise InputError(unknown_name("table in --set:", table, tables))
    try:
        tables[table][key] = _parse(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        tables[table][key] = text  # a word needs no quotes


def _required(table: dict[str, Any], name: str, key: str) -> Any:
    if key not in table:
        found = f" It has {', '.join(table)}." if table else ""
        raise InputError(f"The pipeline's [{name}] needs `{key}`.{found}")
    return table.pop(key)


def _method(fields: dict[str, Any], written: dict[str, Any], folder: Path) -> Any:
    name = _required(fields, "method", "name")
    built_in = {each.lower(): each for each in METHODS}
    if user_code.names_code(name):
        method = user_code.load(name, folder)
    elif str(name).lower() in built_in:
        method = getattr(dawf, built_in[name.lower()])
    else:
        raise InputError(unknown_name("method", str(name), METHODS))
    if name != written.get("name"):  # the file's settings for its own method may not suit this one
        foreign = written.keys() - {field.name for field in dataclasses.fields(method)}
        fields = {key: value for key, value in fields.items() if key not in foreign}
    code = {key: value for key, value in fields.items() if user_code.names_code(value)}
    return method(**fields | {key: user_code.load(value, folder) for key, value in code.items()})


def _arguments(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """The function's keywords with its defaults, checked against its annotations."""
    check_keywords(function, given, "[problem]")
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    defaults = {
        key: each.default for key, each in parameters.items() if each.default is not each.empty
    }
    return defaults | {
        key: validated(value, hints.get(key, Any), f"problem.{key}") for key, value in given.items()
    }
