"""Every benchmark, as Markdown tables: python benchmarks/run.py [NAME ...] [--sizes small usual]

A NAME is a group of cases, a part of a case's name, or one of the longer scripts. Each case runs in
a process of its own, on one core, after a smaller run that loads the compiled code.
"""

import argparse
import importlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

from peers import ONE_THREAD, pin_to_one_core
from timing import SIZES, Timing

GROUPS = ("methods", "growth", "peers", "models", "files")
SCRIPTS = (
    "start_up",
    "navier_stokes",
    "time_to_ess",
    "gradient",
    "scattered",
    "chemotaxis",
    "large_states",
)


def measure(group: str, name: str, size: int) -> Timing:
    [case] = [each for each in importlib.import_module(f"cases.{group}").CASES if each.name == name]
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = case.function(size)
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return found._replace(peak=found.peak or 1024 * own)


def cell(found: Timing) -> str:
    times = f"{found.seconds:.3g} s" + (f", CLI {found.command:.3g} s" if found.command else "")
    ratio = found.seconds / found.other
    against = f"{ratio:.3g}× as long" if ratio > 1 else f"{1 / ratio:.3g}× faster"
    return f"{times}; {against}; {found.peak / 1e6:.0f} MB"


def table(group: str, names: list[str], sizes: list[str]) -> None:
    module = importlib.import_module(f"cases.{group}")
    cases = [each for each in module.CASES if group in names or any(n in each.name for n in names)]
    if cases:
        print(f"\n{module.__doc__.strip()}\n\n| case | sizes | against | {' | '.join(sizes)} |")
        print("|---" * (3 + len(sizes)) + "|")
    for case in cases:
        chosen, cells = [case.sizes[SIZES.index(size)] for size in sizes], []
        for size in chosen:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                cells.append(cell(pool.submit(measure, group, case.name, size).result()))
        listed = f"{', '.join(f'{size:,}' for size in chosen)} {case.unit}"
        print(f"| {case.name} | {listed} | {case.against} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*GROUPS, *SCRIPTS])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    pin_to_one_core()
    os.environ.update(ONE_THREAD)
    print("Each cell: dawf's time; that beside the peer's or the floor's; dawf's peak memory.")
    for group in GROUPS:
        table(group, [name for name in options.names if name not in SCRIPTS], options.sizes)
    scripts = [Path(__file__).with_name(f"{name}.py") for name in SCRIPTS if name in options.names]
    missed = [each.stem for each in scripts if subprocess.run([sys.executable, each]).returncode]
    if missed:
        sys.exit(f"Targets were missed in: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
