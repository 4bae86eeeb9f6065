"""The analysis for a large state. Only predicted observations reach the driver; the ensemble is
transposed, and each tile of columns is updated where it lies."""

from typing import Any, NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.protocols import Block
from dawf.core.randomness import Purpose
from dawf.methods.kalman.analysis import Departures, Transform, global_transform, rotate
from dawf.methods.kalman.blocks import by_columns
from dawf.methods.kalman.cycle import Cycle, Row, Statistics, new_statistics
from dawf.methods.kalman.ensemble import Ensemble, Setup
from dawf.methods.kalman.local import analyse_locally
from dawf.methods.kalman.localization import Sensors
from dawf.problem.observations import Observed
from dawf.problem.state_space import keep_within
from dawf.stats.moments import column_moments
from dawf.stats.scores import score_ensemble

CACHED_PAIRS = 2**21  # in one tile


class LocalUpdate(NamedTuple):
    sensors: Sensors
    fixed: bool
    """Whether the sensors stay where they are, so that their neighbours can be remembered."""
    departures: tuple[Array, Array, Array]
    rotation: Array | None


def assimilate(ensemble: Ensemble, cycle: Cycle, sensors: Sensors | None = None) -> Statistics:
    setup, update = ensemble.setup, None
    moments = np.full((2, cycle.seen.values.size if cycle.seen else 0), np.nan)
    if cycle.has_data:
        pieces = ensemble.each(_predicted)
        predicted = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        column_moments(predicted, moments)
        if (seen := cycle.screened(moments)).present.size:
            update = _update(setup, cycle.step, seen, predicted, moments[0], sensors)
    tiles = by_columns(ensemble.blocks, setup.cuts, _analyse, cycle._replace(seen=None), update)
    return Statistics(tiles[0] if len(tiles) == 1 else np.concatenate(tiles, axis=1), moments)


def departures_of(
    setup: Setup, step: int, seen: Observed, predicted: Array, mean: Array, members: slice
) -> Departures:
    scale, perturbations = (setup.count - 1) ** -0.5, None
    if setup.update.perturbed:
        white = setup.draws.normals(Purpose.PERTURB, step, members, seen.values.size)
        perturbations = scale * white.take(seen.present, axis=1)
    anomalies = seen.whiten(predicted - mean)
    anomalies *= scale
    return Departures(anomalies, scale * seen.whiten(seen.values - mean), perturbations)


def _predicted(setup: Setup, block: Block) -> Array:
    return block.data["predicted"]


def _update(
    setup: Setup, step: int, seen: Observed, predicted: Array, mean: Array, sensors: Sensors | None
) -> Transform | LocalUpdate:
    departures = departures_of(setup, step, seen, predicted, mean, slice(0, setup.count))
    anomalies, innovation, perturbations = departures
    if perturbations is not None and setup.update.centred:
        perturbations -= perturbations.mean(axis=0)
    rng = setup.draws.stream(Purpose.ROTATE).at(step) if setup.update.rotate else None
    if sensors is None:
        return global_transform(departures, rng)

    def in_place(values: Array) -> Array:
        """With observations first, and zeros for the missing ones."""
        full = np.zeros((seen.values.size, *values.shape[:-1]))
        full[seen.present] = values.T
        return full

    rotation = None
    if rng is not None:
        rotate(rotation := np.eye(setup.count), rng)
    perturbed = np.empty((0, setup.count)) if perturbations is None else in_place(perturbations)
    parts = in_place(anomalies), in_place(innovation), perturbed
    return LocalUpdate(sensors, not seen.arguments, parts, rotation)


def _analyse(
    setup: Setup,
    block: Block,
    tile: Array,
    columns: slice,
    cycle: Cycle,
    update: Transform | LocalUpdate | None,
) -> tuple[Array | None, Array]:
    now, before = cycle.step % setup.slots, tile
    statistics = new_statistics(setup, tile.shape[-1], cycle)
    forecast, analysis = statistics[Row.FORECAST :][:2], statistics[Row.ANALYSIS :][:2]
    if len(statistics):
        column_moments(tile[now], forecast)
    if update is not None:
        informed: Any = True
        if isinstance(update, Transform):
            tile = update(tile)
        else:
            tile, informed = _analyse_locally(setup, block, tile.copy(), columns, update)
        if setup.update.widens:
            column_moments(tile[now], analysis)
            growth = informed * setup.update.growth(forecast[1], analysis[1])
            tile[now] += growth * (tile[now] - analysis[0])
        if setup.bounds is not None:
            keep_within(setup.bounds[:, columns], tile, before)
    if len(statistics):
        column_moments(tile[now], analysis)
        if setup.slots > 1:
            column_moments(tile[(now + 1) % setup.slots], statistics[Row.SMOOTHED :][:2])
        if cycle.truth is not None:
            score_ensemble(
                tile[now], cycle.truth[columns], statistics[Row.CRPS], statistics[Row.RANK]
            )
    return None if update is None else tile, statistics


def _analyse_locally(
    setup: Setup, block: Block, tile: Array, columns: slice, update: LocalUpdate
) -> tuple[Array, Array]:
    assert setup.geometry
    key = f"domains/{columns.start}"
    domains = block.data.get(key)
    if domains is None:
        domains = setup.geometry.domains(np.arange(columns.start, columns.stop), update.sensors)
        if update.fixed and domains.taper.size <= CACHED_PAIRS:
            block.data[key] = domains
    informed = analyse_locally(tile, domains, *update.departures)
    return tile if update.rotation is None else update.rotation @ tile, informed
