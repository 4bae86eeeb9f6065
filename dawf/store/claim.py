"""One writer at a time, on file systems whose locks may be missing, or outlive a dead node.

A claim is a numbered file, made exclusively, and the highest number holds. On its own machine a
writer is known to be alive by its process; elsewhere, by the heartbeat of its file.
"""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType

import psutil

from dawf.core.errors import InputError, Stopped

HEARTBEAT = 2.0  # seconds
SILENCE = 20.0  # for which another machine's claim is watched, since clocks may disagree
LONG_DEAD = 900.0
# A thread would fall silent in a solve that holds the GIL. The pipe closes when the writer ends.
BEAT = 'trap "" HUP INT TERM USR1; while touch -c "$1"; sleep "$2"; do :; done & cat; kill -9 0'


class Claim:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __enter__(self) -> "Claim":
        while True:
            claims = _claims(self.folder)
            if claims and _is_live(claims[-1], watch=True):
                raise InputError(
                    f"Another run is writing to {self.folder.parent}. Wait for it, or stop it."
                )
            self.path = self.folder / f"claim-{_number(claims[-1]) + 1 if claims else 0}"
            with suppress(FileExistsError), self.path.open("x") as file:
                file.write(f"{_machine()} {os.getpid()} {_birth(os.getpid())}")
                break
        for old in claims:
            old.unlink(missing_ok=True)
        self._text = self.path.read_text()
        self._heart = subprocess.Popen(
            ["sh", "-c", BEAT, "sh", self.path, str(HEARTBEAT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        with self._heart, suppress(ProcessLookupError):
            os.killpg(self._heart.pid, signal.SIGKILL)
        with suppress(Stopped):
            self.check()
            self.path.unlink()

    def check(self) -> None:
        """Before each write: a writer that was frozen, and taken for dead, must not carry on."""
        with suppress(FileNotFoundError):
            if _claims(self.folder)[-1:] == [self.path] and self.path.read_text() == self._text:
                return
        raise Stopped(f"Another run has taken over {self.folder.parent}.")


def is_claimed(folder: Path) -> bool:
    return any(_is_live(claim, watch=False) for claim in _claims(folder)[-1:])


def _claims(folder: Path) -> list[Path]:
    return sorted(folder.glob("claim-*[0-9]"), key=_number)


def _number(claim: Path) -> int:
    return int(claim.name.rpartition("-")[2])


def _is_live(claim: Path, watch: bool) -> bool:
    try:
        machine, *process = claim.read_text().split(" ")
        if machine == _machine() and len(process) == 2:
            return _birth(int(process[0])) == process[1]
        first, deadline = _last_beat(claim), time.monotonic() + SILENCE
        if not watch or time.time() - first > LONG_DEAD:
            return time.time() - first < 3 * SILENCE
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT / 8)
            if _last_beat(claim) != first:
                return True
    except FileNotFoundError:
        pass
    return False


def _last_beat(claim: Path) -> float:
    with claim.open("rb") as file:  # opening makes NFS look afresh
        return os.fstat(file.fileno()).st_mtime


def _machine() -> str:
    """Containers on one host may share its name, but not its processes."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}:{namespace.stat().st_ino if namespace.exists() else 0}"


def _birth(pid: int) -> str | None:
    """Tells a process from a later one with its number, whatever is done to the clock."""
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE
        return f"{process.create_time() - psutil.boot_time():.2f}" if alive else None
    except psutil.NoSuchProcess:
        return None
