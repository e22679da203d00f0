"""Python's search for cycles, which would take a third of its time while a batch or a project is read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector, for bounded work that leaves few cycles behind.

    Among threads, the one that paused it ends the pause for all.
    """
    # A thread that found it paused must not pause it again, after the other has ended the pause.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
