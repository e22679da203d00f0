"""The place in the source's log that a read stands for: it sees every change before it, and maybe some after it."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError
from kdscdc.events.position import as_microseconds
from kdscdc.source.connection import source_errors

logger = logging.getLogger(__name__)

_OLDEST_SERVER = 140000
"""The first that can read a stretch of pages."""
_LOOK_SECONDS = 0.2
_sql = Statements(__file__)


class ServerIdentity(NamedTuple):
    database: str
    server: str
    """Its system identifier, which its standbys and physical copies share. Empty if the role may not ask."""
    is_standby: bool


class Cutoff(NamedTuple):
    lsn: int
    time: int
    """By the source's clock, in microseconds since 1970."""
    taken_at: float
    """The same moment, by this process's monotonic clock."""


def identify(source: Connection) -> ServerIdentity:
    if source.info.server_version < _OLDEST_SERVER:
        raise KdscdcError(
            "Rows are read only from PostgreSQL 14 or newer. An older one's stream works without --source."
        )
    with source_errors():
        [(database, is_standby, may_ask)] = source.execute(
            "select current_database(), pg_is_in_recovery(), has_function_privilege('pg_control_system()', 'execute')"
        )
        [(server,)] = source.execute("select system_identifier::text from pg_control_system()") if may_ask else [("",)]
    return ServerIdentity(database, server, is_standby)


def take_cutoff(source: Connection, tables: Sequence[int], wait_seconds: float) -> Cutoff:
    """Take a cutoff, and wait for open transactions: a read would not see what they logged below its LSN."""
    taken_at = time.monotonic()
    with source_errors():
        # Some connectors send whole milliseconds, and a later event must not look earlier for that.
        [(moment, lsn)] = source.execute(
            "select date_trunc('milliseconds', clock_timestamp()), pg_current_wal_insert_lsn() - '0/0'"
        )
    deadline, waiting = time.monotonic() + wait_seconds, _writers(source, tables)
    if waiting:
        logger.info("Waiting for open transactions at the source: %s", _named(waiting))
    while waiting := {xid: who for xid, who in _writers(source, tables).items() if xid in waiting}:
        if time.monotonic() >= deadline:
            raise KdscdcError(
                f"Transactions at the source stayed open for {wait_seconds:g} s: {_named(waiting)}. A read beside them "
                "could undo their changes, so nothing was read. End them, or give a longer --wait."
            )
        time.sleep(_LOOK_SECONDS)
    return Cutoff(int(lsn), as_microseconds(moment), taken_at)


def oldest_running(source: Connection) -> int:
    """The oldest open transaction's id. Whatever is committed from now on is of that one, or of a later one."""
    with source_errors():
        [(xid,)] = source.execute("select pg_snapshot_xmin(pg_current_snapshot())::text")
    return int(xid)


def transactions_unseen(source: Connection) -> tuple[int, list[int]]:
    """What the present snapshot does not see, in ids of 32 bits: the first of the later ones, and the open ones."""
    with source_errors():
        [(later, open_ones)] = source.execute(
            "select pg_snapshot_xmax(s)::text, array(select pg_snapshot_xip(s)::text) from pg_current_snapshot() as s"
        )
    return int(later) % 2**32, [int(each) % 2**32 for each in open_ones]


def _writers(source: Connection, tables: Sequence[int]) -> dict[str, str]:
    """Who holds each transaction id."""
    with source_errors():
        found = source.execute(_sql("writers"), {"tables": list(tables)}).fetchall()
    return {
        xid: f"process {pid}" if pid else f"prepared transaction {gid!r}" if gid else "a prepared transaction"
        for xid, pid, gid in found
    }


def _named(writers: dict[str, str]) -> str:
    return ", ".join(sorted(set(writers.values())))
