"""A truncate is a delete of every row at its position. That position stays, as a floor for late events."""

from collections.abc import Iterable

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name, names_as_text
from kdscdc.debezium.position import is_newer
from kdscdc.debezium.reader import Event
from kdscdc.routing.router import CHUNK_ROWS, chunks
from kdscdc.staging.fold import apply
from kdscdc.staging.mirror import Mirror


def stored_floors(connection: Connection, pipeline: str) -> dict[tuple[str, str], Event]:
    """The newest truncate of each source database and table."""
    found = connection.execute(
        "select source_database, table_name, event_position, arrival from cdc.truncate_floors where pipeline = %s",
        (pipeline,),
    )
    return {
        (source, table): Event(table, source, "t", (), [], position, 0, 0, None, arrival)
        for source, table, position, arrival in found
    }


def raise_floor(mirror: Mirror, floor: Event | None, truncates: Iterable[Event]) -> Event | None:
    """The newest of these truncates. If it is not the stored floor, it becomes that."""
    newest = floor
    for event in truncates:
        if newest is None:
            newest = event
        elif event.position and newest.position:
            newest = event if is_newer(event.position, newest.position) else newest
        elif event.arrival > newest.arrival:
            newest = event
    if newest and newest is not floor:
        mirror.router.connection.execute(
            "insert into cdc.truncate_floors values (%s, %s, %s, %s, %s) "
            "on conflict (pipeline, table_name, source_database) "
            "do update set event_position = excluded.event_position, arrival = excluded.arrival",
            (mirror.router.pipeline.name, newest.table, newest.source_database, newest.position, newest.arrival),
        )
    return newest


def sweep(mirror: Mirror, truncate: Event) -> None:
    """Make tombstones of the rows that are older than the truncate."""
    table = mirror.table
    with mirror.router.connection.cursor("truncated") as keys:
        keys.itersize = CHUNK_ROWS
        keys.execute(
            f"select {names_as_text(table.key)} from {name('staging', table.staging)} "
            "where source_database = %s and _state in ('live', 'hidden')",
            (truncate.source_database,),
        )
        for chunk in chunks(keys):
            mirror.write([row for row in mirror.read(chunk).values() if apply(row, truncate, len(table.columns))])
