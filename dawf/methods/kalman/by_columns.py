"""The analysis for a large state. Only predicted observations reach the driver; the ensemble is
transposed, and each tile of columns is updated where it lies."""

from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.protocols import Block
from dawf.core.randomness import Purpose
from dawf.methods.kalman.analysis import Departures, Transform, global_transform, rotate, widen
from dawf.methods.kalman.cycle import Cycle, Row, Statistics, new_statistics
from dawf.methods.kalman.ensemble import Ensemble, Setup
from dawf.methods.kalman.local import analyse_locally
from dawf.methods.kalman.localization import Sensors
from dawf.problem.observations import Observed
from dawf.problem.state_space import keep_within
from dawf.stats.moments import column_moments
from dawf.stats.scores import ensemble_sums

CACHED_PAIRS = 2**21  # in one tile


class LocalUpdate(NamedTuple):
    sensors: Sensors
    fixed: bool
    """Whether the sensors stay where they are, so that their neighbours can be remembered."""
    departures: tuple[Array, Array, Array]
    rotation: Array | None


def assimilate(ensemble: Ensemble, cycle: Cycle, sensors: Sensors | None = None) -> Statistics:
    setup, update = ensemble.setup, None
    moments = np.empty((2, cycle.seen.values.size))
    moments.fill(np.nan)
    if cycle.has_data:
        pieces = ensemble.each(_predicted)
        predicted = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        column_moments(predicted, moments)
        if (seen := cycle.screened(moments, setup.count)).present.size:
            update = _update(setup, cycle.step, seen, predicted, moments[0], sensors)
    statistics, scores = new_statistics(setup, cycle), None
    now, rows = cycle.step % setup.slots, len(statistics)
    for span, (own, sums) in ensemble.by_columns(_analyse, cycle.truth, now, rows, update):
        statistics[:, span], scores = own, sums if scores is None else scores + sums
    return Statistics(statistics, moments, scores)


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
    truth: Array | None,
    now: int,
    rows: int,
    update: Transform | LocalUpdate | None,
) -> tuple[Array | None, tuple[Array, Array | None]]:
    before, statistics = tile, np.empty((rows, tile.shape[-1]))
    forecast, analysis = statistics[: Row.ANALYSIS], statistics[Row.ANALYSIS : Row.SMOOTHED]
    if rows:
        column_moments(tile[now], forecast)
    if update is not None:
        if isinstance(update, Transform):
            tile, informed = update(tile), np.ones(tile.shape[-1])
        else:
            tile, informed = _analyse_locally(setup, block, tile.copy(), columns, update)
        if setup.update.widens:
            column_moments(tile[now], analysis)
            widen(tile[now], analysis[0], informed * setup.update.growth(forecast[1], analysis[1]))
        if setup.bounds is not None:
            keep_within(setup.bounds[:, columns], tile, before)
    if rows:
        column_moments(tile[now], analysis)
        if setup.slots > 1:
            column_moments(tile[(now + 1) % setup.slots], statistics[Row.SMOOTHED :][:2])
    starts = setup.starts - columns.start
    sums = None if truth is None else ensemble_sums(tile[now], statistics, truth, starts)
    return None if update is None else tile, (statistics, sums)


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
