"""Calling a user's function: batches, shapes, and what counts as a failed solve."""

import errno
import functools
import inspect
import resource
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array, real_array, same
from dawf.core.errors import DawfError, InputError, Stopped, TimedOut
from dawf.core.settings import Count, validated
from dawf.core.variables import LABELLED, Variable

Generators = Callable[[int], Generator | None] | None
"""A stochastic model's generator, for the batch that begins at a given row."""

MESSAGE_LENGTH = 300
SPAWNING_SECONDS = 1e-4  # no solve that starts a process is quicker
OUT_OF_RESOURCES = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.EAGAIN,
    errno.EIO,
    errno.ESTALE,
}
OUTSIDE_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1)


def batched(function: Callable[..., Any] | None = None, *, size: int = 64) -> Any:
    """Mark a function that takes and returns a leading member axis, of at most `size` members.

    Use it as `batched(f)`, `@batched` or `@batched(size=8)`.
    """
    if function is None:
        return functools.partial(batched, size=size)

    @functools.wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    vars(marked)["batch_size"] = validated(size, Count, "size")
    return marked


class Wrapper:
    """Stands in for a model function, with its signature and its batches."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.batch_size = function, getattr(function, "batch_size", None)


def was_cut_short(error: BaseException | None) -> bool:
    """Whether the cause lies outside the model. To reject such a solve would bias the answer."""
    if error is None:
        return False
    if isinstance(error, subprocess.CalledProcessError):
        # A shell reports a signal as 128 plus its number.
        return any(error.returncode in (-number, 128 + number) for number in OUTSIDE_SIGNALS)
    return (
        isinstance(error, MemoryError | ConnectionError | KeyboardInterrupt | Stopped)
        or (isinstance(error, OSError) and error.errno in OUT_OF_RESOURCES)
        or was_cut_short(error.__cause__ or error.__context__)
    )


class Failure:
    """Why a solve failed. Only its text travels, since an exception need not pickle."""

    def __init__(self, message: str, details: BaseException | str | None = None) -> None:
        self.message, self._details = message[:MESSAGE_LENGTH], details or message
        self.refusal = details if isinstance(details, InputError) else None
        """Set if the result, or the input, was malformed."""

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.message, self.report)

    @property
    def timed_out(self) -> bool:
        return self.message.startswith(TimedOut.__name__)

    @property
    def report(self) -> str:
        """With the model's own traceback, if it raised."""
        if isinstance(error := self._details, str):
            return error
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        if isinstance(error, DawfError) and hasattr(error, "__notes__"):
            own_frames = None  # it ran in another process, and the notes tell what happened there
        return "".join(traceback.format_exception(type(error), error, own_frames)).rstrip()


class Solves(NamedTuple):
    """What a model gave for some members. The rows of those that raised are NaN."""

    output: Array
    derived: dict[str, Array]
    errors: dict[int, Failure]

    @staticmethod
    def join(parts: Sequence["Solves"]) -> "Solves":
        whole, start = Solves(np.concatenate([part.output for part in parts]), {}, {}), 0
        for part in parts:
            for name, values in part.derived.items():
                whole.room_for(name, values.shape[1:])[start : start + len(values)] = values
            whole.errors.update({start + row: error for row, error in part.errors.items()})
            start += len(part.output)
        return whole

    def room_for(self, name: str, shape: tuple[int, ...]) -> Array:
        if name not in self.derived:
            self.derived[name] = np.full((len(self.output), *shape), np.nan)
        return self.derived[name]


Solver = Callable[[Array, Generators], Solves]


class Model:
    """A user's function, plain or batched, behind one batched call that survives its failures."""

    def __init__(
        self,
        function: Callable[..., Any],
        role: str,
        unpack: Callable[[Array], Any],
        result: Variable | None,
        pack: Callable[[Any, Array], Array] | None = None,
    ) -> None:
        """`unpack` turns flat inputs into the function's argument, and `pack` a structured result
        into an array, given those inputs. `result` describes one output; None means a value for
        each row of the function's second argument."""
        if not callable(function):
            raise InputError(f"`{role}` must be a function, not {type(function).__name__}.")
        self.function, self.role, self.result = function, role, result
        self.unpack, self.pack = unpack, pack
        self.batch_size: int | None = getattr(function, "batch_size", None)
        self.stochastic = declares(function, "rng")
        self.matrix: Any = None
        """Set if the function only multiplies by it."""
        self._reaped, self._usual_gaps = _reaped(), 1.0

    def solve(self, inputs: Array, generators: Generators, *args: Any) -> Solves:
        """`inputs` is (member, flat). `args` follow the input in each call."""
        count, size = len(inputs), self.batch_size
        shape = (len(args[0]),) if self.result is None else self.result.shape
        solves = Solves(np.empty((count, *shape)), {}, {})
        for first in range(0, count, size or 1):
            rows = slice(first, min(first + size, count)) if size else first
            rng = generators(first) if self.stochastic and generators else None
            before, began = rng and rng.bit_generator.state, time.perf_counter()
            self._solve_into(solves, rows, inputs, rng, args)
            if time.perf_counter() - began > SPAWNING_SECONDS and self._in_doubt(solves, rows):
                if rng and before:
                    rng.bit_generator.state = before
                for member in range(first, first + (size or 1)):
                    solves.errors.pop(member, None)
                self._solve_into(solves, rows, inputs, rng, args)
        return solves

    def _in_doubt(self, solves: Solves, rows: int | slice) -> bool:
        """Whether a model that runs other programs has failed, and so must be tried once more.

        It may have taken a solver that was killed from outside for one that failed. A real failure
        happens again.
        """
        reaped, self._reaped = self._reaped, _reaped()
        if reaped == self._reaped or any(each.timed_out for each in solves.errors.values()):
            return False
        gaps = np.isnan(solves.output[rows]).mean()  # masked cells are always NaN
        self._usual_gaps, usual = min(gaps, self._usual_gaps), self._usual_gaps
        return gaps > (usual if usual < 1 else 0)  # until a solve has worked, any gap is suspect

    def check_batching(self, inputs: Array, *args: Any) -> None:
        """A mix-up of axes in a batched function would otherwise go unnoticed."""
        if (self.batch_size or 1) == 1 or self.stochastic or len(inputs) < 2:
            return
        whole = Solves.join([self.solve(row[None], None, *args) for row in inputs])
        rows = slice(0, min(len(inputs), self.batch_size or 1))
        together = whole._replace(output=whole.output.copy())
        try:
            result = self.function(self.unpack(inputs[rows].copy()), *args)
        except Exception as error:
            if whole.errors:
                return
            raise InputError(
                f"`{self.role}` is batched, but fails on members that it solves singly:\n\n"
                f"{Failure('', error).report}"
            ) from None
        self._keep(self.pack(result, inputs[rows]) if self.pack else result, together, rows)
        # Loosely, since an adaptive solver may take other steps in a batch.
        if not same(whole.output.reshape(-1, 1), together.output.reshape(-1, 1), tolerance=1e-2):
            raise InputError(
                f"`{self.role}` is batched, but gives other results for members together than "
                "singly. The first axis of its input and of its result must be the member."
            )

    def _solve_into(
        self, solves: Solves, rows: int | slice, inputs: Array, rng: Generator | None, args: Any
    ) -> None:
        argument = self.unpack(inputs[rows].copy())  # a model may write to its input
        try:
            options = {"rng": rng} if rng else {}
            result = self.function(argument, *args, **options)
            # A solver that gives up often returns a short array, so that is a failed solve too.
            self._keep(self.pack(result, inputs[rows]) if self.pack else result, solves, rows)
        except (Exception, SystemExit) as error:
            if was_cut_short(error):
                cause = error if isinstance(error, Stopped) else f"{error!r}."
                raise Stopped(f"A solve was cut short from outside: {cause}") from error
            members = [rows] if isinstance(rows, int) else range(rows.start, rows.stop)
            if len(members) == 1:
                solves.output[rows] = np.nan
                solves.errors[members[0]] = Failure(f"{type(error).__name__}: {error}", error)
                return
        else:
            return
        for member in members:
            self._solve_into(solves, slice(member, member + 1), inputs, rng, args)

    def collected(self, result: Any, count: int) -> Solves:
        """A result for one batch, checked and with a member axis."""
        assert self.result
        solves = Solves(np.empty((count, *self.result.shape)), {}, {})
        self._keep(result, solves, slice(0, count) if self.batch_size else 0)
        return solves

    def _keep(self, result: Any, solves: Solves, rows: int | slice) -> None:
        batch = () if isinstance(rows, int) else (rows.stop - rows.start,)
        if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
            result, derived = result
            for name, values in derived.items():
                room = solves.room_for(name, np.shape(values)[len(batch) :])
                room[rows] = self._shaped(values, batch + room.shape[1:], f"output {name!r}")
        if type(result) is not np.ndarray and self.result and isinstance(result, LABELLED):
            result = self.result.arrange(result, f"The result of `{self.role}`")
        solves.output[rows] = self._shaped(result, batch + solves.output.shape[1:], "result")

    def _shaped(self, values: Any, shape: tuple[int, ...], what: str) -> Any:
        if type(values) is np.ndarray and values.shape == shape and values.dtype.kind == "f":
            return values
        if isinstance(values, float) and not shape:
            return values
        if values is None:
            raise InputError(f"`{self.role}` returned None as its {what}. Is a `return` missing?")
        array = real_array(values, f"The {what} of `{self.role}`")
        if array.squeeze().shape != tuple(length for length in shape if length != 1):
            note = ", members first" if self.batch_size else ""
            raise InputError(
                f"The {what} of `{self.role}` has shape {array.shape}, but must have shape "
                f"{shape}{note}."
            )
        return array.reshape(shape)


def _reaped() -> int:
    """Grows whenever a child of this process ends."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def declares(function: Callable[..., Any], argument: str) -> bool:
    try:
        return argument in inspect.signature(function).parameters
    except ValueError:  # a compiled function may have no signature
        return False
