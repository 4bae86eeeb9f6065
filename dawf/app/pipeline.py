"""Pipelines: a problem, a method and a seed from a TOML file, perhaps with a sweep over them."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dawf.app import shipped, user_code
from dawf.app.case import Case
from dawf.app.measure import summarise
from dawf.app.places import Places
from dawf.app.tables import (
    CASE,
    Tables,
    assign,
    only,
    parse_override,
    read_tables,
)
from dawf.core.errors import InputError
from dawf.core.settings import Natural, describe, validated
from dawf.studies.points import Points, checked_values
from dawf.studies.sweep import Sweep

MAX_CASES = 100_000
FAILED_SOLVES = Path("failed-solves")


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
    first: Case
    runs: int = 1
    """How many a sweep makes, of which `first` is one."""

    @classmethod
    def load(
        cls, pipeline: str, overrides: Sequence[str] = (), failed_solves: Path = FAILED_SOLVES
    ) -> "Pipeline":
        """`overrides` are texts such as "method.draws=5000"."""
        path, changes = shipped.find(pipeline), dict(map(parse_override, overrides))
        places = Places(path.parent, tuple(changes), failed_solves.absolute())
        loaded = cls._build(path, read_tables(path), changes, places)
        if path == shipped.named(pipeline) and not any(map(_chooses_code, changes)):
            loaded.record["shipped"] = pipeline
        if others := _other_changes(changes, loaded.first, places):
            loaded.record["changes"] = others
        return loaded

    @classmethod
    def of_record(
        cls,
        record: dict[str, Any],
        seed: int,
        name: str | None = None,
        overrides: Sequence[str] = (),
    ) -> "Pipeline":
        """The pipeline `name`, or else the shipped one that made a store, with the same problem.

        The record gives only values, so a store cannot choose code to run.
        """
        own = record.get("shipped")
        path = shipped.find(name) if name else shipped.named(own) if isinstance(own, str) else None
        changes = {f"problem.{key}": each for key, each in record.get("problem", {}).items()}
        changes |= record.get("changes", {})
        if not path or not all(map(_sets_a_value, changes)):
            raise InputError(
                "This store was not made by a shipped pipeline, and a store never chooses code to "
                "run. Name its pipeline with --pipeline."
            )
        tables, typed = read_tables(path), dict(map(parse_override, overrides))
        changes = {key: each for key, each in changes.items() if key not in tables["sweep"]}
        places = Places(path.parent, tuple(typed), FAILED_SOLVES.absolute())
        loaded = cls._build(path, tables, changes | {"run.seed": seed} | typed, places)
        loaded.record.update({key: record[key] for key in ("shipped", "changes") if key in record})
        return loaded

    @classmethod
    def _build(
        cls, path: Path, tables: Tables, changes: dict[str, Any], places: Places
    ) -> "Pipeline":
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
            case = Case.resolve(tables, written, places)
            record = {"name": name, "problem": _plain(case.arguments)}
            return cls(lambda: case.problem(seed), case.method, seed, figures, record, case)
        points, method, first = _sweep(tables, written, places)
        record = {
            "name": name,
            "problem": _plain(first.arguments),
            "method": describe(first.method),
        }
        runs = points.size * (method.replicates or 1)
        return cls(lambda: points, method, seed, figures, record, first, runs)


def _chooses_code(key: str) -> bool:
    key = key.removeprefix("sweep.")
    return key in ("problem.function", "figures.function") or key.startswith(("model.", "observe."))


def _sets_a_value(key: str) -> bool:
    """Whether it changes the problem, and not its code or the way that it is solved."""
    return key.partition(".")[0] in set(CASE) - {"method"} and not _chooses_code(key)


def _other_changes(changes: dict[str, Any], case: Case, places: Places) -> dict[str, Any]:
    """What rebuilding needs beside the plain arguments. A resumed run need not match it."""
    others = {}
    for key, value in changes.items():
        table, _, argument = key.partition(".")
        if table == "problem" and isinstance(path := case.arguments.get(argument), Path):
            others[key] = str(path)
        elif table != "problem" and _sets_a_value(key):
            is_file = key == "data.file" or (key.endswith(".points") and isinstance(value, str))
            others[key] = str(places.locate(key, value)) if is_file else value
    return others


def _sweep(tables: Tables, written: dict[str, Any], places: Places) -> tuple[Points, Sweep, Case]:
    varied = {key: each for key, each in tables["sweep"].items() if "." in key}
    own = {key: each for key, each in tables["sweep"].items() if key not in varied}
    only(own, "sweep", ["replicates", "rates", "measure", "problem.KEY", "method.KEY"])
    for key in varied:
        if key.partition(".")[0] not in CASE:
            raise InputError(f"A sweep varies the keys of the problem and the method, not {key!r}.")
        checked_values(key, varied[key])
    if math.prod(map(len, varied.values())) > MAX_CASES:
        raise InputError(f"A pipeline can sweep over at most {MAX_CASES:,} combinations.")
    cases = {}
    for values in itertools.product(*varied.values()):
        changed = copy.deepcopy({name: tables[name] for name in CASE})
        for key, value in zip(varied, values, strict=True):
            assign(changed, key, value)
        cases[repr(values)] = Case.resolve(changed, written, places)

    short = ["method" if key == "method.name" else key.rpartition(".")[2] for key in varied]
    names = short if len(set(short)) == len(short) else list(varied)
    measure = user_code.load(own.pop("measure"), places.folder) if "measure" in own else summarise
    points = Points(SweptCases(cases, measure), dict(zip(names, varied.values(), strict=True)))
    return points, Sweep(**own), next(iter(cases.values()))


def _plain(arguments: dict[str, Any]) -> dict[str, Any]:
    plain = str | int | float | list | tuple | dict | None
    return {key: each for key, each in arguments.items() if isinstance(each, plain)}
