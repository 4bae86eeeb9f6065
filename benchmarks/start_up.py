"""How soon the command answers, on all the cores: python benchmarks/start_up.py"""

import os
import subprocess
import sys
import tempfile
import time

from timing import best_seconds

DAWF = [sys.executable, "-m", "dawf"]
HELP_TARGET, PROGRESS_TARGET = 0.3, 3.0


def first_progress(*arguments: str) -> float:
    """The seconds until the first step is reported, in a second run."""
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            began, command = time.perf_counter(), [*DAWF, "run", *arguments, "--out=run.zarr"]
            with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
                next(line for line in run.stderr if ": step " in line)
                seconds = time.perf_counter() - began
                run.terminate()
                run.communicate()
    return seconds


def main() -> None:
    os.sched_setaffinity(0, range(os.cpu_count()))
    shown = best_seconds(lambda: subprocess.run([*DAWF, "--help"], capture_output=True, check=True))
    print(f"dawf --help: {shown:.2f} s")
    waits = []
    for arguments in (
        ["lorenz96"],
        ["starter-function"],
        ["white-noise-forcing", "--set=problem.kmax=4"],
    ):
        waits.append(first_progress(*arguments))
        print(f"dawf run {' '.join(arguments)}: progress after {waits[-1]:.1f} s")
    if shown > HELP_TARGET or max(waits) > PROGRESS_TARGET:
        sys.exit("The command is too slow to answer.")


if __name__ == "__main__":
    main()
