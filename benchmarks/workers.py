"""The main job on one Dask worker and on two, streamed to a store."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dawf.store.status import status


def timed(workers: int, draws: int) -> tuple[float, float, float]:
    """Seconds for the whole command, seconds from its first step to its last, and MB stored."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "run.zarr")
        options = [f"--out={store}", f"--workers={workers}", f"--set=method.draws={draws}"]
        began = time.perf_counter()
        command = [sys.executable, "-m", "dawf", "run", "white-noise-forcing", *options]
        subprocess.run(command, check=True, capture_output=True)
        whole = time.perf_counter() - began
        size = sum(file.stat().st_size for file in store.rglob("*"))
        return whole, status(store)["seconds"], size / 1e6


def main() -> None:
    timed(1, 10)  # compilation
    for draws in (1000, 5000):
        one, two = timed(1, draws), timed(2, draws)
        print(
            f"{draws} draws, {two[2]:.0f} MB. Whole command: {one[0]:.1f} s and {two[0]:.1f} s "
            f"({one[0] / two[0]:.2f}×). Without start-up and figures: {one[1]:.1f} s and "
            f"{two[1]:.1f} s ({one[1] / two[1]:.2f}×)."
        )


if __name__ == "__main__":
    main()
