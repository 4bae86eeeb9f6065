"""Memory: refusing work that cannot fit, and reusing what is freed."""

import ctypes
import platform

import psutil
from rich.filesize import decimal

from dawf.core.errors import InputError


def require_memory(size: float, what: str, remedy: str) -> None:
    if size < 1e8:
        return
    # Slow to import, but it knows the limits of containers and batch jobs.
    from distributed.system import memory_limit

    free = min(psutil.virtual_memory().available, memory_limit())
    if size > free:
        raise InputError(
            f"{what} needs {decimal(int(size))} of memory, and {decimal(free)} is free. {remedy}"
        )


def tune_allocator(reuse: bool) -> None:
    """Tell glibc whether to keep freed arrays for reuse, or to hand them back to the system.

    Handed back, the next array must fault its pages in again, which can double the cost of a solve;
    Dask sets its workers up that way. It suits only a driver that passes large arrays along.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 2**25 if reuse else 2**19)
        libc.mallopt(trim_threshold, 2**26 if reuse else 2**20)
