"""A replication slot as a queue. This is the only module that uses psycopg2: psycopg 3 cannot read a slot.

The slot is told to forget only whole transactions that are stored. One that is larger than a batch lands in parts, and
comes again from its start if the connection ends before its last part.
"""

import select
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal

import psycopg
import psycopg2
import psycopg2.errors
import psycopg2.extras
import tenacity
from psycopg import sql

from kdscdc.db.connection import Connection
from kdscdc.db.locks import locked
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError, UnreachableError
from kdscdc.events.refusals import RefusedError
from kdscdc.formats.pgoutput.messages import split_message
from kdscdc.formats.pgoutput.stream import Stream
from kdscdc.intake import slot_states
from kdscdc.intake.transport import BatchLimits
from kdscdc.source.connection import source_errors
from kdscdc.source.slots import NEEDS_REPLICATION, describe_loss, end_of_log, read_slot, require_streaming

SILENCE_SECONDS = 60
"""The server ends a connection that says nothing for so long, and drops its temporary slot."""
_RECEIVE_SECONDS = 20
"""The longest that `receive` says nothing. After half of SILENCE_SECONDS the server would ask for an answer, and
psycopg2 may answer that by confirming what it has only read."""
_ANSWER_SECONDS = 5
_LOOK_SECONDS = 10
_RELEASE_SECONDS = 5
"""How long the server may take to notice that the slot's last reader has gone."""
_DEAR_SECONDS, _LONGEST_STAY_SECONDS = 2, 60
_NEVER = 10**6
_SESSION = (
    "set datestyle = 'ISO, MDY'; set timezone = 'UTC'; set intervalstyle = 'postgres'; set extra_float_digits = 1; "
    "set bytea_output = 'hex'; set lc_monetary = 'C'; set statement_timeout = 0; "
    f"set wal_sender_timeout = '{SILENCE_SECONDS}s'; "
    "set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3"
)


def slot_queue(warehouse: Warehouse) -> str:
    if not (queue := warehouse.pipeline.file.slot_queue):
        raise KdscdcError(f"Pipeline {warehouse.pipeline.name} has no queue with `transport: postgres`.")
    return queue


@contextmanager
def open_slot(
    warehouse: Warehouse, source: Connection, *, temporary: bool = False, wait: float = 30
) -> Iterator["SlotTransport"]:
    """Stream the pipeline's slot, with the login of `source`. A `temporary` one is made now, and goes with the block.

    Raises BusyError if another process of the pipeline is still reading after `wait` seconds.
    """
    file = warehouse.pipeline.file
    with locked(warehouse.connection, slot_states.reading_lock(warehouse), wait):
        require_streaming(source, str(file.publication))
        with _slot_errors(str(file.replication_slot)):
            connection = _connect(source)
        with closing(connection), closing(SlotTransport(warehouse, source, connection, temporary)) as slot:
            yield slot


class SlotTransport:
    """Follows `Transport` and `ReadInOrder`. `open_slot` makes one."""

    def __init__(self, warehouse: Warehouse, source: Connection, connection: Any, temporary: bool) -> None:
        file = warehouse.pipeline.file
        self.queue, self._name = slot_queue(warehouse), str(file.replication_slot)
        self._warehouse, self._source = warehouse, source
        self._connection, self._cursor = connection, connection.cursor()
        with source_errors():
            [(money_scale,)] = source.execute("select scale(0::money::numeric)")
        self._stream = Stream(source.info.dbname, built_in_types(), money_scale)
        with _slot_errors(self._name):
            self._started_at = self._start(str(file.publication), temporary)
        self._read = self._taken = self._announced = self._started_at
        """How far in the log whole transactions have been read, been given out by `receive`, and been announced."""
        self._last: int | None = None
        """Where the backlog ends, after `stop_at_present`."""
        self._is_split = False
        """Whether a part of the open transaction has been given out."""
        self._is_stored = True
        self._looked_at = time.monotonic()
        self._reading_since: float | None = None
        self._start_seconds: float | None = None
        """How long the server took to read its log from the slot's restart up to something new."""
        self.backlogged = False
        self._in_use, self._used_at, self._closed = threading.Lock(), time.monotonic(), threading.Event()
        self._answering = threading.Thread(target=self._answer_meanwhile, daemon=True)
        self._answering.start()

    def stop_at_present(self) -> None:
        """Let the backlog end with what the source has committed by now, however much follows."""
        self._last = end_of_log(self._source)

    @property
    def must_go_on(self) -> bool:
        if self._is_split or (self.backlogged and self._taken == self._started_at):
            return True
        # While a transaction stays open at the source, each connection reads the log from its start.
        spent = self._start_seconds or 0
        stay = spent + min(3 * spent, _LONGEST_STAY_SECONDS) if spent > _DEAR_SECONDS and not self._last else 0
        return time.monotonic() < (self._reading_since or 0) + stay

    def receive(self, limits: BatchLimits) -> list[bytes]:
        """Take whole transactions, or a batch of one that is larger than that."""
        present, stream = self._last or end_of_log(self._source), self._stream
        with self._using():
            end = self._read_batch(limits, present)
        self._pass_quiet_stretch()
        if end == "full" and not stream.whole:
            count, self._is_split = len(stream.messages), True
        else:
            count, self._is_split = stream.whole, self._is_split and self._read == self._taken
            self._taken = self._read
        is_behind = self._taken < present and end != "quiet"
        self.backlogged = is_behind or self._is_split or (end == "full" and not self._last)
        self._is_stored = not count
        return stream.take(count)

    def acknowledge(self) -> None:
        self._is_stored = True
        self._confirm()
        if time.monotonic() > self._looked_at + _LOOK_SECONDS:
            self._look()

    def close(self) -> None:
        self._closed.set()
        self._answering.join()
        # psycopg2 may have confirmed a quiet stretch by itself, which must not pass for another reader's work.
        with suppress(KdscdcError, psycopg.Error):
            if self._is_stored and not (self._stream.messages or self._stream.in_transaction):
                self._taken = max(self._read, self._cursor.wal_end)
                self._confirm()
        with suppress(KdscdcError, psycopg.Error):
            self._look()

    def _start(self, publication: str, temporary: bool) -> int:
        """Start to stream, and return the position from which the server sends."""
        name = sql.Identifier(self._name).as_string()
        self._cursor.execute(_SESSION)
        if temporary:
            self._cursor.execute(f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT")
        elif (condition := slot_states.look_at_slot(self._warehouse, self._source).condition) != "usable":
            raise (slot_states.UnusableSlotError if slot_states.slot_state(self._warehouse) else KdscdcError)(
                f"{describe_loss(self._name, condition)} If the pipeline has read it before, `kdscdc snapshot "
                "--source URL` makes it anew. Otherwise `kdscdc check --source URL` shows how."
            )
        options = {"proto_version": "1", "publication_names": sql.Identifier(publication).as_string()}
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(psycopg2.errors.ObjectInUse),
            stop=tenacity.stop_after_delay(_RELEASE_SECONDS),
            wait=tenacity.wait_fixed(0.05),
            reraise=True,
        ):
            with attempt:
                self._cursor.start_replication(self._name, options=options, status_interval=_NEVER)
        # Only now can nobody else move it.
        found = read_slot(self._source, self._name)
        slot_states.record(self._warehouse, found)
        return found.position or 0

    def _read_batch(self, limits: BatchLimits, present: int) -> Literal["full", "quiet", "due"]:
        """Read until a limit is reached, or all up to the `present` has come. Returns why it stopped."""
        stream, cursor, started = self._stream, self._cursor, time.monotonic()
        self._reading_since = self._reading_since or started
        read, add_change = cursor.read_message, stream.add_change
        while len(stream.messages) <= limits.messages and stream.size <= limits.bytes:
            if (sent := read()) and add_change(sent.payload, sent.data_start):
                continue
            if sent:
                # By this machine's clock. The source's also gives the commit's time, and would step back with that.
                stream.add_other(sent.payload, sent.data_start, time.time_ns() // 1000)
            now = time.monotonic()
            if not stream.in_transaction:
                # After a commit this is its end, and after a keepalive, how far the server has looked.
                self._read = max(self._read, cursor.wal_end)
            if self._start_seconds is None and (sent or self._read > self._started_at or self._read >= present):
                self._start_seconds = now - self._reading_since
            is_through = self._read >= present
            seconds = limits.backlog_seconds if stream.whole or not is_through else limits.wait_seconds
            left = started + min(seconds, _RECEIVE_SECONDS) - now
            if left <= 0 or (is_through and (self._last or (stream.whole and not sent))):
                return "due"
            # The log may end inside a record, and the server then gets no further until more is written.
            may_end = stream.whole and not self._last
            if not sent and not _has_input(self._connection, limits.open_seconds if may_end else left) and may_end:
                return "quiet"
        return "full"

    def _confirm(self) -> None:
        """Confirm what is stored. Even if that is nothing new, it is a sign of life."""
        self._announce(self._taken)
        with self._using():
            self._cursor.send_feedback(write_lsn=self._taken, flush_lsn=self._taken, force=True)

    def _pass_quiet_stretch(self) -> None:
        """Announce the log up to the first commit that is not stored. psycopg2 confirms that with its next answer."""
        if self._stream.messages:
            with suppress(RefusedError):
                stamp, _ = split_message(self._stream.messages[0])
                self._announce(stamp.commit_lsn)

    def _announce(self, position: int) -> None:
        """Tell the warehouse before the slot. One that is further on than it knows has been read by someone else."""
        if position > self._announced:
            slot_states.advance(self._warehouse, position)
            self._announced = position

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        slot_states.record_size(self._warehouse, read_slot(self._source, self._name))

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._in_use, _slot_errors(self._name):
            try:
                yield
            finally:
                self._used_at = time.monotonic()

    def _answer_meanwhile(self) -> None:
        """Tell the server that we are alive, while a batch is stored or other work is done."""
        while not self._closed.wait(1):
            with self._in_use, suppress(psycopg2.Error):
                if time.monotonic() > self._used_at + _ANSWER_SECONDS:
                    self._used_at = time.monotonic()
                    self._cursor.send_feedback(force=True)


def _has_input(connection: Any, seconds: float) -> bool:
    return bool(select.select([connection], [], [], seconds)[0])


def _connect(source: Connection) -> Any:
    """A replication connection to the very server that `source` has reached, of all that its URL may name."""
    info = source.info
    parameters = info.get_parameters() | {"host": info.host, "hostaddr": info.hostaddr, "port": str(info.port)}
    # The server does not vouch for the texts of such a database, and would stop for good at one that is not UTF-8.
    encoding = "SQL_ASCII" if info.parameter_status("server_encoding") == "SQL_ASCII" else "UTF8"
    parameters |= {"password": info.password, "client_encoding": encoding}
    given = {name: value for name, value in parameters.items() if value}
    return psycopg2.connect(connection_factory=psycopg2.extras.LogicalReplicationConnection, **given)


@contextmanager
def _slot_errors(name: str) -> Iterator[None]:
    """Report psycopg2's errors by their first line. Later ones may quote a row."""
    try:
        yield
    except psycopg2.errors.ObjectInUse:
        raise KdscdcError(
            f"Slot {name} is being read by someone else, such as Debezium. Stop that reader, or give the pipeline a "
            "slot of its own."
        ) from None
    except psycopg2.Error as error:
        cause = (error.diag.message_primary or str(error).strip().partition("\n")[0]).removesuffix(".")
        if isinstance(error, psycopg2.DataError):
            cause = f"the server could not send a value (SQLSTATE {error.pgcode})"
        if "walsender" in cause.lower().replace(" ", "") and "FATAL" in cause and "max_wal" not in cause:
            raise KdscdcError(f"Slot {name} cannot be read. {NEEDS_REPLICATION}") from None
        raise UnreachableError(f"Slot {name} cannot be read: {cause}.") from None


def built_in_types() -> dict[int, str]:
    names = {each.oid: each.name.strip('"') for each in psycopg.postgres.types}
    return names | {each.array_oid: f"{names[each.oid]}[]" for each in psycopg.postgres.types}
