"""Turns SIGTERM and Ctrl-C into a request to stop between steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hiermatch_mm.engine import distributed
from hiermatch_mm.errors import Signalled

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(Signalled):
    """Training ended between two steps, where its state can be saved."""


class StopRequest:
    """Remembers the signal that this process received, if any."""

    def __init__(self) -> None:
        self.received = 0
        self._since = 0.0

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()  # only it may set handlers
        previous = {number: signal.signal(number, self._handle) for number in SIGNALS if is_main}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def check(self) -> None:
        """Raise `Stopped` on every rank if any has had a signal. All ranks must call this."""
        if number := distributed.largest(self.received):
            raise Stopped(number, "Continue with --resume.")

    def _handle(self, number: int, frame: object) -> None:
        if not self.received:
            self.received, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > 1:  # sooner, it is a launcher's echo
            raise KeyboardInterrupt
