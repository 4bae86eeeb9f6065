"""Kill runs at random instants, and check that nothing committed is lost and the bits are the same.

    python cluster/soak.py [--kills 100] [--folder ON_THE_FILE_SYSTEM_TO_TEST]

Each run is started again, on a random backend, until it finishes. Then the next one begins.
"""

import argparse
import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

import dawf
from dawf.store.journal import Journal

# A sampler, a filter whose members stay on the workers, and a sweep.
CASES = [
    (
        "white-noise-forcing",
        "problem.kmax=4",
        "problem.grid=12",
        "method.draws=2500",
        "method.thin=4",
    ),
    (
        "lorenz96",
        "problem.size=24000",
        "problem.cycles=200",
        "problem.spacing=100",
        "problem.noise=50",
    ),
    ("enkf-dimension", "sweep.replicates=15"),
]


def launch(case: tuple[str, ...], store: Path, backend: str) -> subprocess.Popen:
    changes = [f"--set={each}" for each in (*case[1:], "figures.function=''")]
    command = [
        sys.executable,
        "-m",
        "dawf",
        "run",
        case[0],
        f"--out={store}",
        "--workers=2" if backend == "dask" else f"--backend={backend}",
    ]
    return subprocess.Popen([*command, *changes], stderr=subprocess.DEVNULL, start_new_session=True)


def committed(store: Path) -> int:
    journal = Journal(store)
    return journal.read().step if journal.record.exists() else -1


def check_rows(store: Path, expected: xr.DataTree) -> None:
    """What is committed must be the beginning of what an undisturbed run gives."""
    found = dawf.open(store)
    for group, (dim, length) in Journal(store).read().lengths.items():
        rows = {dim: slice(length)}
        xr.testing.assert_equal(
            *(tree[group].to_dataset().isel(rows) for tree in (found, expected))
        )


def soak(case: tuple[str, ...], folder: Path, kills: int) -> int:
    """Kill one run up to `kills` times, and return how often that was."""
    reference, store, done = folder / f"{case[0]}.zarr", folder / "killed.zarr", 0
    if not reference.exists() and launch(case, reference, "serial").wait():
        sys.exit(f"{case[0]} does not run.")
    expected = dawf.open(reference)
    while True:
        before, process = committed(store), launch(case, store, random.choice(["serial", "dask"]))
        # Most of a second's wait would fall in the imports, so count from the claim on the store.
        while process.poll() is None and not any(
            f" {process.pid} " in text for text in claims(store)
        ):
            time.sleep(0.005)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(random.uniform(0, 3.5) if done < kills else None)
        if process.poll() is not None:
            break
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        done += 1
        if committed(store) < before:
            sys.exit(f"A kill took {case[0]} back from step {before} to {committed(store)}.")
        if committed(store) >= 0:
            check_rows(store, expected)
    if process.returncode:
        sys.exit(f"{case[0]} failed to carry on, with status {process.returncode}.")
    xr.testing.assert_equal(dawf.open(store), expected)
    shutil.rmtree(store)
    print(f"{case[0]}: the same bits after {done} kills", flush=True)
    return done


def claims(store: Path) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return [claim.read_text() for claim in Journal(store).folder.glob("claim-*")]
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--folder")
    options = parser.parse_args()
    left, cases = options.kills, itertools.cycle(CASES)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        while left:
            left -= soak(next(cases), Path(folder), min(left, max(3, options.kills // 10)))
    print(f"{options.kills} kills, and nothing lost.")


if __name__ == "__main__":
    main()
