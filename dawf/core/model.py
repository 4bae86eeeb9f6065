"""Calling a user's function: batches, shapes, and what counts as a failed solve."""

import errno
import functools
import inspect
import signal
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, Stopped
from dawf.core.randomness import child
from dawf.core.settings import Count, validated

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


class Solves(NamedTuple):
    """What a model gave for some members. The rows of those that raised are NaN."""

    output: Array
    derived: dict[str, Array]
    errors: dict[int, BaseException]


class Model:
    """A user's function, plain or batched, behind one batched call that survives its failures."""

    def __init__(
        self,
        function: Callable[..., Any],
        role: str,
        unpack: Callable[[Array], Any],
        shape: tuple[int, ...],
    ) -> None:
        """`unpack` turns flat inputs into the function's argument. `shape` is one output's."""
        if not callable(function):
            raise InputError(f"`{role}` must be a function, not {type(function).__name__}.")
        self.function, self.role, self.unpack, self.shape = function, role, unpack, shape
        self.batch_size: int | None = getattr(function, "batch_size", None)
        self.stochastic = _declares_rng(function)

    def solve(self, inputs: Array, rng: Generator | None, *args: Any) -> Solves:
        """`inputs` is (member, flat). `rng` is needed only by a stochastic model."""
        count, size = len(inputs), self.batch_size
        solves = Solves(np.empty((count, *self.shape)), {}, {})
        for first in range(0, count, size or 1):
            rows = slice(first, min(first + size, count)) if size else first
            self._solve_into(solves, rows, inputs, rng, args)
        return solves

    def _solve_into(
        self, solves: Solves, rows: int | slice, inputs: Array, rng: Generator | None, args: Any
    ) -> None:
        argument = self.unpack(inputs[rows].copy())  # a model may write to its input
        options = {"rng": child(rng)} if rng and self.stochastic else {}
        try:
            result = self.function(argument, *args, **options)
        except (Exception, SystemExit) as error:
            if was_cut_short(error):
                raise Stopped(f"A solve was cut short from outside: {error!r}.") from error
            members = [rows] if isinstance(rows, int) else range(rows.start, rows.stop)
            if len(members) == 1:
                solves.output[rows] = np.nan
                solves.errors[members[0]] = error
                return
        else:
            self._keep(result, solves, rows)
            return
        for member in members:
            self._solve_into(solves, slice(member, member + 1), inputs, rng, args)

    def _keep(self, result: Any, solves: Solves, rows: int | slice) -> None:
        batch = () if isinstance(rows, int) else (rows.stop - rows.start,)
        if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
            result, derived = result
            for name, values in derived.items():
                if name not in solves.derived:
                    shape = (len(solves.output), *np.shape(values)[len(batch) :])
                    solves.derived[name] = np.full(shape, np.nan)
                shape = batch + solves.derived[name].shape[1:]
                solves.derived[name][rows] = self._shaped(values, shape, f"output {name!r}")
        solves.output[rows] = self._shaped(result, batch + self.shape, "result")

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


def _declares_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:  # a compiled function may have no signature
        return False
