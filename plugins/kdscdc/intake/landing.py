"""Landing: messages as they came but for excluded columns, stored before they are acknowledged, by day."""

import logging
import struct
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from operator import itemgetter

from more_itertools import map_reduce
from psycopg import errors

from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import LANDING_PARTITIONS, locked
from kdscdc.db.partitions import attach_partition, has_partition
from kdscdc.db.quoting import literal, name
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.events.event import Landed
from kdscdc.intake.batches import add_batch, remove_staged
from kdscdc.intake.exclusions import open_stripper
from kdscdc.intake.offsets import record_gaps, remember_offsets, remembered_offsets
from kdscdc.intake.polls import record_poll
from kdscdc.intake.sieves import Sieve
from kdscdc.intake.transport import BatchLimits, ReadByOffset, ReadInOrder, Transport

logger = logging.getLogger(__name__)

_ORDINAL_BITS = 24
_MESSAGES_A_PART = 250
_COPY_START, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COPIED_ROW = struct.Struct(">h iq ii ii i")
_POSTGRES_EPOCH = date(2000, 1, 1)
_DROP_SECONDS = 3
"""While a DROP waits for a table, so does everyone behind it."""


def arrival_of(batch_id: int, ordinal: int) -> int:
    return (batch_id << _ORDINAL_BITS) + ordinal


def split_arrival(arrival: int) -> tuple[int, int]:
    """The batch id and the ordinal."""
    return divmod(arrival, 1 << _ORDINAL_BITS)


def arrivals_by_batch(landed: Sequence[Landed]) -> Iterator[range]:
    """Each batch's arrivals, from its start to the last of its messages among these, which are in landing order."""
    place = 0
    while place < len(landed):
        batch_id, _ = split_arrival(landed[place][0])
        place = bisect_left(landed, (arrival_of(batch_id + 1, 0),), place + 1)
        yield range(arrival_of(batch_id, 0), landed[place - 1][0] + 1)


def batches_of(landed: Sequence[Landed]) -> list[int]:
    return [split_arrival(arrivals.start)[0] for arrivals in arrivals_by_batch(landed)]


def arrival_after_all(connection: Connection) -> int:
    """The arrival of a row that has no message: later than all that has landed, and earlier than all that will."""
    [(newest,)] = connection.execute("select coalesce(max(id), 0) from cdc.batches")
    return arrival_of(newest + 1, 0) - 1


def batch_id_in_sql(arrival: str) -> str:
    return f"({arrival} >> {_ORDINAL_BITS})"


def land(warehouse: Warehouse, queue: str, messages: Sequence[bytes], run: Run) -> int:
    """Store one batch, and return its id."""
    day = datetime.now(UTC).date()
    try:
        return _store(warehouse, queue, messages, run, day)
    except errors.UndefinedTable:
        ensure_day(warehouse.connection, day)
        return _store(warehouse, queue, messages, run, day)


def _store(warehouse: Warehouse, queue: str, messages: Sequence[bytes], run: Run, day: date) -> int:
    with warehouse.connection.transaction(), warehouse.connection.cursor() as cursor:
        if strip := open_stripper(warehouse):
            messages = list(map(strip, messages))
        batch_id = add_batch(warehouse, queue, messages, run)
        # Straight into the day's partition, which is faster, and fails by name if that is missing.
        statement = f"copy {name('cdc', partition_name(day))} (batch_id, ordinal, landed_on, body) from stdin binary"
        with cursor.copy(statement) as copy:
            copy.write(_COPY_START)
            for first in range(0, len(messages), _MESSAGES_A_PART):
                part = messages[first : first + _MESSAGES_A_PART]
                copy.write(_copied_rows(batch_id, day, first, part))
            copy.write(_COPY_END)
    return batch_id


def _copied_rows(batch_id: int, day: date, first_ordinal: int, messages: Sequence[bytes]) -> bytes:
    """The messages as rows in COPY's binary form: the number of fields, then each one's length and value.

    psycopg takes thrice as long.
    """
    start, days = _COPIED_ROW.pack, (day - _POSTGRES_EPOCH).days
    pieces = [b""] * (2 * len(messages))
    pieces[::2] = [start(4, 8, batch_id, 4, n, 4, days, len(body)) for n, body in enumerate(messages, first_ordinal)]
    pieces[1::2] = messages
    return b"".join(pieces)


def land_from(warehouse: Warehouse, queue: str, transport: Transport, limits: BatchLimits, run: Run) -> int:
    """Receive, store, acknowledge, and return the number of messages.

    Under a backlog it goes on, so that one run's overhead serves many batches.
    """
    if isinstance(transport, ReadByOffset):
        transport.remembered = remembered_offsets(warehouse, queue)
    deadline, landed = None, 0
    while True:
        if messages := transport.receive(limits):
            batch_id = land(warehouse, queue, messages, run)
            logger.info("Landed batch %d: %d messages from %s", batch_id, len(messages), queue)
            landed += len(messages)
        if messages or isinstance(transport, ReadByOffset | ReadInOrder):
            _acknowledge(warehouse, queue, transport)
        deadline = deadline or time.monotonic() + limits.backlog_seconds
        if isinstance(transport, ReadInOrder) and transport.must_go_on:
            record_poll(warehouse, queue, None)
        elif not (messages and transport.backlogged and time.monotonic() < deadline):
            break
        limits = replace(limits, wait_seconds=min(limits.wait_seconds, 1))
    record_poll(warehouse, queue, None, drained=not transport.backlogged)
    return landed


def _acknowledge(warehouse: Warehouse, queue: str, transport: Transport) -> None:
    if not isinstance(transport, ReadByOffset):
        transport.acknowledge()
        return
    if transport.gaps:
        record_gaps(warehouse, queue, transport.gaps)
    transport.acknowledge()
    if moved := dict(transport.offsets.items() - transport.remembered.items()):
        remember_offsets(warehouse, queue, moved)
        transport.remembered |= moved


def read_landed(
    connection: Connection, batch_id: int, ordinals: Sequence[int] | None = None, sieve: Sieve | None = None
) -> list[Landed]:
    """A batch's messages in order: all, or only those that have these ordinals and pass this sieve."""
    query = f"select (batch_id << {_ORDINAL_BITS}) + ordinal, body from cdc.landing where batch_id = %(batch_id)s"
    parameters: dict[str, object] = {"batch_id": batch_id}
    if ordinals is not None:
        query += " and ordinal = any(%(ordinals)s)"
        parameters["ordinals"] = list(ordinals)
    if sieve:
        query += f" and {sieve.condition}"
        parameters |= sieve.parameters
    return sorted(connection.execute(query, parameters, binary=True).fetchall())


def replace_landed(connection: Connection, messages: Mapping[int, bytes]) -> None:
    """Overwrite messages, given by arrival, under their pipeline's lock. Only erasure and exclusion change landing."""
    for batch_id, ordinals in map_reduce(map(split_arrival, messages), itemgetter(0), itemgetter(1)).items():
        # No index has the ordinal, so an update by that would read the whole batch for each message.
        places = connection.execute(
            "select ordinal, landed_on, ctid::text from cdc.landing where batch_id = %s and ordinal = any(%s)",
            (batch_id, ordinals),
            prepare=False,
        )
        connection.cursor().executemany(
            "update cdc.landing set body = %b where landed_on = %s and ctid = %s::tid",
            [(messages[arrival_of(batch_id, ordinal)], day, ctid) for ordinal, day, ctid in places],
        )


def blank(connection: Connection, arrivals: Iterable[int]) -> None:
    """Take the content out of landed messages."""
    replace_landed(connection, dict.fromkeys(arrivals, b""))


def partition_name(day: date) -> str:
    return f"landing_{day:%Y%m%d}"


def ensure_day(connection: Connection, day: date) -> None:
    if not has_partition(connection, "cdc", partition_name(day)):
        with locked(connection, LANDING_PARTITIONS), connection.transaction():
            values = f"from ({literal(day)}) to ({literal(day + timedelta(days=1))})"
            if attach_partition(connection, "cdc", "landing", partition_name(day), values):
                # No plan needs a sample of the messages, and one could outlast their erasure.
                connection.execute(f"alter table {name('cdc', partition_name(day))} alter body set statistics 0")


def landed_days(connection: Connection) -> list[date]:
    found = connection.execute(
        "select to_date(right(tablename, 8), 'YYYYMMDD') from pg_tables "
        "where schemaname = 'cdc' and tablename ~ '^landing_[0-9]{8}$' order by 1"
    )
    return [day for (day,) in found]


@retry_conflicts
def drop_day(connection: Connection, day: date) -> bool:
    """Pipelines share landing, so a day goes once all of them have staged it. Returns whether it is gone."""
    partition = name("cdc", partition_name(day))
    with locked(connection, LANDING_PARTITIONS), connection.transaction():
        if has_partition(connection, "cdc", partition_name(day)):
            if not remove_staged(connection, partition):
                return False
            connection.execute("insert into cdc.dropped_days values (%s) on conflict do nothing", (day,))
            connection.execute(f"set local lock_timeout = '{_DROP_SECONDS}s'; drop table {partition}")
    return True


def has_dropped_day(connection: Connection, since: datetime, until: datetime | None) -> bool:
    query = "select from cdc.dropped_days where day + 1 > %s::timestamptz and day < %s::timestamptz"
    return bool(connection.execute(query, (since, until or "infinity")).rowcount)
