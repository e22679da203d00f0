"""A primary key update is a delete and a create at one position.

Large values are unavailable in the create. They are the old key's newest ones before that position, and the three
events that settle this (the value, the delete and the create) can come in any order and in any batches.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kdscdc.db.statements import columnar, name, render
from kdscdc.debezium.encoding import Gap
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.position import Position, is_newer, is_partial, token_of, with_partial
from kdscdc.debezium.reader import Event, Key, Reader
from kdscdc.intake.landing import messages_with_key
from kdscdc.staging.fold import FILL, Row
from kdscdc.staging.mirror import Mirror

TextKey = tuple[str, ...]


@dataclass(frozen=True)
class KeyChange:
    old_key: TextKey
    new_key: TextKey
    position: Position
    inherited: tuple[str, ...]


def as_text(key: Key) -> TextKey:
    return tuple(map(str, key))


class Inheritance:
    """Finds the values that creates inherit. It must run before the batch is written, which may overwrite them."""

    def __init__(self, mirror: Mirror, reader: Reader, events: Sequence[Event]) -> None:
        self._mirror = mirror
        self._reader = reader
        self._events = events
        self._connection = mirror.router.connection
        self._place = {"table": mirror.table.staging, "source_database": mirror.router.source_database}
        self._batch: dict[TextKey, list[Event]] = {}
        self._found: dict[tuple[KeyChange, str], Any] = {}

    def fills(self, rows: Mapping[Key, Row]) -> list[Event]:
        """An event for each create that this batch can give an inherited value."""
        halves = [
            (event.position, event)
            for event in self._events
            if (event.op == "d" or (event.gaps and event.op == "c" and Gap.UNKNOWN in event.values)) and event.position
        ]
        late = {
            event.key
            for event in self._events
            if (gone := rows[event.key].delete_position) and event.position and is_newer(gone, event.position)
        }
        waiting = self._pair(halves) + self._leaving([as_text(key) for key in late])
        if not waiting:
            return []
        for event in self._events:
            self._batch.setdefault(as_text(event.key), []).append(event)
        # A key can change again, and then its heir inherits too.
        changes: dict[KeyChange, None] = {}
        while waiting := [change for change in waiting if change not in changes]:
            changes |= dict.fromkeys(waiting)
            waiting = self._leaving([change.new_key for change in waiting])
        return [self._fill(change) for change in sorted(changes, key=lambda change: token_of(change.position))]

    def _pair(self, halves: Sequence[tuple[Position, Event]]) -> list[KeyChange]:
        """Store each half, and return the key changes that are now whole."""
        pairs: dict[bytes, list[Any]] = {}
        for position, event in halves:
            pair = pairs.setdefault(token_of(position), [token_of(position), None, None, None, None])
            if event.op == "d":
                pair[1] = as_text(event.key)
            else:
                unknown = [
                    c for c, value in zip(self._mirror.columns, event.values, strict=True) if value is Gap.UNKNOWN
                ]
                pair[2:] = as_text(event.key), position, unknown
        if not pairs:
            return []
        parameters = self._place | columnar("p", zip(*pairs.values(), strict=True))
        return _changes(self._connection.execute(render("staging/sql/pair_key_changes.sql"), parameters))

    def _leaving(self, keys: Sequence[TextKey]) -> list[KeyChange]:
        if not keys:
            return []
        parameters = self._place | columnar("k", [keys])
        return _changes(self._connection.execute(render("staging/sql/find_key_changes.sql"), parameters))

    def _fill(self, change: KeyChange) -> Event:
        self._found |= {
            (change, column): self._value(change, column)
            for column in change.inherited
            if column in self._mirror.columns
        }
        values = [self._found.get((change, column), Gap.UNCHANGED) for column in self._mirror.columns]
        key = self._batch[change.new_key][0].key if change.new_key in self._batch else change.new_key
        position = with_partial(change.position, False)
        return Event(self._mirror.table.name, self._place["source_database"], FILL, key, values, position, 0, 0, None)

    def _value(self, change: KeyChange, column: str) -> Any:
        """The old key's newest available value before the change, or Gap.UNCHANGED if none has come yet."""
        while True:
            newest, value = None, Gap.UNKNOWN
            for position, offered in self._offers(change, column):
                if offered is not Gap.UNCHANGED and is_newer(change.position, position):
                    position = with_partial(position, offered is Gap.UNKNOWN)
                    if newest is None or is_newer(position, newest):
                        newest, value = position, offered
            # The old key may have inherited the value itself, and this batch may just have found a better one.
            former = self._former(change, column, newest) if newest else None
            if former and (inherited := self._found.get((former, column), Gap.UNCHANGED)) is not Gap.UNCHANGED:
                return inherited
            if value is not Gap.UNKNOWN:
                return value
            if not former or (former, column) in self._found:
                return Gap.UNCHANGED
            change = former

    def _former(self, change: KeyChange, column: str, position: Position) -> KeyChange | None:
        """The key change at this position by which the old key came to be, if the column was inherited in it."""
        found = self._connection.execute(
            "select old_key, new_key, create_position, inherited from cdc.key_changes where token = %(token)s "
            "and staging_table = %(table)s and source_database = %(source_database)s and %(column)s = any(inherited)",
            self._place | {"token": token_of(position), "column": column},
        )
        earlier = token_of(position) < token_of(change.position)
        return next((former for former in _changes(found) if earlier and former.new_key == change.old_key), None)

    def _offers(self, change: KeyChange, column: str) -> Iterator[tuple[Position, Any]]:
        index = self._mirror.columns.index(column)
        events = list(self._batch.get(change.old_key, ()))
        [row] = self._mirror.read([change.old_key]).values()
        if row.state == "erased":
            return
        cell = row.cells.get(index, row.position)
        if cell and is_newer(change.position, cell):
            query = (
                f"select {name(column)}::text from {name('staging', self._mirror.table.staging)} where ctid = %s::tid"
            )
            [(stored,)] = self._connection.execute(query, (row.ctid,))
            yield cell, Gap.UNKNOWN if index in row.cells and is_partial(cell) else stored
        elif row.position and not is_newer(change.position, row.position):
            # The old key is in use again, so only landing still has the value.
            events += self._landed(change.old_key)
        yield from ((event.position, event.values[index]) for event in events if event.position and event.values)

    def _landed(self, key: TextKey) -> Iterator[Event]:
        wanted = (self._mirror.table.name, self._place["source_database"], key)
        for landed in messages_with_key(self._connection, self._mirror.router.pipeline.name, key):
            with contextlib.suppress(RefusedError):
                event = self._reader.read(landed.body)
                if event and (event.table, event.source_database, as_text(event.key)) == wanted:
                    yield event


def _changes(found: Any) -> list[KeyChange]:
    return [KeyChange(tuple(old), tuple(new), at, tuple(columns)) for old, new, at, columns in found if old and new]
