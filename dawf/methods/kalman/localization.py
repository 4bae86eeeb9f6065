"""Localisation: where states and observations are, and how much each observation counts."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
import scipy.sparse
import xarray as xr

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import Positive, settings
from dawf.core.variables import Layout
from dawf.methods.kalman.local import Domains
from dawf.problem.observations import Observations

EARTH_RADIUS = 6371.0  # km
MAX_PAIRS = 2**28  # of a domain and an observation, in one tile


@settings
class Localization:
    """Gaspari-Cohn localisation, which falls to zero at twice `half_width`.

    `half_width` may be a mapping by observation `type`. `coords` names one to three coordinates;
    by default they are the state's dimensions. `period` wraps them, all or by name. With `sphere`,
    they are longitude and latitude in degrees, and widths are kilometres on the Earth. `vertical`
    names a further coordinate, with its own width. With `patch`, cells within a box of that side
    share the weights of its centre, which is quicker on a fine grid.

    On a staggered grid, `aliases` says which of `coords` each other coordinate stands for. Scalars,
    and the variables named in `everywhere`, have no place, and see all the observations.
    """

    half_width: Positive | dict[str, Positive]
    coords: Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=3)] | None = None
    period: Positive | dict[str, Positive] | None = None
    sphere: bool = False
    vertical: str | None = None
    vertical_half_width: Positive | None = None
    patch: Positive | None = None
    aliases: dict[str, str] | None = None
    everywhere: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.vertical is None) != (self.vertical_half_width is None):
            raise InputError("Give a Localization both `vertical` and `vertical_half_width`.")
        widths = (
            self.half_width.values() if isinstance(self.half_width, dict) else [self.half_width]
        )
        if (self.patch or 0) > min(widths, default=0):
            raise InputError("A Localization's `patch` must be no wider than its `half_width`.")
        if self.sphere and (len(self.coords or ()) != 2 or self.period):
            raise InputError(
                "On a sphere, `coords` names longitude and latitude, with no `period`."
            )


def gaspari_cohn(distance: Array) -> Array:
    """Of the distance in half-widths."""
    r = distance.clip(max=2)
    inner = 1 + r**2 * (-5 / 3 + r * (5 / 8 + r * (1 / 2 - r / 4)))
    outer = (2 - r) ** 4 * (r**2 + 2 * r - 0.5) / (12 * r.clip(min=1))
    return np.where(r <= 1, inner, outer)


class Sensors(NamedTuple):
    positions: Array
    """(observation, coordinate), with the vertical last if there is one."""
    widths: Array


class Geometry:
    """A Localization applied to a state. It is small, so that it can go to every worker."""

    def __init__(self, localization: Localization, layout: Layout, active: Array | None) -> None:
        self.settings, self.active = localization, active
        self.layout, self.labels = layout, layout.empty(("member",))
        widest = max(self.labels.data_vars.values(), key=lambda each: each.ndim)
        aliases = localization.aliases or {}
        dims = [aliases.get(str(dim), str(dim)) for dim in widest.dims[1:]]
        dims = [dim for dim in dims if dim != localization.vertical]
        horizontal = list(localization.coords or dims)
        if not 1 <= len(horizontal) <= 3:
            raise InputError(f"Name one to three `coords` to localise by; the state has {dims}.")
        self.dimension = len(horizontal)
        self.names = horizontal + ([localization.vertical] if localization.vertical else [])
        known = [str(name) for name in {*self.labels.dims, *self.labels.coords} - {"member"}]
        periods = localization.period if isinstance(localization.period, dict) else {}
        for name in (*self.names, *periods, *aliases):
            if name not in known:
                raise InputError(unknown_name("coordinate to localise by:", name, known))
            if self.labels[name].dtype.kind not in "iuf":
                raise InputError(f"{name!r} is not numeric. Name the `coords` to localise by.")
        common = None if periods else localization.period
        self.periods = np.array([periods.get(name, common or 0) for name in horizontal], float)
        self.axes = {name: axis for axis, name in enumerate(self.names)}
        self.axes |= {
            other: self.axes[name] for other, name in aliases.items() if name in self.axes
        }
        for variable in self.labels.data_vars.values():
            own = {self.axes.get(str(label), -1) for label in (*variable.dims, *variable.coords)}
            placed = own >= set(range(self.dimension))
            if variable.ndim > 1 and not placed and variable.name not in localization.everywhere:
                raise InputError(
                    f"{variable.name!r} lacks some of the coordinates {horizontal}. Say what its "
                    "own stand for in `aliases`, or list it in `everywhere` if it has no place."
                )

    def positions(self, columns: Array) -> Array:
        """Of some columns of the flat state. NaN stands for a coordinate that a variable lacks."""
        cells = columns if self.active is None else self.active[columns]
        positions = np.full((len(cells), len(self.names)), np.nan)
        for name, span in self.layout.spans.items():
            own, variable = (span.start <= cells) & (cells < span.stop), self.labels[name]
            if variable.ndim > 1 and own.any() and name not in self.settings.everywhere:
                indices = np.unravel_index(cells[own] - span.start, variable.shape[1:])
                index = dict(zip(variable.dims[1:], indices, strict=True))
                for label, axis in self.axes.items():
                    if label in variable.coords or label in variable.dims:
                        coord: xr.DataArray = variable[label]
                        positions[own, axis] = coord.values[tuple(index[d] for d in coord.dims)]
        return positions

    def sensors(self, observations: Observations, matrix: Any) -> Sensors:
        """From named columns, or else from a matrix whose every row picks out one cell."""
        horizontal, columns = self.names[: self.dimension], observations.sensors
        unused = np.isnan(observations.values) if observations.table is not None else False
        if all(name in columns for name in horizontal):
            given = [
                finite_array(np.where(unused, 0, columns[name]), f"The sensors' {name!r}")
                for name in horizontal
            ]
            if vertical := self.settings.vertical:
                if vertical not in columns:
                    raise InputError(f"The sensors need a {vertical!r}. NaN stands for all levels.")
                given.append(np.asarray(columns[vertical], dtype=float))
            positions = np.stack(given, axis=1)
        else:
            picks = None if matrix is None else scipy.sparse.csr_array(matrix != 0)
            if picks is None or np.diff(picks.indptr).max() > 1:
                raise InputError(
                    f"Localisation needs the observations' {horizontal}. Give them in `sensors`, "
                    "as coordinates of the data, or as columns of the table."
                )
            positions = np.zeros((picks.shape[0], len(self.names)))
            positions[np.diff(picks.indptr) > 0] = self.positions(picks.indices)
        if self.settings.sphere and (np.abs(positions[:, 1]) > 90).any():
            raise InputError(f"{horizontal[1]!r} is past ±90. On a sphere, longitude comes first.")
        return Sensors(positions, self._widths(columns.get("type"), len(positions)))

    def domains(self, columns: Array, sensors: Sensors) -> Domains:
        """Columns at one place share a domain. What has no place is near everything."""
        positions = self.positions(columns)
        if patch := self.settings.patch:
            side = np.degrees(patch / EARTH_RADIUS) if self.settings.sphere else patch
            level = positions[:, : self.dimension]
            level[:] = (np.floor(level / side + 1e-9) + 0.5) * side
        places, owner = np.unique(np.nan_to_num(positions, nan=np.inf), axis=0, return_inverse=True)
        domain, observation, distance = self._pairs(places, sensors)
        taper = gaspari_cohn(distance / sensors.widths[observation])
        if width := self.settings.vertical_half_width:
            height = np.abs(places[domain, -1] - sensors.positions[observation, -1])
            taper *= gaspari_cohn(np.where(np.isfinite(height), height / width, 0))
        near = scipy.sparse.csr_array(
            (taper, (domain, observation)), shape=(len(places), len(sensors.widths))
        )
        near.eliminate_zeros()
        order = np.argsort(owner.ravel(), kind="stable")
        starts = np.searchsorted(owner.ravel()[order], np.arange(len(places) + 1))
        return Domains(starts, order, near.indptr.astype(int), near.indices.astype(int), near.data)

    def _pairs(self, places: Array, sensors: Sensors) -> tuple[Array, Array, Array]:
        from scipy.spatial import KDTree

        sides = (places[:, : self.dimension], sensors.positions[:, : self.dimension])
        placed = [np.isfinite(side).all(axis=1) for side in sides]
        box = self.periods if self.periods.any() else None
        here, there = (
            KDTree(self._embed(side[known]), boxsize=box, balanced_tree=False)
            for side, known in zip(sides, placed, strict=True)
        )
        reach = 2 * sensors.widths.max()
        if here.n * there.n > MAX_PAIRS and here.count_neighbors(there, reach) > MAX_PAIRS:
            raise InputError("Too many observations are near each cell. Lower `half_width`.")
        found = here.sparse_distance_matrix(there, reach, output_type="ndarray")
        distance = found["v"]
        if self.settings.sphere:  # from the chord to the arc
            distance = 2 * EARTH_RADIUS * np.arcsin((distance / (2 * EARTH_RADIUS)).clip(max=1))
        pairs = [np.flatnonzero(placed[0])[found["i"]]], [np.flatnonzero(placed[1])[found["j"]]]
        for rows, columns in ((~placed[0], np.ones_like(placed[1])), (placed[0], ~placed[1])):
            grids = np.meshgrid(np.flatnonzero(rows), np.flatnonzero(columns))
            for side, grid in zip(pairs, grids, strict=True):
                side.append(grid.ravel())
        domain, observation = map(np.concatenate, pairs)
        return domain, observation, np.pad(distance, (0, len(domain) - len(distance)))

    def _embed(self, points: Array) -> Array:
        if self.settings.sphere:
            lon, lat = np.radians(points).T
            unit = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
            return EARTH_RADIUS * np.stack(unit, axis=1)
        periods = np.where(self.periods > 0, self.periods, 1)
        # Twice, because a tiny negative number wraps to the period itself.
        return np.where(self.periods > 0, points % periods % periods, points)

    def _widths(self, types: Array | None, count: int) -> Array:
        widths = self.settings.half_width
        if not isinstance(widths, dict):
            return np.full(count, widths)
        if types is None:
            raise InputError("`half_width` is given by type, but the observations have no `type`.")
        names, which = np.unique(types.astype(str), return_inverse=True)
        for name in set(names.tolist()) - widths.keys():
            raise InputError(f"`half_width` has no entry for the observation type {name!r}.")
        return np.array([widths[name] for name in names])[which]
