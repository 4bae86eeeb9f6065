"""An ensemble filter applied to a problem: forecast, screen, analyse, cycle after cycle."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.failures import failure_tables
from dawf.core.protocols import Backend, Records, Stage, State, Tables, Verdict
from dawf.core.settings import describe
from dawf.methods.kalman import by_columns, by_members
from dawf.methods.kalman.assessment import judge_filter, report_solves
from dawf.methods.kalman.blocks import Cuts
from dawf.methods.kalman.cycle import Cycle, Row, Statistics
from dawf.methods.kalman.draws import MemberDraws
from dawf.methods.kalman.ensemble import Setup
from dawf.methods.kalman.exact import ExactFilter
from dawf.methods.kalman.localization import Geometry
from dawf.methods.kalman.output import Output
from dawf.methods.kalman.resident import EnsemblePlan
from dawf.problem.filter_probe import FilterProbe
from dawf.problem.filtering import FilteringProblem
from dawf.problem.priors.base import Prior

if TYPE_CHECKING:
    from dawf.methods.kalman.methods import EnsembleFilter


class Filtering(EnsemblePlan):
    extensible = ("lead_times", "max_failed")

    def __init__(self, method: "EnsembleFilter", problem: FilteringProblem, seed: int) -> None:
        self.probe = FilterProbe(problem, seed, type(method).__name__)
        self.method, self.problem, space = method, problem, problem.space
        count, slots = _count_members(method, problem), method.lag + 1
        self.exact = ExactFilter(problem, 0) if getattr(method, "gain", "") == "exact" else None
        geometry = method.geometry(space.layout, space.active, problem.observations.cov)
        self.sensors = None if geometry is None else self._sensors(geometry)

        # The cuts must outlast an extension, so they may not depend on the later observations.
        many = self._by_members(count, int(problem.observations.offsets[1]))
        setup = Setup(
            count=count,
            size=space.size,
            slots=slots,
            cuts=Cuts.choose(
                count, space.size, slots, problem.dynamics.advance.batch_size or 1, many
            ),
            draws=MemberDraws(seed),
            dynamics=problem.dynamics,
            observe=problem.dynamics.observe,
            starts=space.starts,
            bounds=space.bounds,
            geometry=geometry,
            update=method.update(),
        )
        super().__init__(setup, self.probe.seconds, method.max_failed)
        self.output = Output(problem, count, method.lag, method.keep, method.lead_times)
        self.settings = describe(method) | {"members": count}
        self.stages = [Stage("filtering", len(problem.times))]
        self.series, self.constants = self.output.series, problem.constants

    def fingerprint(self) -> State:
        return self.probe.fingerprint()

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        return self.probe.differences(fingerprint, int(state["steps"]))

    def populate(self) -> Array:
        initial, space = self.problem.initial, self.problem.space
        if isinstance(initial, Prior):
            return self.ensemble.draw(initial.size, initial.transform)
        return self.ensemble.place(lambda start, stop: space.compress(initial.read(start, stop)))

    def start(self, backend: Backend) -> State:
        state = super().start(backend)
        state.update(self.exact.start() if self.exact else {})
        return state

    @np.errstate(all="ignore")
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        problem, keep, state = self.problem, self.method.keep, self.without_members(state)
        statistics, failed, kept, covariances = [], [], [], []
        for step in range(start, stop):
            seen = problem.observations.at(step)
            failed.append(self.forecast(state, step, problem.interval(step), seen))
            truth = None if problem.truth is None else problem.truth[step]
            statistics.append(
                self._analyse(Cycle(step, seen, truth, self.method.drop_outliers), state)
            )
            if "covariance" in keep:
                covariances.append(
                    by_members.covariance(self.ensemble, step % self.setup.slots).matrix
                )
            if "members" in keep and not self.resident:
                kept += [members for _, members in self.ensemble.pieces(step)]
        state["steps"] = np.array(stop)
        if self.sensors and not state.get("reached"):
            moved = (each.state[Row.FORECAST] != each.state[Row.ANALYSIS] for each in statistics)
            state["reached"] = np.array(any(each.any() for each in moved))

        records = self.output.records(start, statistics, np.array(failed))
        if covariances:
            records |= self.output.covariance(np.stack(covariances))
        for name in self.problem.space.layout.variables if "members" in keep else ():
            whole = self.output.split(np.stack(kept))[name] if kept else None
            records[f"members/{name}"] = self._pieces(name, start) if whole is None else whole
        return self.with_members(state), records

    def longest_round(self, size: int) -> int:
        if self.resident and "members" in self.method.keep:
            return 1  # they are fetched piece by piece as they are written
        return size // self.output.cycle_bytes

    def tables(self, state: State) -> Tables:
        return failure_tables([state], "member", self.problem.space.dataset)

    @np.errstate(all="ignore")
    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        output, times, slots = self.output, self.problem.times, self.setup.slots
        verdict, last = judge_filter(result, self.settings, self.problem), len(times) - 1
        for _, members in self.ensemble.pieces(last) if "ensemble" in self.method.keep else ():
            append({f"ensemble/{name}": each for name, each in output.split(members).items()})

        def append_moments(group: str, when: Array, steps: Array) -> None:
            moments = by_members.moments(self.ensemble)
            both = np.stack([moments.mean, moments.variance], axis=1)
            append(output.moments(group, when, both[steps % slots]))

        if self.method.lag:
            pending = np.arange(len(times))[-self.method.lag :]
            append_moments("smoothed", times[pending], pending)
        before = float(times[-1])
        for step, time in enumerate(output.later.tolist(), len(times)):
            self.forecast(state, step, (before, before := time), None)
            append_moments("prediction", np.array([time]), np.array([step]))
        if self.sensors and not state["reached"] and result["innovation"]["count"].any():
            verdict.warnings.append(
                "No observation changed any cell. Check that the sensors' positions and "
                "`half_width` are in the units of the state's coordinates."
            )
        report_solves(verdict, state, self.probe.repeats)
        return verdict

    def _analyse(self, cycle: Cycle, state: State) -> Statistics:
        if self.exact:
            return by_members.assimilate(self.ensemble, cycle, self.exact.step(state, cycle).gain)
        if self._by_members(self.setup.count, cycle.seen.values.size):
            return by_members.assimilate(self.ensemble, cycle)
        sensors, observations = self.sensors, self.problem.observations
        if sensors and observations.table is not None:
            rows = slice(*observations.offsets[cycle.step : cycle.step + 2])
            sensors = sensors._make(each[rows] for each in sensors)
        return by_columns.assimilate(self.ensemble, cycle, sensors)

    def _by_members(self, count: int, observations: int) -> bool:
        method, width = self.method, self.problem.space.size * (self.method.lag + 1)
        return not method.localization and by_members.suits(
            count, width, observations, method.rotate
        )

    def _sensors(self, geometry: Geometry) -> Any:
        problem = self.problem
        return geometry.sensors(problem.observations, problem.dynamics.observation_matrix)

    def _pieces(self, name: str, step: int) -> Iterator[tuple[int, Array]]:
        for first, members in self.ensemble.pieces(step):
            yield first, self.output.split(members[None])[name]


def _count_members(method: "EnsembleFilter", problem: FilteringProblem) -> int:
    if isinstance(problem.initial, Prior):
        return method.members or method.DEFAULT_MEMBERS
    available = problem.initial.count
    if available < (method.members or 2):
        needed = f"`members` is {method.members}" if method.members else "a filter needs at least 2"
        raise InputError(f"The initial ensemble has {available} member(s), but {needed}.")
    return method.members or available
