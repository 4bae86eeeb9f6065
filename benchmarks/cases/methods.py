"""Methods, with a store, on a plain function that takes 1 ms."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import Case, Timing, command, seconds

import dawf
from dawf.app.pipeline import Pipeline

PROBLEMS = Path(__file__).with_name("problems.py")
Settings = Callable[[int], dict]


def write(name: str, settings: dict) -> str:
    lines = []
    for key, value in settings.items():
        code = key in ("problem.function", "sweep.measure")
        lines.append(f"{key} = {json.dumps(f'{PROBLEMS}:{value}' if code else value)}")
    Path(name).write_text("\n".join(lines))
    return name


def through_python(file: str, store: str) -> tuple[float, float]:
    """The seconds of the whole run, and those inside the model."""
    pipeline = Pipeline.load(file)
    problem, spent = pipeline.problem(), sys.modules[pipeline.first.function.__module__].SPENT
    before = spent[0]
    whole = seconds(lambda: dawf.run(problem, pipeline.method, store=store, quiet=True))
    return whole, spent[0] - before


def both_ways(settings: Settings, size: int) -> Timing:
    through_python(write("first.toml", settings(100) | {"problem.seconds": 0}), "first.zarr")
    whole, bare = through_python(write("case.toml", settings(size)), "python.zarr")
    return Timing(whole, bare, *command("run", "case.toml", "--out=a.zarr", "--backend=serial"))


def inverse(name: str, problem: dict | None = None, **fields) -> dict:
    given = {f"problem.{key}": each for key, each in (problem or {}).items()}
    method = {f"method.{key}": each for key, each in {"name": name, **fields}.items()}
    return {"problem.function": "inverse"} | given | method


def filtering(name: str, problem: dict, **fields) -> dict:
    return inverse(name, problem, **fields) | {"problem.function": "filtering"}


def sweep(points: int) -> dict:
    return {
        "problem.function": "point",
        "method.name": "PCN",
        "sweep.problem.number": list(range(10)),
        "sweep.replicates": points // 10,
        "sweep.measure": "measure",
    }


def distance_or_forecast(verb: str, draws: int) -> Timing:
    file = write(
        "case.toml", inverse("PCN", draws=draws // 4, thin=1, warmup=500, reference="prior")
    )
    for name, seed in (("a.zarr", 1), ("b.zarr", 2)):
        quick = Pipeline.load(file, ["problem.seconds=0"])
        dawf.run(quick.problem(), quick.method, seed=seed, store=name, quiet=True)
    problem = Pipeline.load(file).problem()
    spent = sys.modules[quick.first.function.__module__].SPENT
    calls = {
        "distance": partial(dawf.distance, problem, "a.zarr", problem, "b.zarr", draws=draws // 2),
        "forecast": partial(dawf.forecast, problem, "a.zarr"),
    }
    calls[verb](draws=40, quiet=True)
    before, whole = spent[0], seconds(partial(calls[verb], store="python.zarr", quiet=True))
    stores = ["a.zarr", "b.zarr", f"--draws={draws // 2}"] if verb == "distance" else ["a.zarr"]
    options = "--pipeline=case.toml", "--out=c.zarr", "--backend=serial"
    return Timing(whole, spent[0] - before, *command(verb, *stores, *options))


SLOPED = {"size": 301, "derivatives": True}
SETTINGS: dict[str, Settings] = {
    "PCN, 7 unknowns": lambda n: inverse("PCN", draws=n // 40, warmup=n // 8, thin=5),
    "PCN, tempered": lambda n: inverse(
        "PCN", chains=1, temperatures=5, draws=n // 10, warmup=n // 10, thin=1
    ),
    "MALA, 301 unknowns": lambda n: inverse(
        "MALA", SLOPED, chains=1, draws=n // 2, thin=1, warmup=20
    ),
    "SMC": lambda n: inverse("SMC", chains=1, particles=max(16, n // 40)),
    "MAP": lambda n: inverse("MAP", SLOPED, starts=max(1, n // 60)),
    "ESMDA, 301 unknowns": lambda n: inverse("ESMDA", {"size": 301}, members=n // 5),
    "EnKF, dense, 100 members": lambda n: filtering("EnKF", {"cycles": n // 100}, members=100),
    "ETKF, dense, 20 members": lambda n: filtering("ETKF", {"cycles": n // 20}, members=20),
    "LETKF, sparse, 20 members": lambda n: filtering(
        "ETKF", {"cycles": n // 20, "size": 203, "spacing": 7}, members=20, localization=6
    ),
    "sweep": sweep,
}
FUNCTIONS = {name: partial(both_ways, each) for name, each in SETTINGS.items()}
FUNCTIONS |= {verb: partial(distance_or_forecast, verb) for verb in ("distance", "forecast")}
CASES = [
    Case(name, function, (400, 3000, 30_000), "solves or so", "the bare solves")
    for name, function in FUNCTIONS.items()
]
