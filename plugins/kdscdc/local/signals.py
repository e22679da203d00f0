"""Turn the signals that end a program into exceptions, so that cleanup runs, and hold them back while it does."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None], numbers: list[signal.Signals]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # Python delivers signals to the main thread only.
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original)


@contextmanager
def signals_raised() -> Iterator[None]:
    """Raise SystemExit on a signal that would end the process at once. The caller's handlers, and nohup, stay."""

    def leave(number: int, _frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    with _handled_by(leave, [number for number in ENDING if signal.getsignal(number) is signal.SIG_DFL]):
        yield


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Deliver Ctrl-C and the like only after the block."""
    received: list[int] = []
    try:
        with _handled_by(lambda number, _frame: received.append(number), list(ENDING)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
