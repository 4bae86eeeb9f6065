"""A problem that a pipeline file gives in tables, with no Python."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

import dawf
from dawf.app import user_code
from dawf.app.places import Places
from dawf.app.tables import Tables, only, required
from dawf.core.arrays import finite_array, positive_number
from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import Positive, validated

KINDS = ("function", "command", "url")


@dataclass(frozen=True)
class DeclaredProblem:
    """Called, it reads the files and builds the problem."""

    tables: Tables
    places: Places
    functions: dict[str, Callable[..., Any]]
    """Loaded beforehand, so that they reach workers by value."""

    @classmethod
    def resolve(cls, tables: Tables, places: Places) -> "DeclaredProblem":
        if bool(tables["prior"]) == bool(tables["initial"]):
            raise InputError(
                "A pipeline needs one of these: a `function` in [problem], a [prior] for an "
                "inverse problem, or an [initial] for a filter."
            )
        for name in ("observe", "model_noise") if tables["prior"] else ():
            if tables[name]:
                raise InputError(f"[{name}] is for a filter, which has [initial] for [prior].")
        required(tables["data"], "data", "file")
        only(tables["noise"], "noise", ["sd", "cov", "mean", *["log"] * bool(tables["prior"])])
        only(tables["model_noise"], "model_noise", ["sd", "per"])
        for name in ("model", "observe"):
            needed = tables[name] or (name == "model" and tables["prior"])
            if needed and len(tables[name].keys() & KINDS) != 1:
                raise InputError(f"[{name}] needs one of `function`, `command` and `url`.")
        functions = {
            name: user_code.load(tables[name]["function"], places.folder)
            for name in ("model", "observe")
            if "function" in tables[name]
        }
        return cls(tables, places, functions)

    def __call__(self) -> Any:
        from dawf.app.declared_priors import declared_prior

        tables, name = self.tables, "prior" if self.tables["prior"] else "initial"
        prior, labels = declared_prior(tables[name], name, self.places)
        data, model = declared_data(tables["data"], self.places), self._model("model")
        fields = {key: each for key, each in tables["noise"].items() if key != "log"}
        if isinstance(fields.get("sd"), Mapping):
            data = data.with_errors(validated(fields["sd"], dict[str, Positive], "noise.sd"))
            fields["sd"] = "error"
        with suppress(KeyError, TypeError, ValueError):  # a number in quotes is no name
            fields["sd"] = float(fields["sd"])
        parts = {"noise": dawf.Gaussian(**fields) if fields else None, **labels}
        if name == "initial":
            unchanged = scipy.sparse.eye_array(prior.layout.size, format="csr")
            return dawf.FilteringProblem(
                initial=prior,
                advance=model or unchanged,
                observe=self._model("observe"),
                model_noise=_model_noise(tables["model_noise"], list(prior.layout.variables)),
                data=data,
                **parts,
            )
        if validated(tables["noise"].get("log", False), bool, "noise.log"):
            data = data.logarithm()
        return dawf.InverseProblem(prior=prior, forward=model, data=data, **parts)

    def _model(self, name: str) -> Any:
        fields = dict(self.tables[name])
        if "command" in fields:
            places: dict[str, Any] = {
                "folder": self.places.folder,
                "failed": self.places.failed_solves,
            }
            return dawf.Executable(**places | fields)
        if "url" in fields:
            return dawf.UMBridge(**fields)
        if not fields.pop("function", None):
            return None
        function = self.functions[name]
        if not fields:
            return function
        passed = list(inspect.signature(function).parameters)
        for key in fields.keys() - set(passed[1:]):
            raise InputError(unknown_name(f"[{name}] setting", key, passed[1:]))
        if hasattr(function, "linearize"):
            raise InputError(f"A function with derivatives cannot take settings from [{name}].")
        bound = functools.partial(function, **fields)
        vars(bound)["batch_size"] = getattr(function, "batch_size", None)
        return bound


def declared_data(table: dict[str, Any], places: Places) -> "dawf.Measurements":
    settings = {key: each for key, each in table.items() if key != "file"}
    return dawf.read_data(places.locate("data.file", required(table, "data", "file")), **settings)


def _model_noise(table: dict[str, Any], variables: list[str]) -> Any:
    """With `per`, its variance grows with the length of the interval."""
    if not table:
        return None
    given = required(table, "model_noise", "sd")
    levels = given if isinstance(given, Mapping) else dict.fromkeys(variables, given)
    for name in levels.keys() - set(variables):
        raise InputError(unknown_name("variable in [model_noise]:", name, variables))
    sds = {name: finite_array(each, "model_noise.sd") for name, each in levels.items()}
    if "per" not in table:
        return _independent(sds, 1)
    return functools.partial(_diffusion, sds, positive_number(table["per"], "model_noise.per"))


def _diffusion(sds: dict[str, Any], per: float, t0: float, t1: float) -> Any:
    return _independent(sds, np.sqrt((t1 - t0) / per))


def _independent(sds: dict[str, Any], scale: float) -> Any:
    return dawf.Independent({name: dawf.Gaussian(sd=scale * sd) for name, sd in sds.items()})
