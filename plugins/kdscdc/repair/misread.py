"""Rows that a message wrote under a wrong key or table, because it was read wrongly then."""

import itertools
from collections.abc import Iterable, Sequence

from kdscdc.changes.sets import open_set
from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.quoting import name, names_as_text
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event
from kdscdc.events.reader import Reader
from kdscdc.events.refusals import RefusedError
from kdscdc.intake.landing import batch_id_in_sql, read_landed, split_arrival
from kdscdc.staging.records.source_databases import open_reader
from kdscdc.staging.store import history
from kdscdc.staging.store.layout import current_layouts
from kdscdc.staging.store.rows import StagedRows
from kdscdc.staging.versions.keeper import VersionKeeper

_Written = tuple[int, str, list[str]]
"""A row's arrival, source database and key."""


def withdraw_misread_rows(warehouse: Warehouse, batch_ids: Sequence[int], run: Run) -> None:
    """Before a reread: take back each row that one of these batches last wrote, and would not write today."""
    # A bag's message names no one copy.
    for table in (each for each in warehouse.pipeline.tables.values() if not each.is_bag):
        with warehouse.connection.cursor("misread", withhold=True) as rows:
            rows.execute(
                f"select _arrival, source_database, array[{names_as_text(table.key)}] "
                f"from {name('staging', table.staging)} "
                f"where _state in ('live', 'hidden') and {batch_id_in_sql('_arrival')} = any(%s) order by _arrival",
                (list(batch_ids),),
            )
            while chunk := rows.fetchmany(CHUNK_ROWS):
                _withdraw(warehouse, table, chunk, batch_ids, run)


@retry_conflicts
def _withdraw(warehouse: Warehouse, table: Table, written: list[_Written], batch_ids: Sequence[int], run: Run) -> None:
    with warehouse.pipeline_transaction(), open_set(warehouse, run) as changes:
        readings = _read_again(warehouse, open_reader(warehouse), (arrival for arrival, _, _ in written))
        layout = current_layouts(warehouse)[table.name]
        for database in {database for _, database, _ in written}:
            staged = StagedRows(changes.recording(database), table, layout)
            keys_now = {
                arrival: event.key
                for arrival, event in readings.items()
                if event and event.key and (event.table, event.source_database) == (table.name, database)
            }
            named_now = staged.read(set(keys_now.values()))
            wrong = [
                row
                for row in staged.read(tuple(key) for _, each, key in written if each == database).values()
                if row.arrival in readings
                and not (row.arrival in keys_now and named_now[keys_now[row.arrival]].ctid == row.ctid)
            ]
            for row in wrong:
                # If the message is refused now, the row may have had a true content before it, so someone must look.
                row.state = "deleted" if readings[row.arrival] else "hidden"
                row.position, row.delete_position, row.arrival, row.cells = None, None, -1, {}
                row.edits = dict.fromkeys(range(len(table.key), len(table.columns)))
                if table.history and row.state == "deleted":
                    history.remove_events(staged.recording, table, row.key)
            staged.write(wrong)
            if table.has_ledger:
                VersionKeeper(staged.recording, table).withdraw([row.key for row in wrong], set(batch_ids))


def _read_again(warehouse: Warehouse, reader: Reader, arrivals: Iterable[int]) -> dict[int, Event | None]:
    """Today's event of each message that landing still has. None for one that is no row of a declared table."""
    readings: dict[int, Event | None] = {}
    for batch_id, places in itertools.groupby(map(split_arrival, arrivals), key=lambda place: place[0]):
        for arrival, message in read_landed(warehouse.connection, batch_id, [ordinal for _, ordinal in places]):
            try:
                readings[arrival] = reader.read(message)
            except RefusedError:
                readings[arrival] = None
    return readings
