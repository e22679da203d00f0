"""The only entrance to staging. It takes events, whether they are from messages or from a read of the source."""

from collections.abc import Iterable, Iterator

import psycopg
from more_itertools import seekable

from kdscdc.changes.sets import OpenSet
from kdscdc.db.connection import planning_once
from kdscdc.db.write_queue import at_once, write_queue
from kdscdc.events.event import Event, TableEvents
from kdscdc.staging.apply import Pass, TableStep
from kdscdc.staging.bags import BagStep
from kdscdc.staging.records.outcomes import Outcomes
from kdscdc.staging.rules import read_floors, truncates
from kdscdc.staging.store.layout import current_layouts
from kdscdc.staging.store.rows import StagedRows
from kdscdc.staging.sweeping import truncate_moved_rows
from kdscdc.staging.unstorable import apply_storable, is_caused_by_a_row

FEWEST_QUEUED_EVENTS = 300
"""From so many events of a table on, a thread sends its writes, and the next table is decoded meanwhile."""


def stage(changes: OpenSet, tables: Iterable[TableEvents], why: Pass, read_until: int | None = None) -> Outcomes:
    """Write the events' rows, relations, routes and changed keys, and return what became of each event.

    The caller holds the pipeline's lock in a transaction. It gives each table once, and parents before their children.
    If PostgreSQL cannot hold some row, all is taken back, and done again in a way that finds such rows.
    A read of the source gives as `read_until` the source's time by which it had ended.
    """
    connection, tables = changes.warehouse.connection, seekable(tables)
    with planning_once(connection):
        try:
            with connection.transaction():
                outcomes = _stage_all(changes, tables, why, read_until)
        except psycopg.Error as error:
            if not is_caused_by_a_row(error):
                raise
            tables.seek(0)
            changes.moved_parents.clear()
            outcomes = _stage_storable(changes, tables, why, read_until)
    truncate_moved_rows(changes)
    return outcomes


def _stage_all(changes: OpenSet, tables: Iterable[TableEvents], why: Pass, read_until: int | None) -> Outcomes:
    outcomes = Outcomes()
    with write_queue(changes.warehouse.connection) as queue:
        for step, events in _steps(changes, tables, why, read_until, outcomes):
            queue.wait()
            step.apply(step.truncate(events), queue.send if len(events) >= FEWEST_QUEUED_EVENTS else at_once)
        # Like the decoding, this needs no connection, and so need not wait for the queue.
        outcomes.hash_keys()
    return outcomes


def _stage_storable(changes: OpenSet, tables: Iterable[TableEvents], why: Pass, read_until: int | None) -> Outcomes:
    outcomes = Outcomes()
    for step, events in _steps(changes, tables, why, read_until, outcomes):
        apply_storable(step, step.truncate(events))
    outcomes.hash_keys()
    return outcomes


def _steps(
    changes: OpenSet, tables: Iterable[TableEvents], why: Pass, read_until: int | None, outcomes: Outcomes
) -> Iterator[tuple[TableStep, list[Event]]]:
    """Each table's step, with its events. It uses the connection only before the first."""
    warehouse = changes.warehouse
    layouts, floors = current_layouts(warehouse), truncates.stored_floors(warehouse)
    # A read floor stops messages that a read has overtaken. It says nothing to the read itself.
    reads = {} if why.is_a_read else read_floors.stored_floors(warehouse)
    for table, source_database, log, events in tables:
        outcomes.expect(events)
        staged = StagedRows(changes.recording(source_database), warehouse.pipeline.tables[table], layouts[table])
        floor, read_floor = floors.get((source_database, table)), reads.get((source_database, table))
        step = BagStep if staged.table.is_bag else TableStep
        yield step(staged, log, floor, outcomes, why, read_floor, read_until), events
