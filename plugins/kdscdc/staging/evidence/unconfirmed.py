"""Unconfirmed rows: those that are older than a full snapshot of their table, and were not in it.

Most likely their delete was lost. But a snapshot can be filtered, and a queue can be late, so a person decides.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import msgspec

from kdscdc.changes.sets import open_set
from kdscdc.db import locks
from kdscdc.db.bound_rows import CHUNK_ROWS, bind_rows
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.quoting import name, names_as_text
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, TextKey
from kdscdc.events.position import Position, token_in_sql, without_envelope_time_in_sql
from kdscdc.intake.batches import unstaged_batches
from kdscdc.intake.polls import drained_since
from kdscdc.staging.evidence.full_snapshots import FullSnapshot, mark_judged, stored_snapshots
from kdscdc.staging.rules import read_floors
from kdscdc.staging.store.layout import current_layouts, stored_layouts
from kdscdc.staging.store.rows import StagedRows
from kdscdc.staging.versions.keeper import VersionKeeper

_sql = Statements(__file__)


@dataclass(frozen=True)
class Unconfirmed:
    """The unconfirmed rows of one table."""

    table: str
    rows: int
    examples: list[str]
    newest: datetime
    last_id: int


def judge_snapshots(warehouse: Warehouse) -> None:
    """List the rows that each snapshot lacks, once nothing more of it is to be expected."""
    for snapshot in stored_snapshots(warehouse):
        if not snapshot.judged and _has_its_key(warehouse, snapshot.table) and _is_over(warehouse, snapshot):
            with locks.locked(warehouse.connection, locks.judging_lock(warehouse.pipeline.name)):
                _judge(warehouse, snapshot)
                mark_judged(warehouse, snapshot)


def _has_its_key(warehouse: Warehouse, table: str) -> bool:
    """Whether the table is stored under its declared key. It is not between an edit of that and `db upgrade`."""
    declared, layout = warehouse.pipeline.tables.get(table), stored_layouts(warehouse).get(table)
    return bool(declared and layout and declared.key == layout.key)


def _is_over(warehouse: Warehouse, snapshot: FullSnapshot) -> bool:
    unread = (
        "select from cdc.quarantine where pipeline = %(pipeline)s and table_name = %(table)s and key is null limit 1"
    )
    return bool(
        snapshot.whole_at
        and drained_since(warehouse, snapshot.whole_at)
        and not unstaged_batches(warehouse)
        and not warehouse.execute(unread, table=snapshot.table).rowcount
    )


def _judge(warehouse: Warehouse, snapshot: FullSnapshot) -> None:
    """List the rows that a snapshot lacks, with no pipeline lock. One that changes meanwhile drops off the list."""
    connection, table = warehouse.connection, warehouse.pipeline.tables[snapshot.table]
    place = {"pipeline": warehouse.pipeline.name, "table": table.name, "source_database": snapshot.source_database}
    floor = read_floors.stored_floors(warehouse).get((snapshot.source_database, table.name))
    if floor and floor.position and floor.position.is_newer(snapshot.position):
        return
    with connection.transaction(), connection.cursor("unconfirmed") as rows:
        forget_table(warehouse, table.name, snapshot.source_database)
        rows.execute(
            f"select array[{names_as_text(table.key)}], _position from {name('staging', table.staging)} "
            "where source_database = %(source_database)s and _state in ('live', 'hidden') "
            f"and {token_in_sql('_position')} <> %(token)s",
            place | {"token": snapshot.position.token},
        )
        while chunk := rows.fetchmany(CHUNK_ROWS):
            if lacked := [row for row in chunk if snapshot.lacks(Position.unpack(row[1]))]:
                connection.execute(
                    _sql("add"), {**place, **bind_rows("u", lacked), "snapshot": snapshot.position.pack()}
                )


def unconfirmed_rows(warehouse: Warehouse, examples: int) -> list[Unconfirmed]:
    tables, found = warehouse.pipeline.tables, []
    listed = warehouse.execute(
        "select name from unnest(%(tables)s::text[]) as name where (select true from cdc.unconfirmed_rows "
        "where pipeline = %(pipeline)s and table_name = name limit 1)",
        tables=list(tables),
    )
    for table in (each for (each,) in listed.fetchall() if _has_its_key(warehouse, each)):
        [(rows, keys, newest, last_id)] = warehouse.execute(
            "select count(*), (array_agg(array_to_string(key, ',') order by key))[:%(examples)s], max(found_at), "
            f"max(id) from {_still(tables[table])}",
            table=table,
            examples=examples,
        )
        if rows:
            found.append(Unconfirmed(table, rows, keys, newest, last_id))
    return found


def _still(table: Table) -> str:
    staged, listed = map(without_envelope_time_in_sql, ("s._position", "u.row_position"))
    return _sql("still", table=table, staged_event=staged, listed_event=listed)


@retry_conflicts
def remove_some(warehouse: Warehouse, counted: Unconfirmed, run: Run) -> int:
    """Delete some of the rows that were counted. Returns how many."""
    table = warehouse.pipeline.tables[counted.table]
    with warehouse.pipeline_transaction(), open_set(warehouse, run) as changes:
        found = warehouse.execute(
            "delete from cdc.unconfirmed_rows where id = any(array("
            f"select id from {_still(table)} and id <= %(last)s order by id limit {CHUNK_ROWS})) "
            "returning source_database, key, snapshot_position",
            table=table.name,
            last=counted.last_id,
        ).fetchall()
        for database in {database for database, _, _ in found}:
            staged = StagedRows(changes.recording(database), table, current_layouts(warehouse)[table.name])
            snapshots = {tuple(key): Position.unpack(at) for each, key, at in found if each == database}
            rows = staged.read(snapshots)
            for key, row in rows.items():
                assert row.position
                row.state, row.delete_position = "deleted", _just_before(snapshots[key], row.position)
            staged.write(list(rows.values()))
            if table.has_ledger:
                _end_versions(staged, snapshots)
    return len(found)


def _end_versions(staged: StagedRows, snapshots: Mapping[TextKey, Position]) -> None:
    """End the versions of rows that a snapshot lacks, at that snapshot's time."""
    place = (staged.table.name, staged.recording.source_database)
    deletes = [Event(*place, "d", key, (), _just_before(snapshot, snapshot)) for key, snapshot in snapshots.items()]
    VersionKeeper(staged.recording, staged.table).add_events(deletes, (), None)


def _just_before(snapshot: Position, row: Position) -> Position:
    """A position that the row's older events lose to, and that a late row of the snapshot wins over."""
    # Only PostgreSQL, whose snapshots are unanchored, gives all their rows one source time. Others' may be earlier.
    source_time = snapshot.source_time if snapshot.unanchored else min(row.source_time, snapshot.source_time)
    return msgspec.structs.replace(snapshot, source_time=source_time, envelope_time=0, unanchored=False)


def forget_table(warehouse: Warehouse, table: str, source_database: str | None = None) -> None:
    warehouse.execute(
        "delete from cdc.unconfirmed_rows where pipeline = %(pipeline)s and table_name = %(table)s "
        "and source_database = coalesce(%(source_database)s, source_database)",
        table=table,
        source_database=source_database,
    )
