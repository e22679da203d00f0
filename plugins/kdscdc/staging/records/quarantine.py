"""Quarantine: its own copy of each message that could not be applied, with the reason."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set

from more_itertools import constrained_batches

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Landed, TextKey, as_text
from kdscdc.events.refusals import RefusedError
from kdscdc.intake.transport import BatchLimits
from kdscdc.staging.records.landed_events import are_one_key
from kdscdc.staging.records.outcomes import Outcomes

logger = logging.getLogger(__name__)

_LONGEST_KEY_BYTES = 2000
"""Keys are indexed here too, and the insert must not fail."""
_DIAGNOSIS = "reason, detail, table_name, source_database, key"


def keep(warehouse: Warehouse, refused: Sequence[Landed], outcomes: Outcomes, quarantined_before: Set[int]) -> None:
    new, again = [], []
    for arrival, message in refused:
        refusal, event = outcomes.refusals[arrival], outcomes.events.get(arrival)
        row: tuple[object, ...] = (refusal.table, None, None)
        if event and len(",".join(as_text(event.key)).encode()) <= _LONGEST_KEY_BYTES:
            row = (event.table, event.source_database, list(as_text(event.key)))
        if arrival in quarantined_before:
            # An update, so that a replay does not bring back what was discarded.
            again.append((refusal.reason, refusal.detail, *row, arrival))
        else:
            new.append((refusal.reason, refusal.detail, *row, arrival, warehouse.pipeline.name, message))
    with warehouse.connection.cursor() as cursor:
        cursor.executemany(f"update cdc.quarantine set ({_DIAGNOSIS}) = (%s, %s, %s, %s, %s) where arrival = %s", again)
        cursor.executemany(
            f"insert into cdc.quarantine ({_DIAGNOSIS}, arrival, pipeline, body) "
            "values (%s, %s, %s, %s, %s, %s, %s, %s) "
            "on conflict (arrival) do update set reason = excluded.reason, detail = excluded.detail",
            new,
        )
    if new:
        logger.warning("Quarantined %d messages. The first: %s", len(new), new[0][1])


def release(connection: Connection, arrivals: Iterable[int]) -> None:
    """Take out the messages that are applied or erased by now."""
    connection.execute("delete from cdc.quarantine where arrival = any(%s)", (list(arrivals),))


def replace_messages(connection: Connection, messages: Mapping[int, bytes]) -> None:
    """Overwrite quarantined messages, by arrival."""
    statement = "update cdc.quarantine set body = %s where arrival = %s"
    connection.cursor().executemany(statement, [(message, arrival) for arrival, message in messages.items()])


def replace_refusals(connection: Connection, refusals: Mapping[int, RefusedError]) -> None:
    """Overwrite the reasons of quarantined messages, by arrival."""
    statement = "update cdc.quarantine set reason = %s, detail = %s where arrival = %s"
    connection.cursor().executemany(statement, [(why.reason, why.detail, arrival) for arrival, why in refusals.items()])


def forget_keys(warehouse: Warehouse, table: str) -> None:
    """Clear the keys of a table's messages, once the table has another key."""
    statement = "update cdc.quarantine set key = null where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(statement, table=table)


def discard(connection: Connection, ids: Sequence[int]) -> int:
    return connection.execute("delete from cdc.quarantine where id = any(%s)", (list(ids),)).rowcount


def ids_by_batch(warehouse: Warehouse, reason: str, table: str | None = None) -> list[list[int]]:
    """The messages with this reason, in landing order, in groups of at most a batch's size."""
    sizes = dict(
        warehouse.execute(
            "select id, length(body) from cdc.quarantine where pipeline = %(pipeline)s and reason = %(reason)s "
            "and (table_name = %(table)s or %(table)s::text is null) order by arrival",
            reason=reason,
            table=table,
        ).fetchall()
    )
    groups = constrained_batches(sizes, BatchLimits.bytes, BatchLimits.messages, sizes.__getitem__, strict=False)
    return [list(group) for group in groups if group]


def read_messages(connection: Connection, ids: Sequence[int]) -> list[Landed]:
    query = "select arrival, body from cdc.quarantine where id = any(%s) order by arrival"
    return connection.execute(query, (list(ids),), binary=True).fetchall()


def arrivals_of_row(warehouse: Warehouse, table: Table, source_databases: Sequence[str], key: TextKey) -> set[int]:
    found = warehouse.execute(
        "select arrival, key from cdc.quarantine where pipeline = %(pipeline)s and key is not null "
        "and table_name = %(table)s and source_database = any(%(source_databases)s)",
        table=table.name,
        source_databases=list(source_databases),
    )
    return {arrival for arrival, own in found.fetchall() if are_one_key(warehouse.connection, table, tuple(own), key)}
