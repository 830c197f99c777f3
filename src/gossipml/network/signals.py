"""Requests to stop. A handler only notes one; the drivers act on it where a program awaits."""

import contextlib
import signal
from collections.abc import Iterator

STOP_SIGNALS = signal.SIGUSR1, signal.SIGTERM, signal.SIGINT

received: list[int] = []


@contextlib.contextmanager
def noting() -> Iterator[None]:
    before = [
        signal.signal(each, lambda number, _: received.append(number)) for each in STOP_SIGNALS
    ]
    try:
        yield
    finally:
        received.clear()
        for each, handler in zip(STOP_SIGNALS, before, strict=True):
            signal.signal(each, handler)
