"""One run and its store: where it starts from, and how it gets back there when a worker is lost."""

import itertools
from contextlib import ExitStack
from typing import Any

import xarray as xr

from dawf.core.errors import Lost, Stopped
from dawf.core.memory import require_memory
from dawf.core.model import OUT_OF_RESOURCES
from dawf.core.protocols import Backend, Plan, Stage
from dawf.core.signals import Signals
from dawf.runner.identity import continue_run
from dawf.runner.loop import Loop, Writer
from dawf.runner.progress import Display
from dawf.store import reader
from dawf.store.checkpoint import read_state
from dawf.store.journal import Commit, Journal
from dawf.store.location import claimed, require_disk
from dawf.store.memory import MemoryWriter

STATE_COPIES = 6  # on the workers, in transit, and being committed
MAX_FRUITLESS_LOSSES = 4


class Job:
    def __init__(self, plan: Plan, attrs: dict[str, Any], journal: Journal | None) -> None:
        self.plan, self.attrs, self.journal = plan, attrs, journal
        self.last: Commit | None = None

    def prepare(self, stack: ExitStack, overwrite: bool, in_this_process: bool) -> None:
        """Claim the store until `stack` closes, and refuse a run that is another or cannot fit."""
        journal = self.journal
        if not (journal and journal.record.exists()):
            self._check_room(in_this_process)  # before the folder is made
        if journal:
            self.claim = stack.enter_context(claimed(journal))
            if journal.record.exists():
                if not overwrite:
                    self.last = journal.read()
                    self.attrs = continue_run(journal, self.last, self.plan, self.attrs)
                self._check_room(in_this_process)

    @property
    def done(self) -> bool:
        """Whether the store already holds all that is asked for."""
        last, plan = self.last, self.plan
        if not (self.journal and last and last.finished and last.steps == plan.steps):
            return False
        stored = reader.open(self.journal.store)
        constants = all(
            group in stored and table.equals(stored[group].to_dataset())
            for group, table in plan.constants.items()
        )
        return constants and last.attrs["method"] == self.attrs["method"]

    def carry_out(self, backend: Backend, quiet: bool) -> xr.DataTree:
        signals, journal = Signals(), self.journal
        advice = (
            f" Run it again to carry on from the last commit in {journal.store}." if journal else ""
        )
        try:
            with (
                Display(_merged(self.plan.stages), self._step, quiet) as display,
                signals.listening(),
            ):
                losses = 0
                while True:
                    step = self._step
                    try:
                        return self._attempt(backend, signals, display)
                    except Lost as loss:
                        losses = 1 if self._step > step else losses + 1
                        if losses > MAX_FRUITLESS_LOSSES:
                            raise
                        display.say(f"{loss} Carrying on from step {self._step:,}.")
                        backend.release()
        except Stopped as stop:
            raise Stopped(f"{stop}{advice}") from stop.__cause__
        except OSError as error:
            if error.errno not in OUT_OF_RESOURCES:
                raise
            raise Stopped(f"Stopped: {error.strerror}.{advice}") from error

    @property
    def _step(self) -> int:
        return self.last.step if self.last else 0

    def _attempt(self, backend: Backend, signals: Signals, display: Display) -> xr.DataTree:
        plan, last = self.plan, self.last
        with signals.interruptible():
            if self.journal and last:
                state = plan.resume(read_state(self.journal.checkpoint(last.slot)), backend)
            else:
                state = plan.start(backend)
        commit = Commit(
            self.attrs, _merged(plan.stages), self._step, seconds=last.seconds if last else 0
        )
        writer = self._writer()
        try:
            loop = Loop(plan, writer, commit, state, backend, signals)
            loop.run(display)
            loop.finish()
        finally:
            self.last = writer.last
        return writer.result()

    def _writer(self) -> Writer:
        if self.journal is None:
            return MemoryWriter(self.plan)
        from dawf.store.writer import StoreWriter

        return StoreWriter(self.journal, self.claim, self.plan, self.last)

    def _check_room(self, in_this_process: bool) -> None:
        plan, stored = self.plan, self.last.lengths if self.last else {}
        records = sum(
            series.row_bytes * (series.length - stored.get(group, ("", 0))[1])
            for group, series in plan.series.items()
        )
        # A resident state is changed in place, and may live on other machines.
        state = plan.memory * (STATE_COPIES if not plan.resident else 1.3 if in_this_process else 0)
        require_memory(state, "The state of this run", "Make the run smaller.")
        if self.journal:
            require_disk(self.journal, records + 3 * plan.memory)
        else:
            remedy = (
                "Give it a `store`, or keep less (such as fewer `draws`, with a larger `thin`)."
            )
            require_memory(records + state, "The result of this run", remedy)


def _merged(stages: list[Stage]) -> list[tuple[str, int]]:
    runs = itertools.groupby(stages, lambda stage: stage.name)
    return [(name, sum(stage.steps for stage in run)) for name, run in runs]
