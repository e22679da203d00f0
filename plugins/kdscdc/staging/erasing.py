"""Erasing a row: its content leaves the warehouse, and a mark on its key keeps it from coming back.

If the source gives the row another key, before the erasure or after it, that key is erased too.
"""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kdscdc.changes.sets import OpenSet
from kdscdc.db.warehouse import Warehouse
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.event import Event, Key, TextKey, as_text
from kdscdc.debezium.likeness import are_alike, likeness_of
from kdscdc.debezium.position import Position, as_datetime
from kdscdc.declarations.tables import Table
from kdscdc.intake.batches import batches_since_source_time
from kdscdc.intake.landing import Landed, blank, read_landed
from kdscdc.staging import erasures, history, quarantine
from kdscdc.staging.erasures import Departure
from kdscdc.staging.landed_events import are_one_key, landed_events
from kdscdc.staging.layout import current_layouts
from kdscdc.staging.outcomes import Outcome, Outcomes, batches_with_unread_messages, mark_erased
from kdscdc.staging.rows import StagedRows, deleted_at
from kdscdc.staging.source_databases import open_reader


@dataclass(frozen=True)
class Copies:
    """The messages about one row, by arrival."""

    landed: set[int]
    quarantined: set[int]


def find_copies(warehouse: Warehouse, table: Table, source_databases: Sequence[str], key: Key) -> Copies:
    """With no source database, only messages whose key could not be read are found."""
    text = as_text(key)
    unread = (
        landed
        for batch in batches_with_unread_messages(warehouse)
        for landed in read_landed(warehouse.connection, batch.id, list(batch.outcomes))
    )
    events = (each.event for database in source_databases for each in landed_events(warehouse, table, database, key))
    return Copies(
        _about(warehouse, unread, table, text, source_databases) | {event.arrival for event in events},
        _about(warehouse, quarantine.unread_messages(warehouse), table, text, source_databases)
        | quarantine.arrivals_of_row(warehouse, table, source_databases, text),
    )


def _about(
    warehouse: Warehouse, unread: Iterable[Landed], table: Table, key: TextKey, source_databases: Sequence[str]
) -> set[int]:
    """Which of these messages, refused before their key was read, may be about the row."""
    reader, found = open_reader(warehouse), set()
    for arrival, message in unread:
        try:
            # One that was refused under other settings may be readable by now.
            event = reader.read(message)
        except RefusedError as refusal:
            if erasures.may_be_about(message, refusal, table.name, key):
                found.add(arrival)
            continue
        is_the_row = event and event.table == table.name and are_one_key(warehouse.connection, table, event.key, key)
        if event and is_the_row and (not source_databases or event.source_database in source_databases):
            found.add(arrival)
    return found


def remove_copies(warehouse: Warehouse, copies: Copies) -> None:
    blank(warehouse.connection, copies.landed)
    mark_erased(warehouse.connection, copies.landed)
    quarantine.release(warehouse.connection, copies.quarantined)


def erase_row(changes: OpenSet, table: Table, source_database: str, key: Key) -> None:
    """Erase it, and the keys that it went on to, everywhere but in the outputs. Those follow by the changed keys."""
    warehouse = changes.warehouse
    staged = StagedRows(changes.recording(source_database), table, current_layouts(warehouse)[table.name])
    [row] = staged.read([key]).values()
    departure = departure_of(warehouse, table, source_database, key)
    remove_copies(warehouse, find_copies(warehouse, table, [source_database], key))
    row.state, row.cells = "erased", {}
    row.edits = dict.fromkeys(set(range(len(table.columns))) - table.kept_for_children)
    staged.write([row])
    if table.history:
        history.remove_events(staged.recording, table, key)
    erasures.record_erasure(warehouse, table, source_database, as_text(key))
    if departure:
        _follow(changes, departure)


def departure_of(warehouse: Warehouse, table: Table, source_database: str, key: Key) -> Departure | None:
    """For a deleted row, since its delete may have been half of a key change."""
    position = deleted_at(warehouse.connection, table, source_database, as_text(key))
    if not (position and position.placed):
        return None
    deletes = (each for each in landed_events(warehouse, table, source_database, key) if each.event.op == "d")
    message = next((each.message for each in deletes if _is_at(each.event, position)), b"")
    return Departure(table.name, source_database, position, likeness_of(message, "before"))


def heirs(warehouse: Warehouse, departure: Departure) -> list[Key]:
    """The key that the row took when it left, if that event is staged."""
    reader, since = open_reader(warehouse), as_datetime(departure.position.source_time)
    found = []
    for batch in batches_since_source_time(warehouse, since):
        for _, message in read_landed(warehouse.connection, batch.id):
            with contextlib.suppress(RefusedError):
                if (event := reader.read(message)) and _is_heir(event, message, departure):
                    found.append(event.key)
        if found:
            break
    return found[:1]


def follow_erased_rows(changes: OpenSet, landed: Sequence[Landed], outcomes: Outcomes) -> None:
    """After a batch is staged: erase each key that an erased row went on to. Either half may be in this batch."""
    warehouse, tables = changes.warehouse, changes.warehouse.pipeline.tables
    messages = functools.cache(lambda: dict(landed))
    for event in outcomes.erased_deletes:
        assert event.position
        likeness = likeness_of(messages()[event.arrival], "before")
        _follow(changes, Departure(event.table, event.source_database, event.position, likeness))
    if departures := {each.position.token: each for each in erasures.departures(warehouse)}:
        for arrival, event in outcomes.events.items():
            departure = departures.get(event.position.token) if event.position else None
            is_new = outcomes.by_arrival.get(arrival) is not Outcome.erased
            if departure and is_new and _is_heir(event, messages()[arrival], departure):
                erase_row(changes, tables[event.table], event.source_database, event.key)


def _follow(changes: OpenSet, departure: Departure) -> None:
    warehouse = changes.warehouse
    if erasures.record_departure(warehouse, departure):
        for key in heirs(warehouse, departure):
            erase_row(changes, warehouse.pipeline.tables[departure.table], departure.source_database, key)


def _is_at(event: Event, position: Position) -> bool:
    own = event.position
    return bool(own and own.token == position.token and own.source_time == position.source_time)


def _is_heir(event: Event, message: bytes, departure: Departure) -> bool:
    position = departure.position
    if not _is_at(event, position) or (event.table, event.source_database) != departure[:2]:
        return False
    if position.left_key:
        left = event.departure and event.departure.position
        return bool(left and left.digest == position.digest)
    # In a compressed MySQL transaction, a delete and the insert of another row can have one position.
    return event.op == "c" and (not position.in_binlog or are_alike(departure.likeness, likeness_of(message, "after")))
