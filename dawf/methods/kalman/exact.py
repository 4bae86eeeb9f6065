"""One cycle of the Kalman filter and its fixed-lag smoother, exact for linear Gaussian problems."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Model
from dawf.core.protocols import State
from dawf.methods.kalman.cycle import Cycle, Row, Statistics
from dawf.problem.covariance import check_dense_size
from dawf.problem.filtering import FilteringProblem
from dawf.problem.priors.base import Prior
from dawf.stats.moments import Covariance
from dawf.stats.scores import gaussian_sums

USE_ENSEMBLE = "Use ETKF or EnKF."


class Exact(NamedTuple):
    statistics: Statistics
    gain: Array | None
    """(observation, state), for whitened innovations."""


class ExactFilter:
    """Its state holds the mean and the covariance, and for each lagged time the mean, the variance
    and the covariance with the present, newest first."""

    def __init__(self, problem: FilteringProblem, lag: int) -> None:
        self.problem, self.lag, dynamics = problem, lag, problem.dynamics
        check_dense_size(problem.space.size, USE_ENSEMBLE)
        if dynamics.advance.stochastic or dynamics.observe.stochastic:
            raise InputError(
                f"The Kalman filter takes randomness only as `model_noise`. {USE_ENSEMBLE}"
            )
        if problem.space.bounds is not None:
            raise InputError(f"The Kalman filter cannot keep bounds. {USE_ENSEMBLE}")
        self._noise: tuple[Prior | None, Any] = (None, None)

    def start(self) -> State:
        initial, size = self.problem.initial, self.problem.space.size
        if isinstance(initial, Prior):
            mean, cov = _moments(initial.transform, initial.size, "`initial`")
        else:
            sample = Covariance.of(self.problem.space.compress(initial.read(0, initial.count)))
            mean, cov = sample.mean, sample.matrix
        lagged = {"lagged": np.zeros((0, 2, size)), "cross": np.zeros((0, size, size))}
        return {"mean": mean, "cov": cov, "log_likelihood": np.array(0.0), **lagged}

    def predict(
        self, mean: Array, cov: Array, interval: tuple[float, float]
    ) -> tuple[Array, Array, Array]:
        """The next mean and covariance, and the model's matrix."""
        if interval[0] == interval[1]:
            return mean, cov, np.eye(len(mean))
        dynamics = self.problem.dynamics
        mean, matrix = _linearise(dynamics.advance, mean, cov, interval, slice(None))
        cov = matrix @ cov @ matrix.T
        if noise := dynamics.noise_between(*interval):
            if noise is not self._noise[0]:
                size = len(mean)

                def kick(white: Array) -> Array:
                    return dynamics.add_noise(np.zeros((len(white), size)), noise, white)

                self._noise = noise, _moments(kick, dynamics.noise_size(noise), "`model_noise`")
            mean, cov = mean + self._noise[1][0], cov + self._noise[1][1]
        return mean, cov, matrix

    def step(self, state: State, cycle: Cycle) -> Exact:
        """One cycle. It rebinds the arrays of `state`, and changes none."""
        mean, cov, lagged, cross = (state[name] for name in ("mean", "cov", "lagged", "cross"))
        if self.lag and cycle.step:
            lagged = np.concatenate([[[mean, cov.diagonal()]], lagged[: self.lag - 1]])
            cross = np.concatenate([[cov], cross[: self.lag - 1]])
        mean, cov, matrix = self.predict(mean, cov, self.problem.interval(cycle.step))
        if not np.isfinite(cov).all():
            raise ModelError(
                f"The covariance overflowed at step {cycle.step + 1}: the model is unstable."
            )
        cross = cross @ matrix.T
        rows, gain = np.zeros((2 * len(Row), len(mean))), None
        rows[Row.FORECAST :][:2] = mean, cov.diagonal()
        predicted = np.full((2, cycle.seen.values.size), np.nan)

        if cycle.has_data:
            model, seen = self.problem.dynamics.observe, cycle.seen
            predicted[0], observe = _linearise(model, mean, cov, seen.arguments, seen.present)
            predicted[1] = ((observe @ cov) * observe).sum(axis=1)
        if cycle.has_data and (seen := cycle.screened(predicted, None)).present.size:
            observe, innovation = seen.whiten(observe.T).T, seen.whiten(seen.values - predicted[0])
            factor = scipy.linalg.cho_factor(observe @ cov @ observe.T + np.eye(len(innovation)))
            both = np.column_stack([observe, innovation])
            solved = scipy.linalg.cho_solve(factor, both, check_finite=False)
            pull = solved[:, :-1]
            gain = pull @ cov
            shift, loss = (
                cross @ (innovation @ pull),
                ((cross @ pull.T) * (cross @ observe.T)).sum(-1),
            )
            lagged = lagged + np.stack([shift, -loss], axis=1)
            kept = np.eye(len(mean)) - gain.T @ observe
            # Joseph's form stays positive definite when the data are far sharper than the prior.
            mean, cov, cross = (
                mean + innovation @ gain,
                kept @ cov @ kept.T + gain.T @ gain,
                cross @ kept.T,
            )
            misfit = innovation @ solved[:, -1] / 2
            volume = np.log(np.sqrt(2 * np.pi) * factor[0].diagonal()).sum() + seen.log_volume
            state["log_likelihood"] = state["log_likelihood"] - misfit - volume

        state.update(mean=mean, cov=(cov + cov.T) / 2, lagged=lagged, cross=cross)
        rows[Row.ANALYSIS :][:2] = mean, cov.diagonal()
        if len(lagged):
            rows[Row.SMOOTHED :][:2] = lagged[-1]
        truth, starts = cycle.truth, self.problem.space.starts
        scores = None if truth is None else gaussian_sums(rows, truth, starts)
        return Exact(Statistics(rows, predicted, scores), gain)


def _affine(
    function: Callable[[Array], Array],
    centre: Array,
    steps: Array,
    what: str,
    used: Any = slice(None),
) -> tuple[Array, Array]:
    """The value at `centre` and the matrix, from a step along each axis, and two checks."""
    oblique = np.sin(np.arange(1, len(centre) + 1)) - 0.3
    values = function(
        centre + np.vstack([0 * steps, np.diag(steps), oblique * steps, -3 * oblique * steps])
    )
    changes = values[1:-2] - values[0]
    error = np.abs(values[-2:] - values[0] - np.outer([1, -3], oblique @ changes)).max(axis=0)
    if not (error <= 1e-9 * np.abs(values).sum(axis=0))[used].all():
        raise InputError(f"The Kalman filter needs {what}, and it is not. {USE_ENSEMBLE}")
    return values[0], changes.T / steps


def _moments(transform: Callable[[Array], Array], size: int, what: str) -> tuple[Array, Array]:
    check_dense_size(size, USE_ENSEMBLE)
    mean, root = _affine(transform, np.zeros(size), np.ones(size), f"{what} to be Gaussian")
    return mean, root @ root.T


def _linearise(model: Model, mean: Array, cov: Array, args: Any, used: Any) -> tuple[Array, Array]:
    if model.matrix is not None:
        matrix = model.matrix.toarray() if hasattr(model.matrix, "toarray") else model.matrix
        return matrix @ mean, matrix

    def solve(states: Array) -> Array:
        solves = model.solve(states, None, *args)
        for failure in solves.errors.values():
            raise ModelError(f"`{model.role}` failed in the Kalman filter:\n\n{failure.report}")
        return solves.output.reshape(len(states), -1)

    steps = np.abs(mean) + np.sqrt(np.abs(cov.diagonal()))
    return _affine(solve, mean, np.where(steps > 0, steps, 1), f"`{model.role}` to be linear", used)
