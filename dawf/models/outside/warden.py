"""A small process that starts solvers and outlives dawf, to end them even after a kill -9.

It is run as a script, so it imports only the standard library.
"""

import ctypes
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

PR_SET_CHILD_SUBREAPER = 36
ENDINGS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


def serve() -> None:
    """Each order on standard input gets two answers: the solver's id, and how it ended."""
    if sys.platform == "linux":  # orphans come to us, even those that left the solver's group
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGCHLD, *ENDINGS):
        signal.signal(number, lambda *_: None)
    folder = None
    try:
        while True:
            while not _wait(wakeup, None):
                pass
            order = pickle.load(sys.stdin.buffer)
            folder = order["folder"]
            _answer(_solve(wakeup, **order))
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # with nothing to flush to a reader that is gone


def _wait(wakeup: int, seconds: float | None) -> bool:
    """Until a child ends or dawf speaks, and whether it did. A signal to end is an EOFError."""
    ready = select.select([0, wakeup], [], [], seconds)[0]
    if wakeup in ready and set(os.read(wakeup, 4096)) & set(ENDINGS):
        raise EOFError
    return 0 in ready


def _solve(
    wakeup: int, command: list[str], folder: str, environment: dict[str, str], seconds: float | None
) -> int | OSError | None:
    """The exit status, the reason why it could not start, or None if it ran out of time."""
    try:
        with Path(folder, "stdout").open("wb") as out, Path(folder, "stderr").open("wb") as err:
            solver = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
    except OSError as error:
        _answer(None)
        return error
    try:
        _answer(solver.pid)
        began = time.monotonic()
        while solver.poll() is None:
            left = None if seconds is None else began + seconds - time.monotonic()
            if left is not None and left <= 0:
                return None
            if _wait(wakeup, left and min(left, 3600)):  # during a solve, it can only hang up
                raise EOFError
        return solver.returncode
    finally:
        end_group(solver.pid)
        solver.wait()
        _end_orphans()


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _end_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for status in Path("/proc").glob("[0-9]*/stat"):
                    with suppress(OSError):
                        if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                            os.kill(int(status.parent.name), signal.SIGKILL)
                time.sleep(0.001)


def _answer(message: Any) -> None:
    os.write(1, pickle.dumps(message))


if __name__ == "__main__":
    serve()
