"""FFTW plans that round alike in every process, and the work arrays that they run on."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, TypeVar

import numpy as np
import scipy.fft

from dawf.core.arrays import Array

try:
    import pyfftw
except ModuleNotFoundError:  # its wheels lag behind Python's releases
    pyfftw = None

Workspace = TypeVar("Workspace")
Stage = Callable[[], None]
"""One pass over work arrays, with its arguments already bound."""

_planning = threading.Lock()
_this_thread = threading.local()


def padded(columns: int) -> int:
    """The row length of a work array."""
    # Rows a multiple of 1 KiB apart would all fall in the same few sets of the cache.
    return columns if columns % 64 else columns + 2


def work_array(members: int, rows: int, columns: int) -> Array:
    """Complex zeros, aligned so that FFTW always picks the same code. Rows may be padded."""
    shape = members, rows, padded(columns)
    return pyfftw.zeros_aligned(shape, complex, n=64) if pyfftw else np.zeros(shape, complex)


def plan(
    source: Array, target: Array, *, axis: int, direction: Literal["FORWARD", "BACKWARD"]
) -> Stage:
    """A call that writes the unnormalised transform of `source` to `target`, and keeps `source`."""
    if not pyfftw:
        fft, norm = (scipy.fft.fft, None) if direction == "FORWARD" else (scipy.fft.ifft, "forward")
        return lambda: np.copyto(target, fft(source, axis=axis, norm=norm))
    with _planning:
        # Even FFTW_ESTIMATE takes a plan that other code found by timing, if there is one.
        wisdom = pyfftw.export_wisdom()
        pyfftw.forget_wisdom()
        try:
            transform = pyfftw.FFTW(
                source, target, (axis,), f"FFTW_{direction}", ("FFTW_ESTIMATE",), threads=1
            )
        finally:
            pyfftw.forget_wisdom()
            pyfftw.import_wisdom(wisdom)
    return transform.execute


def workspace(build: Callable[..., Workspace], *sizes: int) -> Workspace:
    """This thread's own `build(*sizes)`, made on first use.

    Plans and work arrays live here and not in the models, which can therefore be pickled and be
    shared between threads. A copy that arrives with each task finds its plans ready.
    """
    try:
        recent = _this_thread.recent
    except AttributeError:
        recent = _this_thread.recent = lru_cache(maxsize=32)(lambda build, *sizes: build(*sizes))
    return recent(build, *sizes)
