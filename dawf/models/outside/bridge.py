"""What the bridges share: a problem tells them what their result must be."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, SolveFailed, unknown_name
from dawf.core.variables import dotted, laid_out

OUTPUT = "The model's output"


class Bridge:
    finish: Callable[[Any], Array] | None = None
    rows: Mapping[str, Array] | None = None

    def finishing(self, finish: Callable[[Any], Array], rows: Mapping[str, Array] | None) -> Self:
        """A copy whose results go through `finish`, which lays them out or refuses them."""
        changed = copy.copy(self)
        changed.finish, changed.rows = finish, rows
        return changed

    def finished(self, result: Any, given: Any, more: tuple[Any, ...]) -> Any:
        """`more` followed the input: t0 and t1, one time's rows, or nothing."""
        if self.finish:
            return self.finish(result)
        if len(more) == 2:
            return _next_state(result, given)
        return laid_out(result, (len(more[0]),), OUTPUT) if more else result


def by_name(given: Any) -> dict[str, Array]:
    """A lone array is `u`. Nested parameters are "outer.inner"."""
    named = dotted(given if isinstance(given, Mapping) else {"u": given})
    return {name: np.asarray(each) for name, each in named.items()}


def split_like(flat: Any, parts: Mapping[str, Array]) -> dict[str, Array]:
    ends = np.cumsum([each.size for each in parts.values()])
    pieces = np.split(laid_out(flat, (int(ends[-1]),), OUTPUT), ends[:-1])
    return {n: piece.reshape(parts[n].shape) for n, piece in zip(parts, pieces, strict=True)}


def _next_state(result: Any, state: Any) -> Any:
    """Variables that the solver does not name stay as they are."""
    before = by_name(state)
    if isinstance(result, pd.DataFrame) and isinstance(state, Mapping):
        result = {name: result[name] for name in before if name in result} or dict(result.items())
    if not isinstance(result, Mapping):
        result = split_like(result, before) if len(before) > 1 else dict.fromkeys(before, result)
    after = {}
    for name, values in result.items():
        if name not in before:
            raise InputError(unknown_name("variable in the model's output:", name, before))
        if hasattr(values, "dims") and hasattr(like := _part(state, name), "dims"):
            values = values.transpose(..., *like.dims, missing_dims="ignore")
        after[name] = laid_out(real_array(values, OUTPUT), before[name].shape, OUTPUT)
        if (np.isfinite(before[name]) & ~np.isfinite(after[name])).any():
            raise SolveFailed(f"{OUTPUT} has NaN or infinity.")
    return after if isinstance(state, Mapping) else after["u"]


def _part(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else state
