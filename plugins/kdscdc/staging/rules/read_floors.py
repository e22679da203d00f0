"""What a read of a whole table leaves behind: a floor that stops the events which it has already seen.

The floor is pending while the table is read. An older event then still counts, so that an abandoned read costs nothing.
But its key is noted as late, and is read again before the floor is raised.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from kdscdc.changes.sets import Recording
from kdscdc.db.bound_rows import CHUNK_ROWS, bind_columns, given
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, TextKey, as_text
from kdscdc.events.position import Position
from kdscdc.events.refusals import RefusedError
from kdscdc.staging.rules.fold import StagedRow, apply

EVERY_KEY: TextKey = ()
"""The late key of a truncate."""
_THIS_ONE = "pipeline = %(pipeline)s and table_name = %(table)s and source_database = %(source_database)s"


@dataclass(frozen=True)
class ReadFloor:
    """The floor of one table and source database."""

    position: Position | None
    pending: Position | None

    def stops(self, event: Event) -> bool:
        return bool(self.position and event.position and self.position.is_newer(event.position))

    def fold_stopped(self, row: StagedRow, event: Event) -> None:
        """A stopped event changes no row that the read confirmed, and brings none that it did not find."""
        if row.state != "deleted" or not event.values:
            return
        if row.position and not (row.delete_position and row.delete_position.is_newer(row.position)):
            # A late Kafka tombstone took the row. Kafka keeps a key's order, so an event that follows undoes that.
            if event.arrival > row.arrival:
                row.state, row.arrival, row.changed = "live", event.arrival, True
            return
        # The row stays deleted, but its children still need its route.
        apply(row, msgspec.structs.replace(event, op="d", values=[], position=self.position, arrival=-1))
        apply(row, event)

    def note_late(self, recording: Recording, table: Table, events: Iterable[Event]) -> None:
        if not (pending := self.pending):
            return
        if keys := {as_text(each.key) for each in events if not (each.position and each.position.is_newer(pending))}:
            recording.execute(
                "insert into cdc.late_keys (pipeline, table_name, source_database, key) "
                "select %(pipeline)s, %(table)s, %(source_database)s, array(select json_array_elements_text(c0)) "
                f"from {given('k', ['json'])} as given",
                {"table": table.name, **bind_columns("k", [list(keys)])},
            )


def stored_floors(warehouse: Warehouse) -> dict[tuple[str, str], ReadFloor]:
    """The read floors, by source database and table."""
    found = warehouse.execute(
        "select source_database, table_name, floor_position, pending_position from cdc.read_floors "
        "where pipeline = %(pipeline)s"
    )
    return {
        (database, table): ReadFloor(floor and Position.unpack(floor), pending and Position.unpack(pending))
        for database, table, floor, pending in found
    }


def is_stale(refusal: RefusedError, tables: Mapping[str, Table], floors: Mapping[tuple[str, str], ReadFloor]) -> bool:
    """Whether a message whose key cannot be read is older than a whole read of its table, and has nothing to add."""
    if not (change := refusal.change) or not (table := tables.get(refusal.table or "")):
        return False
    # A table's past lacks the values of such a write. A read does record that a row has gone.
    if (table.history or table.versions) and not change.is_delete:
        return False
    floor = floors.get((change.source_database, table.name))
    return bool(floor and floor.position and floor.position.is_newer(change.position))


def servers_read(warehouse: Warehouse) -> dict[str, str]:
    """For each source database, the system identifier of the server that it was last read from."""
    query = "select source_database, server from cdc.read_floors where pipeline = %(pipeline)s and server <> ''"
    return dict(warehouse.execute(query).fetchall())


def set_pending(warehouse: Warehouse, table: Table, source_database: str, position: Position | None) -> None:
    """Set the table's pending floor, and forget its late keys.

    Call it under the pipeline's lock, before the table is compared.
    """
    place = {"table": table.name, "source_database": source_database}
    warehouse.execute(f"delete from cdc.late_keys where {_THIS_ONE}", **place)
    warehouse.execute(
        "insert into cdc.read_floors values (%(pipeline)s, %(table)s, %(source_database)s, null, %(position)s) "
        "on conflict (pipeline, table_name, source_database) do update "
        "set pending_position = excluded.pending_position",
        position=position and position.pack(),
        **place,
    )


def require_another_read(warehouse: Warehouse, table: Table) -> None:
    """Have the table's last read count as unfinished. `status` then asks for one, and `db upgrade --source` does it."""
    warehouse.execute(
        "update cdc.read_floors set pending_position = coalesce(pending_position, floor_position) "
        "where pipeline = %(pipeline)s and table_name = %(table)s",
        table=table.name,
    )


def take_late_keys(warehouse: Warehouse, table: Table, source_database: str) -> list[TextKey]:
    """Some of them. A read that is killed need not give them back, because the next one compares everything."""
    found = warehouse.execute(
        "delete from cdc.late_keys where id = any(array("
        f"select id from cdc.late_keys where {_THIS_ONE} order by id limit {CHUNK_ROWS})) returning key",
        table=table.name,
        source_database=source_database,
    )
    return list({tuple(key) for (key,) in found})


def raise_floor(warehouse: Warehouse, table: Table, source_database: str, server: str) -> None:
    """Make the pending position the floor. Call it under the pipeline's lock, once no late key is left."""
    place = {"table": table.name, "source_database": source_database}
    warehouse.execute(
        f"update cdc.read_floors set floor_position = pending_position, pending_position = null where {_THIS_ONE}",
        **place,
    )
    warehouse.execute(
        "update cdc.read_floors set server = %(server)s "
        "where pipeline = %(pipeline)s and source_database = %(source_database)s",
        server=server,
        **place,
    )


def forget_table(warehouse: Warehouse, table: str) -> None:
    of_table = "where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(f"delete from cdc.read_floors {of_table}", table=table)
    warehouse.execute(f"delete from cdc.late_keys {of_table}", table=table)
