"""Landing: message bodies as they came, stored before anything is acknowledged."""

import logging
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from psycopg import errors

from kdscdc.db.connection import Connection
from kdscdc.db.locks import locked
from kdscdc.db.runs import Run
from kdscdc.db.statements import literal, name
from kdscdc.intake.transport import BatchLimits, Transport

log = logging.getLogger(__name__)

ORDINAL_BITS = 24
HASH_BYTES = 4
Message = tuple[int, bytes]
"""An arrival number and a body. The number is the batch id and then the place in the batch, so it orders landing."""


@dataclass(frozen=True)
class Landed:
    """One landed message of a row."""

    arrival: int
    landed_at: datetime
    outcome: str
    body: bytes


def split_arrival(arrival: int) -> tuple[int, int]:
    """The batch id and the ordinal."""
    return divmod(arrival, 1 << ORDINAL_BITS)


def key_hash(key: Iterable[Any]) -> bytes:
    return zlib.crc32(",".join(map(str, key)).encode()).to_bytes(HASH_BYTES)


def partition_name(day: date) -> str:
    return f"landing_{day:%Y%m%d}"


def ensure_partition(connection: Connection, day: date) -> None:
    table = name("cdc", partition_name(day))

    def missing() -> bool:
        query = "select from pg_tables where schemaname = 'cdc' and tablename = %s"
        return not connection.execute(query, (partition_name(day),)).rowcount

    if missing():
        with locked(connection, "landing partitions"), connection.transaction():
            if missing():
                # Attaching, unlike CREATE ... PARTITION OF, does not wait for readers and writers of other days.
                bounds = f"from ({literal(day)}) to ({literal(day + timedelta(days=1))})"
                connection.execute(f"create table {table} (like cdc.landing including compression)")
                connection.execute(f"alter table cdc.landing attach partition {table} for values {bounds}")


def land(connection: Connection, pipeline: str, queue: str, bodies: Sequence[bytes], run: Run) -> int:
    """Store one batch, and return its id."""
    day = datetime.now(UTC).date()
    try:
        return _store(connection, pipeline, queue, bodies, run, day)
    except errors.UndefinedTable:
        ensure_partition(connection, day)
        return _store(connection, pipeline, queue, bodies, run, day)


def _store(connection: Connection, pipeline: str, queue: str, bodies: Sequence[bytes], run: Run, day: date) -> int:
    with connection.transaction(), connection.cursor() as cursor:
        # The queue forgets these messages next, so the commit must be on disk whatever the server's default is.
        [(batch_id, _)] = cursor.execute(
            "insert into cdc.batches (pipeline, queue, dag_id, run_id, message_count, byte_count) "
            "values (%s, %s, %s, %s, %s, %s) returning id, "
            "case when current_setting('synchronous_commit') = 'off' "
            "then set_config('synchronous_commit', 'on', true) end",
            (pipeline, queue, run.dag_id, run.run_id, len(bodies), sum(map(len, bodies))),
        )
        statement = f"copy {name('cdc', partition_name(day))} (batch_id, ordinal, landed_on, body) from stdin binary"
        with cursor.copy(statement) as copy:
            copy.set_types(["int8", "int4", "date", "bytea"])
            for ordinal, body in enumerate(bodies):
                copy.write_row((batch_id, ordinal, day, body))
    return int(batch_id)


def land_from(
    connection: Connection, pipeline: str, queue: str, transport: Transport, limits: BatchLimits, run: Run
) -> int:
    """Receive, store, acknowledge, and return the number of messages.

    Under a backlog it goes on, so that one run's overhead serves many batches.
    """
    deadline, landed = None, 0
    while bodies := transport.receive(limits):
        batch_id = land(connection, pipeline, queue, bodies, run)
        transport.acknowledge()
        log.info("Landed batch %d: %d messages from %s", batch_id, len(bodies), queue)
        landed += len(bodies)
        deadline = deadline or time.monotonic() + limits.backlog_seconds
        if not transport.backlogged or time.monotonic() >= deadline:
            break
        limits = replace(limits, wait_seconds=min(limits.wait_seconds, 1))
    return landed


def batches_of_run(connection: Connection, run: Run, queue: str) -> list[int]:
    query = "select id from cdc.batches where run_id = %s and dag_id = %s and queue = %s order by id"
    return [batch_id for (batch_id,) in connection.execute(query, (run.run_id, run.dag_id, queue))]


def read_batch(connection: Connection, batch_id: int) -> list[Message]:
    query = f"select (batch_id << {ORDINAL_BITS}) + ordinal, body from cdc.landing where batch_id = %s"
    return sorted(connection.execute(query, (batch_id,), binary=True).fetchall())


def messages_with_key(connection: Connection, pipeline: str, key: Iterable[Any]) -> Iterator[Landed]:
    """The staged messages whose key has this key's hash, oldest first. Read them to weed out other rows."""
    wanted = key_hash(key)
    batches = connection.execute(
        "select b.id, b.landed_at, o.outcomes, o.key_hashes from cdc.batch_outcomes as o "
        "join cdc.batches as b on b.id = o.batch_id "
        "where position(%s in o.key_hashes) > 0 and b.pipeline = %s order by b.id",
        (wanted, pipeline),
        binary=True,
    ).fetchall()
    for batch_id, landed_at, outcomes, hashes in batches:
        ordinals = [n for n in range(len(outcomes)) if hashes.startswith(wanted, n * HASH_BYTES)]
        for ordinal, body in connection.execute(
            "select ordinal, body from cdc.landing where batch_id = %s and ordinal = any(%s) order by ordinal",
            (batch_id, ordinals),
        ).fetchall():
            yield Landed((batch_id << ORDINAL_BITS) + ordinal, landed_at, outcomes[ordinal], body)


def blank(connection: Connection, arrivals: Iterable[int]) -> None:
    """Take the content out of landed messages. Only erasure changes landing."""
    connection.cursor().executemany(
        "update cdc.landing set body = '' where batch_id = %s and ordinal = %s",
        [split_arrival(arrival) for arrival in arrivals],
    )


def record_poll(connection: Connection, pipeline: str, queue: str, error: str | None) -> None:
    connection.execute(
        "insert into cdc.queue_polls values (%s, %s, now(), %s) "
        "on conflict (pipeline, queue) do update set polled_at = now(), error = excluded.error",
        (pipeline, queue, error),
    )
