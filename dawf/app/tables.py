"""Reading a pipeline file's tables, and changing them from the command line."""

import tomllib
from pathlib import Path
from typing import Any

from dawf.core.errors import InputError, unknown_name
from dawf.core.variables import dotted

DECLARING = ("prior", "initial", "model", "observe", "noise", "model_noise")
"""The tables that give a problem in place of a function."""
CASE = ("problem", "method", "data", *DECLARING)
TABLES = (*CASE, "run", "sweep", "figures")
MAX_FILE_BYTES = 2**20
MAX_NESTING = 20

Tables = dict[str, dict[str, Any]]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("it is past the limit of 1 MiB")
        return _parse(path.read_text("utf-8-sig"))
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}.") from None


def read_tables(path: Path) -> Tables:
    document = read_toml(path)
    document.pop("description", None)
    for name, table in document.items():
        if name not in TABLES:
            raise InputError(unknown_name(f"table in {path.name}:", name, (*TABLES, "description")))
        if not isinstance(table, dict):
            raise InputError(f"In {path.name}, `{name}` must be a table, headed [{name}].")
    tables = {name: document.get(name, {}) for name in TABLES}
    tables["sweep"] = dotted(tables["sweep"])
    return tables


def parse_override(override: str) -> tuple[str, Any]:
    """From "method.draws=5000" to its key and value."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or "." not in key:
        raise InputError(f"--set takes TABLE.KEY=VALUE, as in method.draws=5000, not {override!r}.")
    try:
        return key, _parse(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text  # a word needs no quotes


def assign(tables: Tables, key: str, value: Any) -> None:
    """Set a dotted key. In [sweep], what follows the table's name is one key."""
    name, *path = key.split(".", 1 if key.startswith("sweep.") else MAX_NESTING)
    if name not in tables or not path:
        raise InputError(unknown_name("table", name, tables))
    table = tables[name]
    for inner in path[:-1]:
        if not isinstance(table := table.setdefault(inner, {}), dict):
            raise InputError(f"Cannot set {key}, because `{inner}` is not a table.")
    table[path[-1]] = value


def required(table: dict[str, Any], name: str, key: str) -> Any:
    if key not in table:
        found = f" It has {', '.join(table)}." if table else ""
        raise InputError(f"The pipeline's [{name}] needs `{key}`.{found}")
    return table[key]


def only(table: dict[str, Any], name: str, known: list[str]) -> None:
    for key in table.keys() - known:
        raise InputError(unknown_name(f"[{name}] key", key, known))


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
