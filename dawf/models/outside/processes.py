"""Running one command through this thread's warden."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from dawf.core.environment import ONE_THREAD
from dawf.core.errors import Stopped
from dawf.models.outside import warden

LAUNCHER_VARIABLES = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_")  # a solver is no rank of dawf's job

_own = threading.local()


def run_command(
    command: list[str], folder: Path, environment: dict[str, str], seconds: float | None
) -> int | None:
    """The exit status, or None after the time limit. Nothing that it started is left running."""
    current = getattr(_own, "warden", None)
    if not current or current.owner != os.getpid() or current.process.poll() is not None:
        current = _own.warden = Warden()
    inherited = {n: v for n, v in os.environ.items() if not n.startswith(LAUNCHER_VARIABLES)}
    outcome = current.carry_out(
        command=command,
        folder=str(folder),
        environment=ONE_THREAD | inherited | environment,
        seconds=seconds,
    )
    if isinstance(outcome, OSError):
        raise Stopped(f"{command[0]} cannot be started: {outcome.strerror}.")
    return outcome


class Warden:
    def __init__(self) -> None:
        self.owner = os.getpid()
        # In a session of its own, so that a signal to dawf's whole group spares it.
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._dismiss = weakref.finalize(self, _dismiss, self.process, self.owner)

    def carry_out(self, **order: Any) -> Any:
        orders, answers, solver = self.process.stdin, self.process.stdout, None
        assert orders
        assert answers
        try:
            pickle.dump(order, orders)
            orders.flush()
            solver = pickle.load(answers)
            return pickle.load(answers)
        except BaseException as error:
            if solver:
                warden.end_group(solver)
            self._dismiss()
            if isinstance(error, EOFError | BrokenPipeError):
                raise Stopped("The process that watches the solver was ended.") from None
            raise


def _dismiss(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if owner == os.getpid():
        process.terminate()  # a forked process may hold its input open
        with suppress(BrokenPipeError), process:
            pass
