"""How measurements see a state when no `observe` is given: by name, and by position."""

import itertools
from typing import Any

import numpy as np
import scipy  # its parts load on first use
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.variables import Layout
from dawf.problem.data import names

ADVICE = "Give `observe`, to say how the data depend on the state."
RENAME = "Give the data and the state the same names, or relate them with `observe`."
ON_A_POINT = 1e-6  # of the extent of the state


def sampling_matrix(layout: Layout, seen: xr.DataArray, variables: list[str]) -> Any:
    """For one time's data `seen`. None if their labels say nothing, so the whole state is seen."""
    labels = {str(n): each.broadcast_like(seen).values.ravel() for n, each in seen.coords.items()}
    own = {names.key(name): name for name in layout.variables}
    placed = labels.keys() & set(names.POSITIONS)
    if len(own) == 1 and not placed and seen.size == layout.size:
        return None
    owners = labels.get("variable", np.full(seen.size, variables[0]))
    cell_numbers, entries = layout.dataset(np.arange(layout.size)), []
    for variable in variables:
        name = next(iter(own.values())) if len(own) == len(variables) == 1 else None
        name = variable if variable in layout.variables else own.get(names.key(variable), name)
        if name is None:
            raise InputError(f"The state {list(own.values())} has no {variable!r}. {RENAME}")
        rows = np.flatnonzero(owners == variable)
        places = {axis: labels[axis][rows] for axis in sorted(placed)}
        entries += [
            np.broadcast_arrays(rows, *each) for each in _stencil(cell_numbers[name], places)
        ]
    rows, cells, weights = map(np.concatenate, zip(*entries, strict=True))
    matrix = scipy.sparse.csr_array((weights, (rows, cells)), (seen.size, layout.size))
    matrix.eliminate_zeros()
    return matrix


def _stencil(field: xr.DataArray, places: dict[str, Array]) -> list[tuple[Array, Array]]:
    """`field` holds the numbers of its cells. Each pair is a cell and a weight for each place."""
    if field.size == 1:
        return [(field.values.ravel(), np.ones(1))]
    places = {axis: each for axis, each in places.items() if axis in field.coords}
    if set(field.dims) == places.keys():
        ends = [_ends(field[axis].values, places[str(axis)], str(axis)) for axis in field.dims]
        corners = (zip(*corner, strict=True) for corner in itertools.product(*ends))
        return [(field.values[index], np.prod(weights, axis=0)) for index, weights in corners]
    if not places or {dim for axis in places for dim in field[axis].dims} != set(field.dims):
        raise InputError(f"The data do not say where in {field.name!r} they lie. {ADVICE}")
    nodes = np.column_stack([field[axis].broadcast_like(field).values.ravel() for axis in places])
    wanted = np.column_stack(list(places.values()))
    distances, nearest = scipy.spatial.KDTree(nodes).query(wanted, k=2)
    close = distances <= ON_A_POINT * np.ptp(nodes, axis=0).max()
    for place in wanted[close.sum(axis=1) != 1][:1]:
        raise InputError(f"{field.name!r} has no single point at {place.tolist()}. {ADVICE}")
    return [(field.values.ravel()[nearest[:, 0]], np.ones(1))]


def _ends(ticks: Array, wanted: Array, axis: str) -> list[tuple[Array, Array]]:
    """The ticks on either side of each position, and their weights."""
    order, margin = np.argsort(ticks), ON_A_POINT * np.ptp(ticks)
    for place in wanted[(wanted < ticks.min() - margin) | (wanted > ticks.max() + margin)][:1]:
        raise InputError(f"The data have {axis} = {place:g}, which is outside the state. {ADVICE}")
    share, below = np.modf(np.interp(wanted, ticks[order], np.arange(len(ticks))))
    lower = below.astype(int)
    return [(order[lower], 1 - share), (order[lower + (share > 0)], share)]
