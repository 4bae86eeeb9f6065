"""Runs a peer library in an environment of its own, on the same core as dawf.

A script in peer_scripts/ reads one JSON value from standard input, and prints one as its last line.
"""

import json
import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dawf.core.environment import ONE_THREAD

SCRIPTS = Path(__file__).resolve().parent / "peer_scripts"
ENVIRONMENTS = Path(__file__).resolve().parents[1] / ".peers"


def pin_to_one_core() -> None:
    """Keep this thread, and every thread and process that it starts, on one core."""
    if not hasattr(os, "sched_setaffinity"):
        sys.exit("The benchmarks pin both sides to one core, which needs Linux.")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def environment(name: str, requirements: Sequence[str]) -> Path:
    """The Python of .peers/<name>, which is built on first use and when `requirements` change."""
    folder = ENVIRONMENTS / name
    python, record = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if not (python.exists() and record.exists() and record.read_text() == wanted):
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, *requirements], check=True)
        # Written last, so that an interrupted install starts again.
        record.write_text(wanted)
    return python


def run_peer(name: str, requirements: Sequence[str], script: str, job: Any) -> Any:
    """The answer of peer_scripts/<script> to `job`. The peer alone is pinned by this call."""
    finished = subprocess.run(
        [environment(name, requirements), SCRIPTS / script],
        input=json.dumps(job),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | ONE_THREAD,
        preexec_fn=pin_to_one_core,
    )
    return json.loads(finished.stdout.splitlines()[-1])
