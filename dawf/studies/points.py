"""The points of a sweep, and running one."""

import functools
import math
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from dawf.backends.serial import Serial
from dawf.core.arrays import Array
from dawf.core.errors import DawfError, DawfWarning, InputError, ModelError, Stopped
from dawf.core.model import declares, was_cut_short
from dawf.core.protocols import Backend
from dawf.core.randomness import Purpose, generator
from dawf.core.settings import check_keywords
from dawf.core.variables import check_name
from dawf.runner.run import ENCLOSING
from dawf.studies.point_results import flattened

MAX_POINTS = 10**7


class Outcome(NamedTuple):
    layout: str
    values: Array
    warnings: list[str]
    seconds: float


class Points:
    """Numbered replicate by replicate, so that more replicates only add to the end."""

    def __init__(self, function: Callable[..., Any], grid: Mapping[str, Sequence[Any]]) -> None:
        if not callable(function) or not isinstance(grid, Mapping):
            raise InputError("A sweep takes a function, and a mapping from its arguments to lists.")
        self.function = function
        self.grid = {
            check_name(name): checked_values(name, values) for name, values in grid.items()
        }
        if reserved := self.grid.keys() & {"seed", "replicate", "backend"}:
            raise InputError(
                f"A sweep cannot vary {reserved.pop()!r}. For seeds, use `replicates`."
            )
        self.extras = [name for name in ("seed", "backend") if declares(function, name)]
        check_keywords(function, [*self.grid, *self.extras], "The sweep's function")
        self.shape = tuple(map(len, self.grid.values()))
        self.size = math.prod(self.shape)

    @property
    def coords(self) -> dict[str, Array]:
        """Numbers stay numbers. Anything else is labelled by its text."""
        return {name: _labels(values) for name, values in self.grid.items()}

    def settings(self, index: int) -> dict[str, Any]:
        places = np.unravel_index(index % self.size, self.shape) if self.shape else ()
        return {name: each[i] for (name, each), i in zip(self.grid.items(), places, strict=True)}

    def name(self, index: int) -> str:
        settings = [f"{name}={_label(value)}" for name, value in self.settings(index).items()]
        return ", ".join([*settings, f"replicate {index // self.size}"])

    def evaluate(self, task: tuple[int, int], backend: Backend | None = None) -> Outcome:
        """`task` is the point's index and the sweep's seed."""
        index, sweep_seed = task
        seed = _replicate_seed(sweep_seed, index // self.size)
        offered = {"seed": seed, "backend": (backend := backend or Serial())}
        began, token = time.perf_counter(), ENCLOSING.set(backend)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", DawfWarning)
                result = self.function(
                    **self.settings(index), **{n: offered[n] for n in self.extras}
                )
        except Exception as error:
            if was_cut_short(error):
                raise Stopped(f"A point was cut short from outside: {error}") from None
            kind = InputError if isinstance(error, InputError) else ModelError
            cause = str(error) if isinstance(error, DawfError) else traceback.format_exc().rstrip()
            raise kind(f"The sweep failed at {self.name(index)}: {cause}") from None
        finally:
            ENCLOSING.reset(token)
        messages = [str(each.message) for each in caught if each.category is DawfWarning]
        return Outcome(*flattened(result), messages, time.perf_counter() - began)


@functools.lru_cache(maxsize=4)
def _replicate_seed(sweep_seed: int, replicate: int) -> int:
    return int(generator(sweep_seed, Purpose.REPLICATE, replicate).integers(2**32))


def checked_values(name: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"The sweep needs a list of values for {name!r}, not {given!r}.")
    if isinstance(given, Sized) and len(given) > MAX_POINTS:
        raise InputError(f"A sweep can have at most {MAX_POINTS:,} points.")
    values = given.tolist() if isinstance(given, np.ndarray) else list(given)
    if not values or len(set(map(repr, values))) < len(values):
        raise InputError(
            f"The values of {name!r} must be distinct, and there must be one at least."
        )
    return values


def _labels(values: list[Any]) -> Array:
    if all(map(_is_number, values)):
        return np.array(values)
    texts = [_label(each) for each in values]
    # An address would be another in the next process, and a name may be shared, as lambdas' is.
    unfit = len(set(texts)) < len(texts) or any(" at 0x" in text for text in texts)
    return np.array(
        [f"{type(each).__name__} {i}" for i, each in enumerate(values)] if unfit else texts
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _label(value: Any) -> str:
    return getattr(value, "__name__", None) or str(value)
