"""Landing a source's log from this process, through a slot that goes when the process does.

Only its own session can read a temporary slot, so no task of Airflow's can. The live DAG takes these batches instead.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kdscdc.db.connection import connect, translated_errors
from kdscdc.db.locks import locked
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.intake.landing import land_from
from kdscdc.intake.slot import open_slot
from kdscdc.intake.slot_states import forget_position, reading_lock
from kdscdc.intake.transport import BatchLimits
from kdscdc.source.connection import open_source, source_errors
from kdscdc.source.slots import read_slot

MOST_HELD_BYTES = 2**30
"""A temporary slot that holds more is given up for a new one. A comparison then finds what it held."""
LOOK_SECONDS = 10.0
RETRY_SECONDS = 3.0
_LOCK_SECONDS = 30
_STOP_SECONDS = 5


class Follower:
    """Lands the log in a thread, and starts again whenever it loses the source. `following` makes one."""

    def __init__(self, warehouse: Warehouse, source_url: str, temporary: bool, report: Callable[[str], None]) -> None:
        self.pipeline = warehouse.pipeline
        """The newest that was read. Setting it takes effect with the next batch."""
        self.has_gap = threading.Event()
        """Set whenever a new slot has begun. What came before that is found only by comparing."""
        self.has_tried = threading.Event()
        """Set once the first try to stream has worked or failed."""
        self.is_streaming = False
        self._connection, self._url, self._temporary = warehouse.connection, source_url, temporary
        self._report, self._stopped = report, threading.Event()
        self._slot_name = str(self.pipeline.file.replication_slot)
        work = [self._follow, *([self._guard] if temporary else [])]
        self._threads = [threading.Thread(target=each, daemon=True) for each in work]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def check(self) -> None:
        """Raise if it can no longer land."""
        if self._connection.closed or any(thread.ident and not thread.is_alive() for thread in self._threads):
            raise KdscdcError("The source's log can no longer be landed. Start again, which catches up.")

    def stop(self) -> None:
        self._stopped.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(_STOP_SECONDS)

    def _follow(self) -> None:
        said = None
        while not (self._stopped.is_set() or self._connection.closed):
            try:
                with translated_errors():
                    self._stream()
            except KdscdcError as error:
                if not self._stopped.is_set() and (self.is_streaming or str(error) != said):
                    self._report(f"The log is not being followed. {error} It is tried again until that works.")
                said = str(error)
            finally:
                self.is_streaming = False
                self.has_tried.set()
            self._stopped.wait(RETRY_SECONDS)

    def _stream(self) -> None:
        warehouse = Warehouse(self._connection, self.pipeline)
        with open_source(self._url) as source, open_slot(warehouse, source, temporary=self._temporary) as slot:
            self.is_streaming = True
            if self.has_tried.is_set():
                self._report("The log is followed again.")
            if self._temporary:
                self.has_gap.set()
            self.has_tried.set()
            while not self._stopped.is_set():
                limits = BatchLimits(self.pipeline.file.batch_messages, wait_seconds=1)
                land_from(Warehouse(self._connection, self.pipeline), slot.queue, slot, limits, Run())

    def _guard(self) -> None:
        """End the slot if it holds too much, as when the source writes faster than this machine lands."""
        while not self._stopped.wait(LOOK_SECONDS):
            with suppress(KdscdcError), open_source(self._url) as source, source_errors():
                slot = read_slot(source, self._slot_name)
                if self.is_streaming and slot.is_temporary and (slot.held_bytes or 0) > MOST_HELD_BYTES:
                    self._report(f"Slot {self._slot_name} holds too much of the source's log, so it is made anew.")
                    statement = "select pg_terminate_backend(active_pid) from pg_replication_slots where slot_name = %s"
                    source.execute(statement, (self._slot_name,))


@contextmanager
def following(
    warehouse_url: str, pipeline: Pipeline, source_url: str, *, temporary: bool, report: Callable[[str], None]
) -> Iterator[Follower]:
    """A follower, yet to be started. While the block lasts, the live DAG leaves the source's log alone."""
    with connect(warehouse_url) as connection:
        warehouse = Warehouse(connection, pipeline)
        with locked(connection, reading_lock(warehouse), _LOCK_SECONDS):
            if temporary:
                # A snapshot would make a lasting slot anew, if the pipeline once read one.
                forget_position(warehouse)
            follower = Follower(warehouse, source_url, temporary, report)
            try:
                yield follower
            finally:
                follower.stop()
