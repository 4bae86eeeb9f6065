"""Priors from a pipeline file's [prior] or [initial]."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
from scipy import stats

from dawf.app.places import Places
from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import Count, check_keywords, validated
from dawf.problem.data.points import read_points
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.priors.independent import Independent
from dawf.problem.priors.marginal import as_prior
from dawf.problem.priors.matern import Matern
from dawf.problem.priors.transformed import Positive

MAX_VALUES = 10**8
Size = Annotated[Count, pydantic.Field(le=MAX_VALUES)]
FIELDS = ("matern", "log-matern")


def normal(*, mean: Array, sd: Array, lower: Any = None, upper: Any = None) -> Any:
    if lower is None and upper is None:
        return Gaussian(mean=mean, sd=sd)
    lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return stats.truncnorm((lower - mean) / sd, (upper - mean) / sd, mean, sd)


def lognormal(*, median: Array, log_sd: Array) -> Any:
    return stats.lognorm(log_sd, scale=median)


def uniform(*, lower: Array, upper: Array) -> Any:
    return stats.uniform(lower, upper - lower)


def loguniform(*, lower: Array, upper: Array) -> Any:
    return stats.loguniform(lower, upper)


FAMILIES: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (normal, lognormal, uniform, loguniform)
}


class Declared(NamedTuple):
    prior: Independent
    labels: dict[str, Any]
    """The problem's `dims`, `coords` and `units`."""


def declared_prior(table: dict[str, Any], name: str, places: Places) -> Declared:
    parts: dict[str, Any] = {}
    labels: dict[str, Any] = {"dims": {}, "coords": {}, "units": {}}
    for parameter, entry in table.items():
        key = f"{name}.{parameter}"
        if not isinstance(entry, dict) or "distribution" not in entry:
            raise InputError(f'{key} must be like {{ distribution = "normal", mean = 0, sd = 1 }}.')
        fields = dict(entry)
        family = str(fields.pop("distribution")).lower().replace("é", "e")
        if "units" in fields:
            labels["units"][parameter] = fields.pop("units")
        try:
            if family not in FIELDS:
                parts[parameter] = as_prior(_marginal(family, fields), parameter)
                continue
            if isinstance(fields.get("points"), str):
                points = read_points(places.locate(f"{key}.points", fields["points"]))
                fields["points"] = np.column_stack(list(points.values()))
                _label_points(labels, parameter, points, _has_grid(table))
            parts[parameter] = _field(family, fields)
        except InputError as error:
            raise InputError(f"In {key}: {error}") from None
    return Declared(Independent(parts), labels)


@np.errstate(all="ignore")
def _marginal(family: str, fields: dict[str, Any]) -> Any:
    size = validated(fields.pop("size", None), Size | None, "size")
    numbers = {key: finite_array(each, f"`{key}`") for key, each in fields.items()}
    try:
        shape = np.broadcast_shapes(*(each.shape for each in numbers.values()), size or ())
    except ValueError:
        raise InputError("Its lists must have one length, which is `size`.") from None
    numbers = {key: np.broadcast_to(each, shape) for key, each in numbers.items()}
    if family in FAMILIES:
        check_keywords(FAMILIES[family], numbers, family)
        return FAMILIES[family](**numbers)
    law = vars(stats).get(family)
    if not isinstance(law, stats.rv_continuous):
        refusal = unknown_name("distribution", family, [*FAMILIES, *FIELDS])
        raise InputError(f"{refusal} Any continuous one in scipy.stats will do too.")
    shapes = law.shapes.split(", ") if law.shapes else []
    if not set(shapes) <= numbers.keys() <= {*shapes, "loc", "scale"}:
        raise InputError(f"SciPy's {family} takes {', '.join([*shapes, 'loc', 'scale'])}.")
    return law(**numbers)


def _field(family: str, fields: dict[str, Any]) -> Any:
    if "grid" in fields:
        if "points" in fields:
            raise InputError("Give `points` or `grid`, and not both.")
        axes = validated(fields.pop("grid"), dict[str, tuple[float, float, Size]], "grid")
        if math.prod(count for *_, count in axes.values()) > MAX_VALUES:
            raise InputError(f"A grid can have at most {MAX_VALUES:,} points.")
        fields["points"] = {axis: np.linspace(*each) for axis, each in axes.items()}
    return Matern(**fields) if family == "matern" else Positive(log=Matern(**fields))


def _has_grid(table: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "grid" in entry for entry in table.values())


def _label_points(
    labels: dict[str, Any], parameter: str, points: dict[str, Array], beside_grid: bool
) -> None:
    """Fields on one mesh share its names. Beside another mesh or a grid, one gets its own."""
    coords = labels["coords"]
    shared = not coords or all(
        axis in coords and np.array_equal(coords[axis][1], each) for axis, each in points.items()
    )
    prefix = "" if shared and not beside_grid else f"{parameter}_"
    labels["dims"][parameter] = [dim := f"{prefix}point"]
    coords |= {prefix + axis: (dim, each) for axis, each in points.items()}
