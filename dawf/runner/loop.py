"""Rounds of steps, and commits between them. The clock sets their lengths and nothing else."""

import bisect
import functools
import itertools
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol

import xarray as xr

from dawf.core.errors import Lost
from dawf.core.protocols import Backend, Plan, Records, State, Tables
from dawf.core.signals import Signals
from dawf.runner.progress import Display
from dawf.store.journal import Commit

# Both grow with the time spent, so a short run answers at once and a long one wastes nothing.
ROUND_SECONDS = (0.25, 4.0)
COMMIT_SECONDS = (1.0, 30.0)
COMMIT_SHARE = 0.1  # of the time, at most, for a large state
ROUND_BYTES = 24_000_000  # small enough for the allocator to reuse


class Writer(Protocol):
    last: Commit | None

    def append(self, records: Records) -> None: ...
    def commit(self, commit: Commit, state: State, tables: Tables) -> None: ...
    def finish(self, commit: Commit, tables: Tables) -> None: ...
    def groups(self) -> Tables: ...
    def result(self) -> xr.DataTree: ...


class Loop:
    def __init__(
        self,
        plan: Plan,
        writer: Writer,
        commit: Commit,
        state: State,
        backend: Backend,
        signals: Signals,
    ) -> None:
        self.plan, self.writer, self.backend, self.signals = plan, writer, backend, signals
        self.step, self.state, self._resumed = commit.step, state, commit
        self._began = self._next_commit = time.monotonic()
        self._committed = -1
        self._commit(self.step, state)

    def run(self, display: Display) -> None:
        """Step to the end. However this ends, what can be committed is."""
        plan, steps, intact = self.plan, 1, True
        ends = list(itertools.accumulate(stage.steps for stage in plan.stages))
        with ThreadPoolExecutor(1) as background:
            writing: Future[None] | None = None
            try:
                while self.step < plan.steps:
                    if self.step in ends and plan.reached(
                        self.state, functools.partial(self._so_far, writing)
                    ):
                        break
                    stop = min(self.step + steps, ends[bisect.bisect_right(ends, self.step)])
                    started = time.monotonic()
                    with self.signals.interruptible():
                        intact = not plan.resident
                        state, records = plan.advance(self.state, self.step, stop, self.backend)
                    pace = (time.monotonic() - started) / (stop - self.step)
                    if writing:
                        writing.result()
                    self.step, self.state = stop, state
                    if plan.resident:
                        self.writer.append(records)
                        del records  # a commit needs the room
                        self._commit_if_due(stop, state)
                    else:  # while the next round runs
                        writing = background.submit(self._write, records, stop, state)
                        del records
                    intact = True
                    display.show(stop, pace, plan.health(state) if plan.open_ended else None)
                    if self.writer.last and stop < plan.steps and self.backend.outgrown():
                        raise Lost("More workers have joined.")
                    wanted = int(self._scaled(ROUND_SECONDS, 1 / 4) / pace)
                    steps = max(1, min(wanted, 32 * steps, plan.longest_round(ROUND_BYTES)))
            finally:
                if writing:
                    writing.result()  # if rows are missing, the commit below must not happen
                if intact:
                    self._commit(self.step, self.state)

    def finish(self) -> None:
        plan, writer, state = self.plan, self.writer, self.state
        with self.signals.interruptible():
            verdict = plan.conclude(writer.groups(), state, self.backend, writer.append)
        commit, tables = self._record(self.step, state), plan.tables(state) | verdict.tables
        attrs = commit.attrs | {
            "summary": verdict.summary,
            "warnings": verdict.warnings + plan.review(tables),
            "reproducible": verdict.reproducible,
        }
        writer.finish(replace(commit, attrs=attrs), tables)

    def _so_far(self, writing: Future[None] | None) -> Tables:
        if writing:
            writing.result()
        self._commit(self.step, self.state)
        return self.writer.groups()

    def _write(self, records: Records, step: int, state: State) -> None:
        self.writer.append(records)
        self._commit_if_due(step, state)

    def _commit_if_due(self, step: int, state: State) -> None:
        if time.monotonic() >= self._next_commit:
            self._commit(step, state)

    def _commit(self, step: int, state: State) -> None:
        if step > self._committed:
            began = time.monotonic()
            self.writer.commit(self._record(step, state), state, self.plan.tables(state))
            self._committed, now = step, time.monotonic()
            gap = max(self._scaled(COMMIT_SECONDS, 1 / 20), (now - began) / COMMIT_SHARE)
            self._next_commit = now + gap

    def _record(self, step: int, state: State) -> Commit:
        health = self.plan.health(state)
        return replace(
            self._resumed,
            step=step,
            health=health,
            attrs=self._resumed.attrs | {"solves": health["solves"]},
            seconds=self._resumed.seconds + time.monotonic() - self._began,
        )

    def _scaled(self, bounds: tuple[float, float], share: float) -> float:
        return min(max(bounds[0], share * (time.monotonic() - self._began)), bounds[1])
