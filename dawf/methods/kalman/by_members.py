"""The analysis for very many members. Blocks send partial moments and get back a gain, so that
nothing is ever N × N."""

import functools
from typing import Any

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.protocols import Block
from dawf.core.randomness import Purpose
from dawf.methods.kalman.analysis import Gain, widen
from dawf.methods.kalman.by_columns import departures_of
from dawf.methods.kalman.cycle import Cycle, Row, Statistics, new_statistics
from dawf.methods.kalman.ensemble import Ensemble, Setup
from dawf.problem.observations import Observed
from dawf.problem.state_space import keep_within
from dawf.stats.moments import Covariance, Moments
from dawf.stats.scores import ensemble_sums

MAX_GAIN_VALUES = 2**22


def suits(count: int, width: int, observations: int, rotates: bool) -> bool:
    """Whether this regime is the cheaper one. `width` counts a member's lagged states too."""
    dense = width if rotates else observations
    return count > max(128, 2 * observations, 2 * dense) and width * dense <= MAX_GAIN_VALUES


def assimilate(ensemble: Ensemble, cycle: Cycle, exact_gain: Array | None = None) -> Statistics:
    """`exact_gain`, (observation, state), replaces the ensemble's own."""
    setup, now = ensemble.setup, cycle.step % ensemble.setup.slots
    predicted = np.full((2, cycle.seen.values.size), np.nan)
    forecast = analysis = moments(ensemble)
    if cycle.has_data:
        seen = functools.reduce(Moments.merge, ensemble.each(predicted_moments))
        predicted[:] = seen.mean, seen.variance
        if (used := cycle.screened(predicted, setup.count)).present.size:
            analysis = _update(ensemble, cycle.step, used, predicted[0], forecast, exact_gain)

    statistics = new_statistics(setup, cycle)
    shown = [(Row.FORECAST, forecast, now), (Row.ANALYSIS, analysis, now)]
    shown += [(Row.SMOOTHED, analysis, (now + 1) % setup.slots)] * (setup.slots > 1)
    for row, each, slot in shown if cycle.summarise else ():
        statistics[row : row + 2] = each.mean[slot], each.variance[slot]
    scores: Any = None
    if cycle.truth is not None:
        given = np.vstack([statistics[: Row.SMOOTHED], cycle.truth])
        scores = sum(sums for _, sums in ensemble.by_columns(_score, given, now))
    return Statistics(statistics, predicted, scores)


def moments(ensemble: Ensemble) -> Moments:
    """Of every slot: (slot, size)."""
    return functools.reduce(Moments.merge, ensemble.each(_moments))


def covariance(ensemble: Ensemble, slots: int | slice) -> Covariance:
    return functools.reduce(Covariance.merge, ensemble.each(_covariance, slots))


def _update(
    ensemble: Ensemble,
    step: int,
    seen: Observed,
    mean: Array,
    forecast: Moments,
    exact: Array | None,
) -> Moments:
    setup, now = ensemble.setup, step % ensemble.setup.slots
    # The anomalies are taken about the merged means, so these sums lose no digits.
    parts = ensemble.each(_products, step, seen, mean, forecast.mean)
    gram, cross, perturbation = (
        functools.reduce(np.add, each) for each in zip(*parts, strict=True)
    )
    gain = Gain.from_spectrum(*scipy.linalg.eigh(gram, driver="evd"))
    if exact is not None:
        gain, cross = (
            gain._replace(inverse=np.eye(len(gram))),
            exact[None] * (setup.count - 1) ** 0.5,
        )
    offset = perturbation / setup.count if setup.update.centred else 0.0
    analysis = functools.reduce(Moments.merge, ensemble.each(_apply_gain, gain, cross, offset))
    if setup.update.rotate:
        _rotate(ensemble, step)
    if setup.update.widens or setup.bounds is not None:
        growth = setup.update.growth(forecast.variance[now], analysis.variance[now])
        finished = ensemble.each(_inflate, now, analysis.mean[now], growth)
        analysis = functools.reduce(Moments.merge, finished)
    return analysis


def _rotate(ensemble: Ensemble, step: int) -> None:
    """A uniformly rotated ensemble has the law of fresh Gaussian members whose sample mean and
    covariance are then made exact."""
    target = covariance(ensemble, slice(None))
    fresh = functools.reduce(Covariance.merge, ensemble.each(_draw_fresh, step))
    values, vectors = scipy.linalg.eigh(fresh.matrix, driver="evd")
    sd = np.sqrt(np.diag(target.matrix))
    scale = np.where(sd > 0, sd, 1)
    variances, directions = scipy.linalg.eigh(target.matrix / scale / scale[:, None], driver="evd")
    root = (directions * np.sqrt(variances.clip(min=0))) @ directions.T * sd
    ensemble.each(
        _recolour, fresh.mean, (vectors / np.sqrt(values)) @ vectors.T @ root, target.mean
    )


def _moments(setup: Setup, block: Block) -> Moments:
    return Moments.of(block.data["members"])


def predicted_moments(setup: Setup, block: Block) -> Moments:
    return Moments.of(block.data["predicted"])


def _covariance(setup: Setup, block: Block, slots: int | slice) -> Covariance:
    members = block.data["members"][slots]
    return Covariance.of(members if members.ndim == 2 else np.concatenate(members, axis=1))


def _products(
    setup: Setup, block: Block, step: int, seen: Observed, mean: Array, state_mean: Array
) -> tuple[Array, Array, Array | float]:
    span, data = setup.cuts.members[block.number], block.data
    data["departures"] = departures_of(setup, step, seen, data["predicted"], mean, span)
    anomalies, _, perturbations = data["departures"]
    cross = anomalies.T @ (data["members"] - state_mean[:, None])
    return anomalies.T @ anomalies, cross, 0.0 if perturbations is None else perturbations.sum(0)


def _apply_gain(setup: Setup, block: Block, gain: Gain, cross: Array, offset: Array) -> Moments:
    data = block.data
    departures = data.pop("departures")
    if setup.bounds is not None:
        data["before"] = data["members"].copy()
    centred = departures._replace(innovation=departures.innovation - offset)
    data["members"] += gain.coefficients(centred) @ cross
    return Moments.of(data["members"])


def _inflate(setup: Setup, block: Block, now: int, mean: Array, growth: Array) -> Moments:
    members = block.data["members"]
    widen(members[now], mean, np.full(mean.shape, growth))
    if setup.bounds is not None:
        keep_within(setup.bounds, members, block.data.pop("before"))
    return Moments.of(members)


def _draw_fresh(setup: Setup, block: Block, step: int) -> Covariance:
    span = setup.cuts.members[block.number]
    block.data["fresh"] = setup.draws.normals(Purpose.ROTATE, step, span, setup.slots * setup.size)
    return Covariance.of(block.data["fresh"])


def _recolour(setup: Setup, block: Block, centre: Array, matrix: Array, mean: Array) -> None:
    flat = mean + (block.data.pop("fresh") - centre) @ matrix
    block.data["members"][...] = flat.reshape(len(flat), setup.slots, -1).swapaxes(0, 1)


def _score(
    setup: Setup, block: Block, tile: Array, columns: slice, given: Array, now: int
) -> tuple[None, Array]:
    given = np.ascontiguousarray(given)
    return None, ensemble_sums(tile[now], given, given[-1], setup.starts - columns.start)
