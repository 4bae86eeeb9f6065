"""Showing how far a run is: a bar on a terminal, and plain lines in a log."""

import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from dawf.store.status import clock, stage_at

FIRST_LINE_GAP = 5.0  # seconds
LONGEST_LINE_GAP = 300.0
SMOOTHED_ROUNDS = 16


class Display:
    def __init__(self, stages: Sequence[tuple[str, int]], step: int, quiet: bool) -> None:
        self.stages, self.steps = stages, sum(steps for _, steps in stages)
        self.console = Console(stderr=True, quiet=quiet)
        self.live = self.console.is_terminal or self.console.is_jupyter
        self.bar = Progress(
            TextColumn("{task.description:>9}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            disable=quiet or not self.live,
            refresh_per_second=2,
        )
        self.task = self.bar.add_task("starting", total=self.steps, completed=step, left="")
        self.began, self.next_line, self.stage, self.rounds = time.monotonic(), 0.0, "", 0
        self.pace = 0.0

    def __enter__(self) -> "Display":
        self.bar.start()
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self.live:
            self.bar.stop()

    def say(self, message: str) -> None:
        self.console.out(message, highlight=False)

    def show(self, step: int, seconds_per_step: float, health: dict[str, Any] | None) -> None:
        """`health` stands in for the time left, when that cannot be known."""
        stage, _ = stage_at(self.stages, step)
        self.rounds += 1
        # The first rounds are short, and may include compilation.
        known = self.rounds > 2 and step < self.steps
        self.pace += (seconds_per_step - self.pace) / min(max(1, self.rounds - 2), SMOOTHED_ROUNDS)
        left = f"{clock((self.steps - step) * self.pace)} left" if known else ""
        if health:
            left = ", ".join(
                f"{name.replace('_', ' ')} {value:,.6g}" for name, value in health.items()
            )
        self.bar.update(self.task, completed=step, description=stage, left=left)
        elapsed = time.monotonic() - self.began
        if not self.live and (stage != self.stage or elapsed >= self.next_line):
            done = f"{stage}: step {step:,} of {self.steps:,} ({step / self.steps:.0%})"
            done = f"{stage}: step {step:,}" if health else done
            self.console.out(f"[{clock(elapsed)}] {done}{left and ', '}{left}", highlight=False)
            self.next_line = elapsed + min(max(FIRST_LINE_GAP, elapsed / 4), LONGEST_LINE_GAP)
        self.stage = stage
