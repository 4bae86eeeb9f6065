"""Any program as a model."""

import errno
import functools
import inspect
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.random import Generator

from dawf.core.errors import InputError, SolveFailed, Stopped, TimedOut
from dawf.core.model import was_cut_short
from dawf.core.settings import Natural, Positive, keywords, validated
from dawf.models.outside.bridge import Bridge
from dawf.models.outside.files import Output
from dawf.models.outside.inputs import Inputs
from dawf.models.outside.processes import run_command

CANNOT_RUN = (126, 127)  # as a shell or the loader reports a program or a library that is not there
LEAST_DISK = 2**20
LOG_TAIL = 2000
NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)]


class Executable(Bridge):
    """A program that serves as `forward`, `log_likelihood`, `advance` or `observe`.

    Each solve runs `command`, a list of arguments, in a new folder. That holds copies of `files`,
    the `templates` (name: template file) filled in, and the `arrays` (name: what to write).
    Arguments and templates may use {{ name }} for a parameter, and for t0, t1, seed and rows.
    Paths are relative to `folder`.

    `output` is the file to read, by default the standard output; "out.csv:a,b" takes some of its
    columns, and a mapping names a file for each variable. `derived` names further outputs.

    A solve fails if the program does, or outlasts `seconds`, or its output is unfit. The folders
    of the first `keep_failed` go to `failed`. The others are made in `scratch`, and removed.
    """

    @keywords
    def __init__(
        self,
        *,
        command: Sequence[Any],
        templates: Mapping[str, Any] | None = None,
        arrays: Mapping[str, str] | None = None,
        files: Sequence[Any] = (),
        output: str | Mapping[str, str] = "stdout",
        derived: Mapping[str, str] | None = None,
        seconds: float | None = None,
        environment: Mapping[str, Any] | None = None,
        folder: str | os.PathLike[str] = ".",
        scratch: str | os.PathLike[str] | None = None,
        failed: str | os.PathLike[str] = "failed-solves",
        keep_failed: int = 10,
    ) -> None:
        here = validated(folder, Path, "folder").expanduser().absolute()
        self.inputs = Inputs(here, command, templates or {}, arrays or {}, files)
        output = validated(output, str | dict[str, str], "output")
        self.output = Output.parse(output) if isinstance(output, str) else _outputs(output)
        self.derived = _outputs(validated(derived or {}, dict[str, str], "derived"))
        self.seconds = validated(seconds, Positive | None, "seconds")
        given = validated(environment or {}, dict[str, Any], "environment")
        self.environment = {name: str(each) for name, each in given.items()}
        self.scratch = scratch and here / validated(scratch, Path, "scratch").expanduser()
        self.failed = here / validated(failed, Path, "failed").expanduser()
        self.keep_failed, self._made = validated(keep_failed, Natural, "keep_failed"), time.time()

    @property
    def __signature__(self) -> inspect.Signature:
        """It takes a generator, or the rows of the data, only if it uses them."""
        used = {
            "given": True,
            "rows": "rows" in self.inputs.used,
            "rng": "seed" in self.inputs.used,
        }
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in used if used[name]])

    def reads(self, name: str) -> bool:
        return name in self.inputs.used

    def __call__(
        self, given: Any, *more: Any, rows: Any = None, rng: Generator | None = None
    ) -> Any:
        known: dict[str, Any] = {"seed": int(rng.integers(1, 2**31))} if rng else {}
        if len(more) == 2:
            known |= {"t0": more[0], "t1": more[1]}
        elif (rows := more[0] if more else rows or self.rows) is not None:
            known["rows"] = rows
        attempt = functools.partial(self._attempt, given, more, known)
        try:
            return attempt(last=False)
        except TimedOut:
            raise
        except (SolveFailed, InputError):
            pass  # a script may hide that its child was killed. A real failure happens again.
        return attempt(last=True)

    def _attempt(self, given: Any, more: Any, known: dict[str, Any], last: bool) -> Any:
        try:
            folder = Path(tempfile.mkdtemp(prefix="dawf-solve-", dir=self.scratch or None))
        except OSError as error:
            raise Stopped(f"No folder can be made for a solve: {error}.") from None
        try:
            command = self._prepare(folder, given, known)
            try:
                self._run(command, folder)
                return self._read(folder, given, more)
            except (SolveFailed, InputError) as error:
                log = _log(folder)
                if any(text in log for text in NO_ROOM):
                    raise Stopped(f"The solver ran out of disk: {log.splitlines()[-1]}") from None
                error.add_note(f"Its log ends:\n{log}" if log else "It printed nothing.")
                if last or isinstance(error, TimedOut):
                    self._keep(folder, command, error)
                raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, folder: Path, given: Any, known: dict[str, Any]) -> list[str]:
        try:
            command = self.inputs.write(folder, given, known)
            named = self.output.values() if isinstance(self.output, dict) else [self.output]
            for output in (*named, *self.derived.values()):
                output.mark_stale(folder)
        except OSError as error:  # which is no fault of these parameters
            raise Stopped(f"The solver's inputs cannot be written: {error}.") from None
        return command

    def _run(self, command: list[str], folder: Path) -> None:
        status = run_command(command, folder, self.environment, self.seconds)
        if shutil.disk_usage(folder.parent).free < LEAST_DISK:  # its output may be cut short
            raise Stopped(f"The disk at {folder.parent} is full. Free some, or set `scratch`.")
        if status is None:
            raise TimedOut(f"The solve outlasted its time limit of {self.seconds:g} s.")
        if status:
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            words = "".join(f": {line}" for line in _log(folder).splitlines()[-1:])
            message = f"{Path(command[0]).name} ended with {ending}{words}".rstrip(".") + "."
            outside = was_cut_short(subprocess.CalledProcessError(status, command))
            raise (Stopped if outside or status in CANNOT_RUN else SolveFailed)(message)

    def _read(self, folder: Path, given: Any, more: Any) -> Any:
        if isinstance(self.output, dict):
            result: Any = {name: each.read(folder) for name, each in self.output.items()}
        else:
            result = self.output.read(folder)
        result = self.finished(result, given, more)
        if not self.derived or more:
            return result
        return result, {name: each.read(folder) for name, each in self.derived.items()}

    def _keep(self, folder: Path, command: list[str], error: Exception) -> None:
        """Workers claim numbered places, and those of earlier runs give way."""
        for number in range(self.keep_failed):
            place = self.failed / f"solve-{number}"
            with suppress(OSError):
                if (place / "failure.txt").stat().st_mtime < self._made:
                    shutil.rmtree(place)
            with suppress(OSError):
                place.mkdir(parents=True)
                shutil.copytree(folder, place, symlinks=True, dirs_exist_ok=True)
                (place / "failure.txt").write_text(f"{shlex.join(command)}\n{error}\n", "utf-8")
                error.add_note(f"Its files are kept in {place}.")
                return


def _outputs(named: dict[str, str]) -> dict[str, Output]:
    return {name: Output.parse(text) for name, text in named.items()}


def _log(folder: Path) -> str:
    """The end of the solver's standard error, or else of its standard output."""
    for name in ("stderr", "stdout"):
        with suppress(OSError), (folder / name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL))
            if text := file.read().decode(errors="replace").strip():
                return text
    return ""
