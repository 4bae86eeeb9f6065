"""Stopping on request, without cutting a commit short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import ClassVar

from dawf.core.errors import Stopped

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Signals:
    """Notes a signal, and interrupts only work that can be dropped."""

    ignored_after_a_stop: ClassVar[bool] = False
    """For a process that ends with its run, and whose own signal may still be on its way."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._interruptible = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        handled = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._handle) for number in handled}
        try:
            yield
        except Stopped:
            if self.ignored_after_a_stop:
                previous = dict.fromkeys(previous, signal.SIG_IGN)
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Raises Stopped after a signal, even if the model swallowed the interruption."""
        try:
            try:
                self._interruptible = True
                self._check()
                yield
            finally:
                self._interruptible = False
        finally:
            self._check()

    def _check(self) -> None:
        if self.received:
            raise Stopped(f"Stopped by {self.received.name}.") from None

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.received = signal.Signals(number)
        if self._interruptible:
            raise KeyboardInterrupt
