"""A filter's state: the user's structure, and the analysis's flat vector."""

import difflib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, unknown_name
from dawf.core.variables import Layout, Variable
from dawf.problem.data.clock import Clock
from dawf.problem.priors.base import ArrayPrior, Prior, unbounded

MEMBER = "member"
READ_VALUES = 2**21
RETREAT = 0.01  # how much of its distance from a bound a member keeps, if it would cross it


class GivenEnsemble:
    """Members that the user brings: an array, a Dataset, or a store. Large ones stay lazy."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, xr.DataTree):
            if MEMBER not in given.dims and "ensemble" not in given.children:
                raise InputError("That run kept no ensemble. Run it with keep=['ensemble'].")
            given = (given if MEMBER in given.dims else given["ensemble"]).to_dataset()
        elif isinstance(given, str | os.PathLike):
            raise InputError("To start from a store, give `initial=dawf.open(path)`.")
        elif isinstance(given, Mapping) and not isinstance(given, xr.Dataset):
            given = xr.Dataset({name: _as_members(each, name) for name, each in given.items()})
            given.attrs["structure"] = "mapping"
        if not isinstance(given, xr.Dataset):
            array = _as_members(given, "u")
            given = xr.Dataset({array.name or "u": array}, attrs={"structure": "array"})
        if MEMBER not in given.dims:
            raise InputError(f"The initial ensemble needs a dimension {MEMBER!r}.")
        if not given.sizes[MEMBER]:
            raise InputError("The initial ensemble has no members. Has its run finished?")
        self.structure = given.attrs.get("structure", "dataset")
        self.time = given.attrs.get("ensemble_time", 0.0)
        self.clock = Clock.parse(given.attrs.get("ensemble_clock", ""))
        self.dataset = given.drop_vars([n for n, c in given.coords.items() if MEMBER in c.dims])
        self.count = given.sizes[MEMBER]
        self.arrays = {
            str(name): each.transpose(MEMBER, ...)
            for name, each in self.dataset.data_vars.items()
            if MEMBER in each.dims
        }
        self.variables = {
            name: Variable.like(each[0], each.shape[1:]) for name, each in self.arrays.items()
        }

    def read(self, start: int, stop: int) -> Array:
        """Those members, flat, with their masked cells."""
        parts = [each.variable[start:stop].values for each in self.arrays.values()]
        flat = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
        return flat if flat.dtype == float else real_array(flat, "The initial ensemble")

    def survey(self) -> tuple[Array, Array]:
        """The mask of cells that are NaN in every member, and a signature of each member."""
        masked = np.isnan(self.read(0, 1)[0])
        weights, signature = np.sin(np.arange(1, np.count_nonzero(~masked) + 1)), []
        step = max(1, READ_VALUES // max(1, masked.size))
        for start in range(0, self.count, step):
            members = self.read(start, start + step)
            if (wrong := (np.isnan(members) != masked) | np.isinf(members)).any():
                member, cell = np.argwhere(wrong)[0]
                raise InputError(
                    f"In the initial ensemble, flat cell {cell} of member {start + member} is "
                    f"{members[member, cell]}. A cell must be finite in all members, or NaN in all."
                )
            signature.append(members[:, ~masked] @ weights)
        if masked.all():
            raise InputError("The initial ensemble is empty, or NaN everywhere.")
        return masked, np.concatenate(signature)


def _as_members(given: Any, name: str) -> xr.DataArray:
    if isinstance(given, xr.DataArray):
        return given
    plain = type(given) is np.ndarray and given.dtype == float  # a large one is not copied
    array = given if plain else real_array(given, "`initial`, if it is no dawf prior,")
    if not array.ndim:
        raise InputError("`initial` must be a prior, or an ensemble with its members first.")
    return xr.DataArray(array, dims=(MEMBER, *Variable(array.shape[1:]).axes(name)))


class StateSpace:
    """The flat vector holds the variables side by side, without their masked cells."""

    def __init__(
        self,
        initial: Prior | GivenEnsemble,
        layout: Layout,
        masked: Array | None,
        bounds: Mapping[str, tuple[Any, Any]],
    ) -> None:
        self.layout = layout
        self.active = np.flatnonzero(~masked) if masked is not None and masked.any() else None
        self.size = layout.size if self.active is None else self.active.size
        starts = np.array([span.start for span in layout.spans.values()])
        self.starts = starts if self.active is None else np.searchsorted(self.active, starts)
        """Where each variable begins in the flat vector."""
        self._template, self._shape = None, next(iter(layout.variables.values())).shape
        if isinstance(initial, Prior):
            self.structure = "array" if isinstance(initial, ArrayPrior) else "mapping"
        else:
            self.structure = initial.structure
            self._template = initial.dataset.drop_vars(list(initial.arrays)).compute()
            self._attrs = {name: each.attrs for name, each in initial.arrays.items()}
        self.bounds = self._flat_bounds(initial, bounds)

    @property
    def static_fields(self) -> dict[str, xr.DataArray]:
        """The variables of the initial Dataset that have no members. The model gets them too."""
        return {} if self._template is None else {str(n): v for n, v in self._template.items()}

    def expand(self, flat: Array) -> Array:
        """With NaN in the masked cells."""
        if self.active is None:
            return flat
        full = np.full((*flat.shape[:-1], self.layout.size), np.nan)
        full[..., self.active] = flat
        return full

    def compress(self, full: Array) -> Array:
        return full if self.active is None else full.take(self.active, axis=-1)

    def unpack(self, flat: Array) -> Any:
        """Flat states, with or without a member axis, in the form that a model gets."""
        if self.structure == "array":
            return self.expand(flat).reshape(flat.shape[:-1] + self._shape)[()]
        parts = self.layout.split(self.expand(flat))
        if self.structure == "mapping" or self._template is None:
            return {name: part[()] for name, part in parts.items()}
        leading = (MEMBER,) * (flat.ndim - 1)
        return self._template.assign(
            {
                name: (leading + self.layout.variables[name].axes(name), part, self._attrs[name])
                for name, part in parts.items()
            }
        )

    def pack(self, state: Any, before: Array, what: str) -> Array:
        """The reverse. Variables that `state` leaves out keep their values from `before`."""
        full = self.expand(before).copy()
        parts = self.layout.split(full)
        if self.structure == "array" and not isinstance(state, Mapping):
            state = dict.fromkeys(parts, state)
        if not isinstance(state, Mapping):
            raise InputError(f"{what} must hold the variables {list(parts)} by name.")
        for name, value in state.items():
            if name not in parts:
                misspelt = difflib.get_close_matches(
                    str(name).lower(), list(map(str.lower, parts)), cutoff=0.85
                )
                if isinstance(state, xr.Dataset) and (name in self.static_fields or not misspelt):
                    continue  # static fields and diagnostics may come along
                raise InputError(unknown_name(f"variable in {what.lower()}:", name, parts))
            value = self.layout.variables[name].arrange(value, what)
            if np.shape(value) != parts[name].shape:
                raise InputError(
                    f"{what} has shape {np.shape(value)} for {name!r}, but must have shape "
                    f"{parts[name].shape}."
                )
            parts[name][...] = real_array(value, what)
        if not parts.keys() & state.keys():
            raise InputError(f"{what} holds none of the variables {list(parts)}.")
        return self.compress(full)

    def dataset(self, flat: Array, leading: tuple[str, ...]) -> xr.Dataset:
        return self.layout.dataset(self.expand(flat), leading)

    def _flat_bounds(
        self, initial: Prior | GivenEnsemble, given: Mapping[str, tuple[Any, Any]]
    ) -> Array | None:
        if not given and not isinstance(initial, Prior):
            return None
        bounds = initial.support() if isinstance(initial, Prior) else unbounded(self.layout.size)
        for name, pair in given.items():
            if name not in self.layout.spans:
                raise InputError(unknown_name("variable in `bounds`:", name, self.layout.spans))
            try:
                for side, end, default in zip((0, 1), pair, (-np.inf, np.inf), strict=True):
                    self.layout.split(bounds[side])[name][...] = (
                        default
                        if end is None
                        else self.layout.variables[name].arrange(end, "A bound")
                    )
            except (TypeError, ValueError):
                raise InputError(
                    f"The `bounds` of {name!r} must be a pair (lower, upper)."
                ) from None
        bounds = self.compress(bounds)
        if not (bounds[0] < bounds[1]).all():
            raise InputError("In `bounds`, each lower bound must be below its upper bound.")
        return bounds if np.isfinite(bounds).any() else None


def keep_within(bounds: Array, values: Array, before: Array, strictly: bool = True) -> None:
    """Values that have crossed a bound come back to just inside it, and keep their order.

    Unless `strictly`, they may lie on it. What is not finite is left to be seen as a failure.
    """
    for bound, sign in zip(bounds, (1, -1), strict=True):
        room = sign * (values - bound)
        if (crossed := (room <= 0 if strictly else room < 0) & np.isfinite(room)).any():
            edge = np.broadcast_to(bound, values.shape)[crossed]
            values[crossed] = edge + RETREAT * (before.clip(*bounds)[crossed] - edge)
