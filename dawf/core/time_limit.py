"""A time limit on solves. Only a process can be stopped from outside, so they run in one."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from dawf.core.arrays import positive_number
from dawf.core.errors import InputError, SolveFailed, Stopped, TimedOut
from dawf.core.model import Failure, Wrapper, was_cut_short
from dawf.core.threads import one_thread


def time_limited(function: Callable[..., Any], *, seconds: float) -> Callable[..., Any]:
    """The same model, but a call that outlasts `seconds` is ended, with all that it started.

    That is a failed solve, and marks the run as not reproducible. So is a crash, which then no
    longer takes the worker with it.
    """
    return TimeLimited(function, positive_number(seconds, "`seconds`"))


class TimeLimited(Wrapper):
    def __init__(self, function: Callable[..., Any], seconds: float) -> None:
        super().__init__(function)
        self.seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, float]]:
        return type(self), (self.__wrapped__, self.seconds)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        process = self._process or self._start()
        try:
            self._pipe.send((args, kwargs))
            if not self._pipe.poll(self.seconds):
                raise TimedOut(f"The solve outlasted its time limit of {self.seconds:g} s.")
            succeeded, outcome = self._pipe.recv()
        except BaseException as error:
            self._process = None
            if isinstance(error, EOFError | ConnectionError):
                error = subprocess.CalledProcessError(process.wait(), "the model")
            self._end()
            raise error from None
        if not succeeded:
            raise outcome
        return outcome

    def _start(self) -> "subprocess.Popen[bytes]":
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=environment, start_new_session=True
            )
        self._end = weakref.finalize(self, _end_group, process)
        self._pipe.send((cloudpickle.dumps(self.__wrapped__), self.seconds))
        try:
            self._pipe.recv()  # imports do not count against the limit
        except EOFError:
            raise Stopped(
                f"The model's process ended on starting, with status {process.wait()}."
            ) from None
        self._process = process
        return process


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _serve(pipe: Connection) -> None:
    threading.Thread(target=_die_with, args=(os.getppid(),), daemon=True).start()
    payload, seconds = pipe.recv()
    function = pickle.loads(payload)
    pipe.send(None)
    while True:
        args, kwargs = pipe.recv()
        signal.alarm(int(min(seconds, 1e8)) + 60)  # if the parent is gone and the GIL is held
        try:
            pipe.send((True, function(*args, **kwargs)))
        except (Exception, SystemExit) as error:
            kind: type[Exception] = InputError if isinstance(error, InputError) else SolveFailed
            kind = Stopped if was_cut_short(error) else kind
            failure = kind(f"{type(error).__name__}: {error}")
            failure.add_note(Failure("", error).report)
            pipe.send((False, failure))
        signal.alarm(0)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    with one_thread():
        try:
            _serve(Connection(int(sys.argv[1])))
        except (EOFError, ConnectionError):
            os.killpg(0, signal.SIGKILL)
