"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

SIZES = ("small", "usual", "large")
REPEATS, SECONDS = 5, 0.04


class Timing(NamedTuple):
    seconds: float
    other: float
    """The peer's, or the floor's."""
    command: float | None = None
    """The same work from the command line."""
    peak: float | None = None
    """In bytes. By default, that of the case's whole process."""


class Case(NamedTuple):
    name: str
    function: Callable[[int], Timing]
    sizes: tuple[int, int, int]
    unit: str
    against: str


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def best_seconds(call: Callable[[], Any]) -> float:
    """The first call, which plans and compiles, is left out. Slow calls are repeated less."""
    call()
    if (once := seconds(call)) > 0.5:
        return once
    calls = 1 + int(SECONDS / once)
    return min(timeit.repeat(call, number=calls, repeat=REPEATS)) / calls


def command(*arguments: Any) -> tuple[float, float]:
    """The seconds and the peak bytes of a dawf command."""
    began, words = time.perf_counter(), [sys.executable, "-m", "dawf", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=log, stderr=log).pid, 0)
        if status:
            raise RuntimeError(f"{words} failed:\n{log.seek(0) or log.read()}")
    return time.perf_counter() - began, 1024 * usage.ru_maxrss
