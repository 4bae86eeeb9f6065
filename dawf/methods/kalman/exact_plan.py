"""The Kalman filter applied to a problem, and its backward smoother."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.protocols import Backend, Plan, Records, Stage, State, Tables, Verdict
from dawf.core.settings import describe
from dawf.methods.kalman.assessment import judge_filter
from dawf.methods.kalman.cycle import Cycle
from dawf.methods.kalman.exact import ExactFilter
from dawf.methods.kalman.output import Output
from dawf.problem.filter_probe import FilterProbe
from dawf.problem.filtering import FilteringProblem
from dawf.stats.evidence import evidence_table

if TYPE_CHECKING:
    from dawf.methods.kalman.methods import Kalman

READ_VALUES = 2**20


class ExactFiltering(Plan):
    extensible = ("lead_times",)
    tasks = 1

    def __init__(self, method: "Kalman", problem: FilteringProblem, seed: int) -> None:
        self.probe = FilterProbe(problem, seed, "Kalman")
        self.method, self.problem, cycles = method, problem, len(problem.times)
        lag = 0 if method.lag == "all" else method.lag
        self.filter = ExactFilter(problem, lag)
        # The backward pass reads the stored covariances. Until then every smoothed row is pending.
        self.keep = ("covariance",) if method.lag == "all" else method.keep
        self.output = Output(
            problem, None, cycles if method.lag == "all" else lag, self.keep, method.lead_times
        )
        self.settings, self.stages = describe(method), [Stage("filtering", cycles)]
        self.series, self.constants = self.output.series, problem.constants
        self.memory = 8 * (min(lag, cycles) + 1) * problem.space.size**2

    def fingerprint(self) -> State:
        return self.probe.fingerprint()

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        return self.probe.differences(fingerprint, int(state["steps"]))

    def start(self, backend: Backend) -> State:
        return {**self.filter.start(), "steps": np.array(0)}

    @np.errstate(all="ignore")
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        problem, state, statistics, covariances = self.problem, dict(state), [], []
        for step in range(start, stop):
            truth = None if problem.truth is None else problem.truth[step]
            cycle = Cycle(step, problem.observations.at(step), truth, self.method.drop_outliers)
            statistics.append(self.filter.step(state, cycle).statistics)
            covariances += [state["cov"]] * len(self.keep)
        records = self.output.records(start, statistics, np.zeros(stop - start, int))
        records |= self.output.covariance(np.stack(covariances)) if covariances else {}
        return state | {"steps": np.array(stop)}, records

    def longest_round(self, size: int) -> int:
        return size // self.output.cycle_bytes

    def health(self, state: State) -> dict[str, Any]:
        return {"solves": int(state["steps"]) * (self.problem.space.size + 3)}

    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        times, mean, cov = self.problem.times, state["mean"], state["cov"]
        if self.method.lag == "all":
            append(self.output.moments("smoothed", times, self._smooth_backward(result, mean, cov)))
        elif self.method.lag:
            pending = np.concatenate(
                [[[mean, cov.diagonal()]], state["lagged"][: self.method.lag - 1]]
            )
            append(self.output.moments("smoothed", times[-len(pending) :], pending[::-1]))
        before = float(times[-1])
        for time in self.output.later.tolist():
            mean, cov, _ = self.filter.predict(mean, cov, (before, before := time))
            moments = np.array([[mean, cov.diagonal()]])
            append(self.output.moments("prediction", np.array([time]), moments))

        verdict = judge_filter(result, self.settings, self.problem)
        log_evidence = float(state["log_likelihood"])
        verdict.tables["evidence"] = evidence_table(log_evidence, 0.0)
        verdict.summary.append(f"Log evidence: {log_evidence:.3f}")
        return verdict

    def _smooth_backward(self, result: Tables, mean: Array, cov: Array) -> Array:
        """Rauch, Tung and Striebel's pass."""
        space, moments = self.problem.space, [[mean, cov.diagonal()]]
        means = self.output.stored_means(result)
        stored, rows = result["analysis"]["covariance"].variable, 1 + READ_VALUES // cov.size
        read = functools.lru_cache(1)(lambda first: stored[first : first + rows].values)
        for step in reversed(range(len(self.problem.times) - 1)):
            filtered = space.compress(space.compress(read(step - step % rows)[step % rows]).T)
            ahead, spread, matrix = self.filter.predict(
                means[step], filtered, self.problem.interval(step + 1)
            )
            scale = np.sqrt(spread.diagonal()) + np.finfo(float).tiny ** 0.25
            inverse = scipy.linalg.pinvh(spread / scale / scale[:, None]) / scale / scale[:, None]
            gain = filtered @ matrix.T @ inverse
            mean, cov = (
                means[step] + gain @ (mean - ahead),
                filtered + gain @ (cov - spread) @ gain.T,
            )
            moments.append([mean, cov.diagonal()])
        return np.array(moments[::-1])
