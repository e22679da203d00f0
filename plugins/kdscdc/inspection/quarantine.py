"""Looking at quarantine."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError


@dataclass(frozen=True)
class Quarantined:
    id: int | None
    """None for a row whose retries are exhausted. It is in staging, so there is no message to keep."""
    pipeline: str
    reason: str
    detail: str
    table: str | None
    source_database: str | None
    key: list[str] | None
    arrival: int
    quarantined_at: datetime


def list_quarantined(
    connection: Connection, pipelines: Sequence[str], reason: str | None = None, limit: int = 50, offset: int = 0
) -> list[Quarantined]:
    """What is in quarantine, newest first."""
    found = connection.execute(
        "select * from cdc.quarantined where pipeline = any(%s) and reason = coalesce(%s, reason) "
        "order by arrival desc limit %s offset %s",
        (list(pipelines), reason, limit, offset),
    )
    return [Quarantined(*row) for row in found]


def by_reason(warehouse: Warehouse) -> dict[str, int]:
    query = "select reason, count(*) from cdc.quarantined where pipeline = %(pipeline)s group by 1 order by 1"
    return dict(warehouse.execute(query).fetchall())


def quarantined_tables(warehouse: Warehouse, reason: str) -> list[str]:
    """The tables that have something in quarantine for this reason."""
    found = warehouse.execute(
        "select distinct table_name from cdc.quarantined "
        "where pipeline = %(pipeline)s and reason = %(reason)s and table_name is not null order by 1",
        reason=reason,
    )
    return [table for (table,) in found]


def show(connection: Connection, message_id: int) -> tuple[Quarantined, bytes]:
    query = "select r.*, q.body from cdc.quarantined as r join cdc.quarantine as q using (id) where id = %s"
    for row in connection.execute(query, (message_id,), binary=True):
        return Quarantined(*row[:-1]), row[-1]
    raise KdscdcError(f"Quarantine has no message {message_id}. `kdscdc quarantine list` shows the ids.")


def choose(connection: Connection, pipelines: Sequence[str], ids: Sequence[int], reason: str | None) -> dict[int, int]:
    """The messages with these ids, this reason, or both: the size of each, by id."""
    found = connection.execute(
        "select id, length(body) from cdc.quarantine where pipeline = any(%s) "
        "and (%s or id = any(%s)) and reason = coalesce(%s, reason)",
        (list(pipelines), not ids, list(ids), reason),
    )
    chosen = dict(found.fetchall())
    if missing := set(ids) - chosen.keys():
        raise KdscdcError(f"Quarantine has no such message {min(missing)}. Nothing was discarded.")
    return chosen
