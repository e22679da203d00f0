"""Erasing a row: its content leaves the warehouse, and a mark on its key keeps it from coming back.

If the source gives the row another key, before the erasure or after it, that key is erased too. Finding what there is
only reads, and needs no lock. Removing it does no search.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kdscdc.changes.sets import OpenSet
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, Key, Landed, TextKey, as_text
from kdscdc.events.position import Position, as_datetime
from kdscdc.events.reader import Reader
from kdscdc.events.refusals import RefusedError
from kdscdc.intake.landing import blank, read_landed
from kdscdc.intake.sieves import Sieve
from kdscdc.staging.records import erasures, quarantine
from kdscdc.staging.records.erasures import Departure
from kdscdc.staging.records.landed_events import LandedEvent, are_one_key, landed_events, spellings_of_table
from kdscdc.staging.records.outcomes import Outcome, Outcomes, batches_with_unread_messages, mark_erased
from kdscdc.staging.records.source_databases import open_reader
from kdscdc.staging.rules.key_changes import KeyChanges
from kdscdc.staging.store import history
from kdscdc.staging.store.layout import current_layouts
from kdscdc.staging.store.rows import StagedRows, Tombstone, tombstone_of
from kdscdc.staging.versions.keeper import VersionKeeper


@dataclass(frozen=True)
class Copies:
    """The messages about one row, by arrival."""

    landed: set[int]
    quarantined: set[int]


@dataclass(frozen=True)
class Remains:
    """What was found of one key in one source database."""

    table: Table
    source_database: str
    key: Key
    copies: Copies
    tombstone: Tombstone | None
    departure: Departure | None
    """For a deleted row, since its delete may have been half of a key change."""


def find_remains(warehouse: Warehouse, table: Table, source_database: str, key: Key) -> list[Remains]:
    """What remains of this key, and then of each key that its row went on to."""
    found: list[Remains] = []
    next_key: Key | None = key
    while next_key and all(as_text(each.key) != as_text(next_key) for each in found):
        events = list(landed_events(warehouse, table, source_database, next_key, _reader_of(warehouse, table)))
        copies = find_unread_copies(warehouse, table, [source_database], next_key)
        copies.landed.update(each.event.arrival for each in events)
        tombstone = tombstone_of(warehouse.connection, table, source_database, as_text(next_key))
        departure = tombstone and _departure(warehouse, table, source_database, next_key, tombstone, events)
        found.append(Remains(table, source_database, next_key, copies, tombstone, departure))
        next_key = heir_of(warehouse, departure, next_key) if departure else None
    return found


def _reader_of(warehouse: Warehouse, table: Table) -> Reader:
    """A reader that takes any message under a former name for this table's, since it may hold the row's content."""
    reader = open_reader(warehouse)
    if table.former_sources:
        reader.places.narrow_to(table.name)
    return reader


def find_unread_copies(warehouse: Warehouse, table: Table, source_databases: Sequence[str], key: Key) -> Copies:
    """The row's messages in quarantine, and those in landing that were refused before their key was read."""
    text = as_text(key)
    sieve = Sieve([[*spellings_of_table(table), *(text if erasures.is_searchable(text) else ())]])
    unread = (
        landed
        for batch in batches_with_unread_messages(warehouse)
        for landed in read_landed(warehouse.connection, batch.id, list(batch.outcomes), sieve)
    )
    return Copies(
        _about(warehouse, unread, table, text, source_databases),
        _about(warehouse, _unread_in_quarantine(warehouse, sieve), table, text, source_databases)
        | quarantine.arrivals_of_row(warehouse, table, source_databases, text),
    )


def _unread_in_quarantine(warehouse: Warehouse, sieve: Sieve) -> Iterator[Landed]:
    with warehouse.connection.transaction(), warehouse.connection.cursor("unread", binary=True) as cursor:
        yield from cursor.execute(
            "select arrival, body from cdc.quarantine "
            f"where pipeline = %(pipeline)s and key is null and {sieve.condition}",
            {"pipeline": warehouse.pipeline.name} | sieve.parameters,
        )


def _about(
    warehouse: Warehouse, unread: Iterable[Landed], table: Table, key: TextKey, source_databases: Sequence[str]
) -> set[int]:
    """Which of these messages, refused before their key was read, may be about the row."""
    reader, found = _reader_of(warehouse, table), set()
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


def _departure(
    warehouse: Warehouse,
    table: Table,
    source_database: str,
    key: Key,
    tombstone: Tombstone,
    events: Sequence[LandedEvent],
) -> Departure | None:
    """Where a deleted row left its key: at the first delete after it was last seen."""
    seen, deleted = tombstone
    deletes = [each.event.position for each in events if each.event.op == "d" and each.event.position]
    if all(each.token != deleted.token for each in deletes):
        deletes += _key_updates(warehouse, table, source_database, key, tombstone)
    earlier = (
        each for each in deletes if each.placed and deleted.is_newer(each) and not (seen and seen.is_newer(each))
    )
    position = min(earlier, key=lambda each: each.token, default=deleted)
    if not position.placed:
        return None
    message = next((each.message for each in events if each.event.op == "d" and _is_at(each.event, position)), b"")
    return Departure(table.name, source_database, position, open_reader(warehouse).likeness(message, "before"))


def _key_updates(
    warehouse: Warehouse, table: Table, source_database: str, key: Key, tombstone: Tombstone
) -> Iterator[Position]:
    """The deletes of this key that were part of an update. Landing has their messages only under the new key."""
    reader, tokens = (
        open_reader(warehouse),
        KeyChanges(warehouse.connection, table, source_database).deletes_of(as_text(key)),
    )
    for token in set(tokens) - {tombstone.deleted.token}:
        _, *place_in_log = Position(token, 0, 0, 0).digits()
        for event, _ in _landed_between(warehouse, reader, table, place_in_log, 0, tombstone.deleted.source_time):
            left = event.departure
            is_of_table = (event.table, event.source_database) == (table.name, source_database)
            if is_of_table and left and left.position and as_text(left.key) == as_text(key):
                yield left.position


def heir_of(warehouse: Warehouse, departure: Departure, old_key: Key) -> Key | None:
    """The key that the row took when it left the old one, if that event is staged."""
    reader, table, at = open_reader(warehouse), warehouse.pipeline.tables[departure.table], departure.position
    landed = _landed_between(warehouse, reader, table, at.digits(), at.source_time, at.source_time)
    return next((event.key for event, message in landed if _is_heir(reader, event, message, departure, old_key)), None)


def _landed_between(
    warehouse: Warehouse, reader: Reader, table: Table, digits: Sequence[str], start: int, end: int
) -> Iterator[tuple[Event, bytes]]:
    """The messages that name the table and hold these digits, in the batches that reach between two source times."""
    sieve = Sieve([*([each] for each in digits), spellings_of_table(table)])
    batches = warehouse.execute(
        "select id from cdc.batches where pipeline = %(pipeline)s "
        "and coalesce(oldest_source_time, '-infinity') <= %(end)s and newest_source_time >= %(start)s order by id",
        start=as_datetime(start),
        end=as_datetime(end),
    )
    for (batch_id,) in batches.fetchall():
        for _, message in read_landed(warehouse.connection, batch_id, sieve=sieve):
            with contextlib.suppress(RefusedError):
                if event := reader.read(message):
                    yield event, message


def remove_copies(warehouse: Warehouse, copies: Copies) -> None:
    blank(warehouse.connection, copies.landed)
    mark_erased(warehouse.connection, copies.landed)
    quarantine.release(warehouse.connection, copies.quarantined)


def is_current(warehouse: Warehouse, remains: Remains) -> bool:
    """Whether the row still ends as it did when they were found. If not, it may have gone on to another key."""
    now = tombstone_of(warehouse.connection, remains.table, remains.source_database, as_text(remains.key))
    return now == remains.tombstone


def remove_remains(changes: OpenSet, remains: Remains) -> None:
    """Erase them everywhere but in the outputs, which follow by the changed keys."""
    warehouse, table, key = changes.warehouse, remains.table, remains.key
    staged = StagedRows(changes.recording(remains.source_database), table, current_layouts(warehouse)[table.name])
    [row] = staged.read([key]).values()
    remove_copies(warehouse, remains.copies)
    row.state, row.cells = "erased", {}
    row.edits = dict.fromkeys(set(range(len(table.columns))) - table.kept_for_children)
    staged.write([row])
    if table.history:
        history.remove_events(staged.recording, table, key)
    if table.versions:
        VersionKeeper(staged.recording, table).erase(key)
    erasures.record_erasure(warehouse, table, remains.source_database, as_text(key))
    if remains.departure:
        erasures.record_departure(warehouse, remains.departure)


def follow_erased_rows(changes: OpenSet, reader: Reader, landed: Sequence[Landed], outcomes: Outcomes) -> None:
    """Erase each key that an erased row went on to, after a batch is staged. Either half may be in this batch."""
    warehouse, tables = changes.warehouse, changes.warehouse.pipeline.tables
    messages = functools.cache(lambda: dict(landed))

    def erase_heir(departure: Departure, key: Key) -> None:
        for remains in find_remains(warehouse, tables[departure.table], departure.source_database, key):
            remove_remains(changes, remains)

    for event in outcomes.erased_deletes:
        assert event.position
        likeness = reader.likeness(messages()[event.arrival], "before")
        left = Departure(event.table, event.source_database, event.position, likeness)
        if erasures.record_departure(warehouse, left) and (heir := heir_of(warehouse, left, event.key)):
            erase_heir(left, heir)
    if departures := {each.position.token: each for each in erasures.departures(warehouse)}:
        for arrival, event in outcomes.events.items():
            departure = departures.get(event.position.token) if event.position else None
            is_new = outcomes.by_arrival.get(arrival) is not Outcome.erased
            if departure and is_new and _is_heir(reader, event, messages()[arrival], departure):
                erase_heir(departure, event.key)


def _is_at(event: Event, position: Position) -> bool:
    own = event.position
    return bool(own and own.token == position.token and own.source_time == position.source_time)


def _is_heir(reader: Reader, event: Event, message: bytes, departure: Departure, old_key: Key = ()) -> bool:
    position = departure.position
    if not _is_at(event, position) or (event.table, event.source_database) != departure[:2]:
        return False
    if position.left_key:
        if not (event.departure and (left := event.departure.position)):
            return False
        # The digest changes when a column is excluded, but a stored departure has nothing else.
        return left.digest == position.digest or as_text(event.departure.key) == as_text(old_key)
    # In a compressed MySQL transaction, a delete and the insert of another row can have one position.
    return event.op == "c" and (
        not position.in_binlog or _are_alike(departure.likeness, reader.likeness(message, "after"))
    )


def _are_alike(one: bytes, other: bytes) -> bool:
    """Whether two likenesses agree in at least half of their values. One of those, the key, is bound to differ."""
    pairs = [(mine, theirs) for mine, theirs in zip(one, other, strict=False) if mine or theirs]
    return bool(pairs) and 2 * sum(mine == theirs for mine, theirs in pairs) > len(pairs) - 1
