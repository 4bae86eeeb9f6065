"""Rounds of steps, and commits between them. The clock sets their lengths and nothing else."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol

import xarray as xr

from dawf.core.protocols import Backend, Plan, Records, State, Tables
from dawf.runner.progress import Display, stage_at
from dawf.runner.signals import Signals
from dawf.store.journal import Commit

# Both grow with the time spent, so a short run answers at once and a long one wastes nothing.
ROUND_SECONDS = (0.25, 4.0)
COMMIT_SECONDS = (1.0, 30.0)
ROUND_BYTES = 24_000_000  # small enough for the allocator to reuse


class Writer(Protocol):
    def append(self, records: Records) -> None: ...
    def commit(self, commit: Commit, state: State, tables: Tables) -> None: ...
    def finish(self, commit: Commit, state: State, tables: Tables) -> None: ...
    def result(self) -> xr.DataTree: ...


class Loop:
    def __init__(self, plan: Plan, writer: Writer, commit: Commit, state: State) -> None:
        self.plan, self.writer, self.state = plan, writer, state
        self.step, self._resumed = commit.step, commit
        self._began = self._committed_at = time.monotonic()

    def run(self, backend: Backend, signals: Signals, display: Display) -> None:
        """Step to the end. However this ends, every finished round is committed."""
        plan, steps = self.plan, 1
        self._commit(self.step, self.state)
        # The store is written while the next round runs.
        with ThreadPoolExecutor(1) as background:
            writing: Future[None] = background.submit(lambda: None)
            try:
                while self.step < plan.steps:
                    stop = min(self.step + steps, stage_at(plan.stages, self.step)[1])
                    started = time.monotonic()
                    with signals.interruptible():
                        state, records = plan.advance(self.state, self.step, stop, backend)
                    pace = (time.monotonic() - started) / (stop - self.step)
                    writing.result()
                    self.step, self.state = stop, state
                    writing = background.submit(self._write, records, stop, state)
                    wanted = int(self._scaled(ROUND_SECONDS, 1 / 4) / pace)
                    display.show(stop, pace)
                    steps = max(1, min(wanted, 16 * steps, plan.longest_round(ROUND_BYTES)))
            finally:
                writing.result()  # if rows are missing, the commit below must not happen
                self._commit(self.step, self.state)

    def finish(self) -> None:
        groups = {name: node.to_dataset() for name, node in self.writer.result().children.items()}
        verdict = self.plan.assess(groups, self.state)
        commit = self._record(self.step, self.state)
        attrs = commit.attrs | {"summary": verdict.summary, "warnings": verdict.warnings}
        tables = self.plan.tables(self.state) | verdict.tables
        self.writer.finish(replace(commit, attrs=attrs, finished=True), self.state, tables)

    def _write(self, records: Records, step: int, state: State) -> None:
        self.writer.append(records)
        if time.monotonic() - self._committed_at >= self._scaled(COMMIT_SECONDS, 1 / 20):
            self._commit(step, state)

    def _commit(self, step: int, state: State) -> None:
        self.writer.commit(self._record(step, state), state, self.plan.tables(state))
        self._committed_at = time.monotonic()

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
