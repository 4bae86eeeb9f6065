"""Within a batch job: run the command, stop it before the wall time, and requeue.

python -m dawf.app.batch_job STORE resume|OVERWRITTEN COMMAND...

OVERWRITTEN is the `mark` of the store that the job was submitted to replace.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType

from dawf.core.errors import Stopped
from dawf.store.journal import Journal


def supervise(store: Path, overwritten: str | None, command: list[str]) -> int:
    journal, received = Journal(store), set()
    # A requeued job must carry on its own run, but still replace the old one.
    requeued = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    overwrite = bool(overwritten) and (not requeued or overwritten == journal.mark())
    before = journal.read() if journal.record.exists() else None
    process = subprocess.Popen([*command, *["--overwrite"] * overwrite])

    def pass_on(number: int, frame: FrameType | None) -> None:
        received.add(number)
        process.send_signal(signal.SIGUSR1)  # launchers forward this one, and die of SIGTERM

    signal.signal(signal.SIGUSR1, pass_on)
    signal.signal(signal.SIGTERM, pass_on)
    status = process.wait()

    after = journal.read() if journal.record.exists() else None
    stopped = signal.SIGUSR1 in received or status == Stopped.exit_status
    if status == 0 or signal.SIGTERM in received or not stopped:
        return status  # finished, failed, or in SLURM's own hands
    if (
        not after
        or after == before
        or after.step <= (before.step if before and not overwrite else -1)
    ):
        print(
            "Giving up: a whole job made no progress. Ask for a longer walltime.", file=sys.stderr
        )
        return 1
    print(f"Requeueing at step {after.step:,} of {after.steps:,}.", file=sys.stderr, flush=True)
    if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode:
        print(
            "This site does not let the job requeue. Submit it again to carry on.", file=sys.stderr
        )
    return Stopped.exit_status


if __name__ == "__main__":
    _, store, mode, *command = sys.argv
    sys.exit(supervise(Path(store), None if mode == "resume" else mode, command))
