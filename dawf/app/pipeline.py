"""Pipelines: a problem, a method and a seed from a TOML file, perhaps with a sweep over them."""

import copy
import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import dawf
from dawf.app import shipped, user_code
from dawf.app.measure import summarise
from dawf.app.tables import Tables, assign, only, parse_override, read_tables, required
from dawf.core.errors import InputError, unknown_name
from dawf.core.model import declares
from dawf.core.settings import Natural, check_keywords, describe, validated
from dawf.core.threads import one_thread
from dawf.studies.points import Points, checked_values
from dawf.studies.sweep import Sweep

METHODS = ("PCN", "MALA", "MCMC", "SMC", "MAP", "Kalman", "EnKF", "ETKF", "ESMDA")
MAX_CASES = 100_000


@dataclass(frozen=True)
class Case:
    """One problem and one method, with every name resolved and every setting checked."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    method: Any

    @classmethod
    def resolve(cls, tables: Tables, written: dict[str, Any], folder: Path) -> "Case":
        """`written` is the [method] table as it stands in the file."""
        method = _method(tables["method"], written, folder)
        function = user_code.load(required(tables["problem"], "problem", "function"), folder)
        given = {key: value for key, value in tables["problem"].items() if key != "function"}
        return cls(function, _arguments(function, given), method)

    def problem(self, seed: int) -> Any:
        """A function that takes a `seed`, and is given none, gets the run's or the replicate's."""
        seeded = {"seed": seed} if declares(self.function, "seed") else {}
        with one_thread():
            return self.function(**seeded | self.arguments)


@dataclass(frozen=True)
class SweptCases:
    """The function that a [sweep] maps."""

    cases: dict[str, Case]
    measure: Callable[..., Any]

    def __call__(self, seed: int, **settings: Any) -> Any:
        case = self.cases[repr(tuple(settings.values()))]
        return self.measure(case.problem(seed), case.method, seed)


@dataclass(frozen=True)
class Pipeline:
    problem: Callable[[], Any]
    method: Any
    seed: int
    figures: Callable[..., Any] | None
    record: dict[str, Any]
    """What a store keeps of it: names and plain values, never code to run."""

    @classmethod
    def load(cls, pipeline: str, overrides: Sequence[str] = ()) -> "Pipeline":
        """`overrides` are texts such as "method.draws=5000"."""
        path, changes = shipped.find(pipeline), dict(map(parse_override, overrides))
        loaded = cls._build(path, read_tables(path), changes)
        if path == shipped.named(pipeline) and not any(map(_chooses_code, changes)):
            loaded.record["shipped"] = pipeline
        return loaded

    @classmethod
    def of_record(cls, record: dict[str, Any], seed: int) -> "Pipeline":
        """The shipped pipeline that made a store, with the same problem and the file's own method.

        The record gives only values, so a store cannot choose code to run.
        """
        name = record.get("shipped")
        path = shipped.named(name) if isinstance(name, str) else None
        changes = {f"problem.{key}": each for key, each in record.get("problem", {}).items()}
        if not path or any(map(_chooses_code, changes)):
            raise InputError("This store was not made by a shipped pipeline. Name its pipeline.")
        tables = read_tables(path)
        changes = {key: each for key, each in changes.items() if key not in tables["sweep"]}
        loaded = cls._build(path, tables, changes | {"run.seed": seed})
        loaded.record["shipped"] = name
        return loaded

    @classmethod
    def _build(cls, path: Path, tables: Tables, changes: dict[str, Any]) -> "Pipeline":
        folder, written = path.parent, dict(tables["method"])
        for key, value in changes.items():
            if key in tables["sweep"]:
                raise InputError(f"The sweep varies {key}. Use --set 'sweep.{key}=[...]'.")
            assign(tables, key, value)
        only(tables["run"], "run", ["seed"])
        only(tables["figures"], "figures", ["function"])
        seed = validated(tables["run"].get("seed", 0), Natural, "run.seed")
        figures = tables["figures"].get("function")
        figures = user_code.load(figures, folder) if figures else None
        name = folder.name if path.name == shipped.FILE_NAME else path.stem

        if not tables["sweep"]:
            case = Case.resolve(tables, written, folder)
            record = {"name": name, "problem": _plain(case.arguments)}
            return cls(lambda: case.problem(seed), case.method, seed, figures, record)
        points, method, first = _sweep(tables, written, folder)
        record = {
            "name": name,
            "problem": _plain(first.arguments),
            "method": describe(first.method),
        }
        return cls(lambda: points, method, seed, figures, record)


def _chooses_code(key: str) -> bool:
    return key.removeprefix("sweep.") in ("problem.function", "figures.function")


def _sweep(tables: Tables, written: dict[str, Any], folder: Path) -> tuple[Points, Sweep, Case]:
    varied = {key: each for key, each in tables["sweep"].items() if "." in key}
    own = {key: each for key, each in tables["sweep"].items() if key not in varied}
    only(own, "sweep", ["replicates", "rates", "measure", "problem.KEY", "method.KEY"])
    for key in varied:
        if key.partition(".")[0] not in ("problem", "method"):
            raise InputError(f"A sweep varies the keys of [problem] and [method], not {key!r}.")
        checked_values(key, varied[key])
    if math.prod(map(len, varied.values())) > MAX_CASES:
        raise InputError(f"A pipeline can sweep over at most {MAX_CASES:,} combinations.")
    cases = {}
    for values in itertools.product(*varied.values()):
        changed = copy.deepcopy({name: tables[name] for name in ("problem", "method")})
        for key, value in zip(varied, values, strict=True):
            assign(changed, key, value)
        cases[repr(values)] = Case.resolve(changed, written, folder)

    short = ["method" if key == "method.name" else key.rpartition(".")[2] for key in varied]
    names = short if len(set(short)) == len(short) else list(varied)
    measure = user_code.load(own.pop("measure"), folder) if "measure" in own else summarise
    points = Points(SweptCases(cases, measure), dict(zip(names, varied.values(), strict=True)))
    return points, Sweep(**own), next(iter(cases.values()))


def _method(table: dict[str, Any], written: dict[str, Any], folder: Path) -> Any:
    name = required(table, "method", "name")
    built_in = {each.lower(): each for each in METHODS}
    if user_code.names_code(name):
        method = user_code.load(name, folder)
    elif str(name).lower() in built_in:
        method = getattr(dawf, built_in[name.lower()])
    else:
        raise InputError(unknown_name("method", str(name), METHODS))
    left_out = {"name"}
    if name != written.get("name", name):  # the file's settings for its own method may not suit
        left_out |= written.keys() - {field.name for field in dataclasses.fields(method)}
    fields = {key: value for key, value in table.items() if key not in left_out}
    code = {key: value for key, value in fields.items() if user_code.names_code(value)}
    return method(**fields | {key: user_code.load(value, folder) for key, value in code.items()})


def _arguments(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """The function's keywords with its defaults, checked against its annotations."""
    check_keywords(function, [*given, *["seed"] * declares(function, "seed")], "[problem]")
    hints = get_type_hints(function, include_extras=True)
    defaults = {
        key: each.default
        for key, each in inspect.signature(function).parameters.items()
        if each.default is not each.empty and key != "seed"
    }
    return defaults | {
        key: validated(value, hints.get(key, Any), f"problem.{key}") for key, value in given.items()
    }


def _plain(arguments: dict[str, Any]) -> dict[str, Any]:
    plain = str | int | float | list | tuple | dict | None
    return {key: each for key, each in arguments.items() if isinstance(each, plain)}
