"""What the benchmarks share."""

import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

SIZES = ("small", "usual", "large")
REPEATS, SECONDS = 5, 0.04

# A child's peak memory includes its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
    words = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "dawf", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"dawf {arguments} failed:\n{done.stderr}")
    taken, kilobytes = done.stdout.split()[-2:]
    return float(taken), 1024 * int(kilobytes)
