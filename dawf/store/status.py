"""The progress and health of a store, from its commit record alone."""

import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from dawf.store.claim import is_claimed
from dawf.store.journal import Journal


def status(store: Path) -> dict[str, Any]:
    journal = Journal(store)
    commit = journal.read()
    left = commit.seconds / commit.step * (commit.steps - commit.step) if commit.step else None
    unfinished = "running" if is_claimed(journal.folder) else "stopped"
    return {
        "state": "finished" if commit.finished else unfinished,
        "method": commit.attrs["method"],
        "seed": commit.attrs["seed"],
        "stage": None if commit.finished else stage_at(commit.stages, commit.step)[0],
        "step": commit.step,
        "steps": commit.steps,
        "stored": dict(sorted(commit.lengths.values())),  # the longest along each dimension
        "seconds": commit.seconds,
        "seconds_left": left,
        "seconds_since_commit": time.time() - journal.record.stat().st_mtime,
        "health": commit.health,
        "summary": commit.attrs.get("summary", []),
        "warnings": commit.attrs.get("warnings", []),
    }


def as_lines(report: dict[str, Any]) -> list[str]:
    lengths = [f"{length:,} along {dim}" for dim, length in report["stored"].items() if length]
    stored = [f"Stored: {', '.join(lengths)}"] if lengths else []
    opening = f"{report['method']['name']}, {report['state']} after {clock(report['seconds'])}"
    if report["state"] == "finished":
        warnings = [f"Warning: {message}" for message in report["warnings"]]
        return [opening, *stored, *report["summary"], *warnings]
    progress = f"Progress: {report['stage']}, step {report['step']:,} of {report['steps']:,}"
    if report["seconds_left"]:
        progress += f", about {clock(report['seconds_left'])} left"
    health = [
        f"{name.replace('_', ' ').capitalize()}: {value:{',' if isinstance(value, int) else '.3f'}}"
        for name, value in report["health"].items()
    ]
    closing = f"Last commit: {clock(report['seconds_since_commit'])} ago"
    if report["state"] == "stopped":
        closing += ". Repeat the command to carry on."
    return [opening, progress, *stored, *health, closing]


def stage_at(stages: Sequence[tuple[str, int]], step: int) -> tuple[str, int]:
    """The stage that `step` belongs to, and the step at which it ends."""
    end = 0
    for name, steps in stages:
        end += steps
        if step < end:
            return name, end
    return "finishing", end


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e10))))
