"""Reading landed messages: sort them by their table's description, and then decode each table's into events."""

import functools
import itertools
import operator
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from more_itertools import sliced

from kdscdc.events.bags import BAG_KEY, Tally, content_of
from kdscdc.events.event import Event, Gap, Key, Landed
from kdscdc.events.places import Origin, Place, Places
from kdscdc.events.position import DELETE_DIGEST, NO_DIGEST, Epoch, Position, epoch_at, postgres_token
from kdscdc.events.reader import PlaceDecoding, Reader
from kdscdc.events.refusals import KeylessChange, RefusedError, printable
from kdscdc.events.shapes import Shape
from kdscdc.formats.debezium.values.encoding import UnstorableError
from kdscdc.formats.pgoutput.messages import (
    TRUNCATE,
    DamagedChangeError,
    SentRow,
    Stamp,
    first_line,
    read_description,
    read_rows,
    split_message,
)
from kdscdc.formats.pgoutput.values import ColumnReader

_DECODED_TOGETHER = 250
_KEY_PREFIX = "\0"
"""Before the names of a bag's key, it keeps them apart from any that the source has."""
_OPS = {ord("I"): "c", ord("U"): "u", ord("D"): "d"}

Flaws = dict[int, Gap | RefusedError]
"""Why some columns of a row have no value, by their place."""


class PgoutputReader(Reader):
    """Reads the messages that a replication slot has landed."""

    def __init__(
        self, places: Places, epochs: Mapping[str, Sequence[Epoch]], queue: str | None, notes_of: Reader | None = None
    ) -> None:
        """`queue` is the slot's, by which `source_databases` can name its database."""
        super().__init__(places, notes_of)
        self._epochs, self._queue = epochs, queue

    def sort_by_place(self, landed: Sequence[Landed]) -> dict[Place, list[PlaceDecoding]]:
        by_line: dict[bytes, list[Landed]] = defaultdict(list)
        for one in landed:
            by_line[first_line(one[1])].append(one)
        by_place: dict[Place, list[PlaceDecoding]] = defaultdict(list)
        for line, alike in by_line.items():
            try:
                table = read_description(line)
                name = self.places.name_of(table.db, self._queue)
                if place := self.places.find(Origin(table.db, table.table, table.schema, "postgresql"), name):
                    by_place[place].append(functools.partial(self._decode, place, line, alike))
            except RefusedError as refusal:
                self.unread.update(dict.fromkeys((arrival for arrival, _ in alike), refusal.with_traceback(None)))
        return by_place

    def likeness(self, message: bytes, image: Literal["before", "after"]) -> bytes:
        """None is needed: both halves of a key change are in one message."""
        return b""

    def _decode(self, place: Place, line: bytes, landed: Sequence[Landed]) -> list[Event]:
        rows = _row_reader(place.shape, line)
        self.unknown_columns.update((place.shape.name, printable(name)) for name in rows.undeclared)
        reading = _BagChangeReader if place.shape.is_bag else _ChangeReader
        changes = reading(place, rows, self._epochs.get(place.log, ()), self.unread)
        return [event for some in sliced(landed, _DECODED_TOGETHER) for event in changes.events(some)]


class _RowReader:
    """Reads the rows that were sent under one description into the declared columns' values."""

    def __init__(self, shape: Shape, sent: Mapping[str, str]) -> None:
        self._shape, self.width = shape, len(sent)
        self.undeclared = sent.keys() - {name for column in shape.columns for name in shape.names_of(column)}
        if shape.is_bag:
            sent = {**sent, **{_KEY_PREFIX + column: str(kind) for column, kind in BAG_KEY.items()}}
        self._columns: list[tuple[int, ColumnReader] | None] = []
        """For each declared column that was sent, its place in a sent row and its reader."""
        for index, (column, declared) in enumerate(shape.columns.items()):
            names = [_KEY_PREFIX + column] if shape.is_bag and column in BAG_KEY else shape.names_of(column)
            if name := next((each for each in names if each in sent), None):
                uses = {"is_indexed": column in shape.indexed, "is_placing": index in shape.placing}
                self._columns.append((list(sent).index(name), ColumnReader(declared, sent[name], **uses)))
            else:
                self._columns.append(None)

    def read(self, rows: Sequence[SentRow], count: int | None = None) -> tuple[list[Key], dict[int, Flaws]]:
        """The values of each row's first `count` columns or of all, and the flaws of some by the row's number."""
        sent = list(zip(*[row.texts for row in rows], strict=True))
        with_unchanged = [(number, row.unchanged) for number, row in enumerate(rows) if row.unchanged]
        columns, flaws = list[Sequence[Any]](), defaultdict[int, Flaws](dict)
        for index, column in enumerate(self._columns[:count] if rows else ()):
            lacking: dict[int, Gap | RefusedError]
            if column:
                place, reader = column
                values, refused = reader.read(sent[place])
                lacking = {number: Gap.UNCHANGED for number, places in with_unchanged if place in places}
            else:
                values, refused, lacking = [None] * len(rows), {}, dict.fromkeys(range(len(rows)), Gap.ABSENT)
            if index in self._shape.placing and None in values:
                name = list(self._shape.columns)[index]
                nulls = lacking if name in self._shape.nullable else [n for n, v in enumerate(values) if v is None]
                lacking = {number: self._refusal(index, self._shape.why_needed(name)) for number in nulls}
            lacking |= {number: self._refusal(index, why) for number, why in refused.items()}
            for number, why in lacking.items():
                flaws[number][index] = why
            columns.append(values)
        return list(zip(*columns, strict=True)), flaws

    def key_of(self, row: SentRow) -> Key | None:
        """The key of a row that may be cut short, if it has one."""
        whole = SentRow(row.letter, [*row.texts, *[None] * (self.width - len(row.texts))], [])
        [key], flaws = self.read([whole], self._shape.key_size)
        return None if flaws else key

    def with_bag_key(self, row: SentRow) -> SentRow:
        """The row, followed by the key of its first copy. No column may be `lacking`."""
        texts = (row.texts[place] for place in self._content_places)
        content = content_of(None if text is None else text.encode("latin-1") for text in texts)
        return msgspec.structs.replace(row, texts=[*row.texts, content, "1"])

    @functools.cached_property
    def lacking(self) -> list[str]:
        """The declared columns that were not sent."""
        return [name for name, column in zip(self._shape.columns, self._columns, strict=True) if not column]

    @functools.cached_property
    def _content_places(self) -> list[int]:
        sent = dict(zip(self._shape.columns, self._columns, strict=True))
        return [column[0] for name in sorted(sent.keys() - BAG_KEY.keys()) if (column := sent[name])]

    def may_differ_in_key(self, old: SentRow, new: SentRow) -> bool:
        places = (column[0] for column in self._columns[: self._shape.key_size] if column)
        return any(old.texts[place] != new.texts[place] for place in places)

    def _refusal(self, index: int, why: object) -> RefusedError:
        column = f"{self._shape.name}.{list(self._shape.columns)[index]}"
        reason = why.reason if isinstance(why, UnstorableError) else "malformed"
        return RefusedError(reason, f"Column {column} cannot be stored: {why}.", self._shape.name)


@functools.lru_cache(256)
def _row_reader(shape: Shape, line: bytes) -> _RowReader:
    return _RowReader(shape, read_description(line).columns)


class _SentChange(msgspec.Struct, gc=False):
    arrival: int
    op: str
    stamp: Stamp
    rows: list[SentRow]


class _ChangeReader:
    """Makes the events of one place, from messages that have one description."""

    def __init__(
        self, place: Place, rows: _RowReader, epochs: Sequence[Epoch], unread: dict[int, RefusedError]
    ) -> None:
        self._shape, self._database = place.shape, place.source_database
        self._rows, self._epochs, self._unread = rows, epochs, unread

    def events(self, landed: Sequence[Landed]) -> list[Event]:
        events: list[Event] = []
        writes, deletes = list[_SentChange](), list[_SentChange]()
        for arrival, message in landed:
            try:
                stamp, change = split_message(message)
                if change == TRUNCATE:
                    events.append(self._event(_SentChange(arrival, "t", stamp, []), (), (), DELETE_DIGEST))
                    continue
                rows = read_rows(change, self._rows.width)
                op = _OPS[change[0]]
                (deletes if op == "d" else writes).append(_SentChange(arrival, op, stamp, rows))
            except DamagedChangeError as refusal:
                events += self._hiding(_SentChange(arrival, "u", stamp, list(refusal.rows)), refusal)
            except RefusedError as refusal:
                self._refuse(arrival, refusal)
        if not (events or deletes):
            return self._of_writes(writes)
        all_events = itertools.chain(events, self._of_writes(writes), self._of_deletes(deletes))
        return sorted(all_events, key=operator.attrgetter("arrival"))

    def _of_writes(self, changes: list[_SentChange]) -> list[Event]:
        new_rows = list(map(_new_row, changes))
        rows, flaws = self._rows.read(new_rows)
        events, key_size = [], self._shape.key_size
        for number, (change, new, values) in enumerate(zip(changes, new_rows, rows, strict=True)):
            event = self._event(change, values[:key_size], values, zlib.crc32(new.sent))
            if len(change.rows) > 1 and (departure := self._departure(event, change.rows[0], new)):
                events.append(departure)
            if number not in flaws:
                events.append(event)
            elif refusal := self._refusal_of_key(flaws[number]):
                self._refuse_keyless(change, refusal)
            else:
                events.append(_with_flaws(event, flaws[number], self._shape))
        return events

    def _of_deletes(self, changes: list[_SentChange]) -> list[Event]:
        keys, flaws = self._rows.read([change.rows[0] for change in changes], self._shape.key_size)
        for number, found in flaws.items():
            self._refuse_keyless(changes[number], self._refusal_of_key(found))
        pairs = enumerate(zip(changes, keys, strict=True))
        return [self._event(change, key, (), DELETE_DIGEST) for number, (change, key) in pairs if number not in flaws]

    def _departure(self, event: Event, old: SentRow, new: SentRow) -> Event | None:
        """For an update that changed the declared key, the delete of the old key. The event gets it too."""
        if not self._rows.may_differ_in_key(old, new) or (key := self._rows.key_of(old)) in (None, event.key):
            return None
        assert key and event.position
        if old.letter == b"O":
            # Nothing need keep such a table's key unique within a statement, so rows can trade keys.
            left = msgspec.structs.replace(event.position, digest=zlib.crc32(old.sent), left_key=True)
            event.position = msgspec.structs.replace(event.position, took_key=True)
        else:
            left, event.op = msgspec.structs.replace(event.position, digest=DELETE_DIGEST), "c"
        event.departure = msgspec.structs.replace(event, op="d", key=key, values=(), position=left)
        return event.departure

    def _hiding(self, change: _SentChange, refusal: RefusedError) -> list[Event]:
        """For a damaged change, the event that hides its row, if the key can be read."""
        refusal = RefusedError(refusal.reason, refusal.detail, self._shape.name)
        for row in reversed(change.rows):
            if key := self._rows.key_of(row):
                values = (*key, *[None] * (len(self._shape.columns) - len(key)))
                return [self._event(change, key, values, NO_DIGEST).hiding(refusal, set(range(len(key))))]
        self._refuse_keyless(change, refusal)
        return []

    def _event(self, change: _SentChange, key: Key, values: Sequence[Any], digest: int) -> Event:
        stamp = change.stamp
        commit_lsn, commit_time, send_time, lsn = stamp.commit_lsn, stamp.commit_time, stamp.send_time, stamp.lsn
        epoch = epoch_at(self._epochs, commit_time, send_time) if self._epochs else 0
        position = Position(
            postgres_token(epoch, commit_lsn, lsn, True), commit_time, digest, send_time, by_commit=True
        )
        coordinates = b'{"commit_lsn":%d,"lsn":%d}' % (commit_lsn, lsn)
        return Event(self._shape.name, self._database, change.op, key, values, position, coordinates, change.arrival)

    def _refusal_of_key(self, flaws: Flaws) -> RefusedError | None:
        found = (why for index, why in flaws.items() if index < self._shape.key_size)
        return next((why for why in found if isinstance(why, RefusedError)), None)

    def _refuse_keyless(self, change: _SentChange, refusal: RefusedError | None) -> None:
        position = self._event(change, (), (), NO_DIGEST).position
        assert refusal and position
        refusal.change = KeylessChange(self._database, position, change.op == "d")
        self._refuse(change.arrival, refusal)

    def _refuse(self, arrival: int, refusal: RefusedError) -> None:
        refusal.table = self._shape.name
        self._unread[arrival] = refusal.with_traceback(None)


class _BagChangeReader(_ChangeReader):
    """Makes the events of a bag. Each adds a copy of a row or removes one, and an update does both."""

    def _of_writes(self, changes: list[_SentChange]) -> list[Event]:
        changes = self._with_whole_rows(changes)
        removals = {event.arrival: event for event in self._removals([each for each in changes if each.op == "u"])}
        events: list[Event] = []
        for addition in super()._of_writes([self._of_copy(each, "c", _new_row(each)) for each in changes]):
            events += filter(None, [removals.get(addition.arrival), addition])
        return events

    def _of_deletes(self, changes: list[_SentChange]) -> list[Event]:
        return self._removals(self._with_whole_rows(changes))

    def _removals(self, changes: list[_SentChange]) -> list[Event]:
        return super()._of_deletes([self._of_copy(each, "d", each.rows[0]) for each in changes])

    def _of_copy(self, change: _SentChange, op: str, row: SentRow) -> _SentChange:
        return _SentChange(change.arrival, op, change.stamp, [self._rows.with_bag_key(row)])

    def _with_whole_rows(self, changes: list[_SentChange]) -> list[_SentChange]:
        """The changes that have every value of their rows. The others are refused, since they may mean another row."""
        whole = []
        for change in changes:
            if lacking := self._rows.lacking:
                need = f"column {lacking[0]} in each change. Run `kdscdc pull`, and then `kdscdc db upgrade --source`"
            elif change.op != "c" and change.rows[0].letter != b"O":
                need = "REPLICA IDENTITY FULL at the source"
            else:
                whole.append(change)
                continue
            cause = f"Table {self._shape.name} has no key, so it needs {need}."
            self._refuse_keyless(change, RefusedError("unsupported", cause))
        return whole

    def _hiding(self, change: _SentChange, refusal: RefusedError) -> list[Event]:
        """Nothing can be hidden, since only a whole row has a key."""
        self._refuse_keyless(change, RefusedError(refusal.reason, refusal.detail))
        return []

    def _event(self, change: _SentChange, key: Key, values: Sequence[Any], digest: int) -> Event:
        event = super()._event(change, key, values, digest)
        event.tally = Tally({"c": 1, "d": -1}.get(change.op, 0), change.stamp.transaction, change.stamp.repeat)
        return event


def _new_row(change: _SentChange) -> SentRow:
    return change.rows[0] if len(change.rows) == 1 else _completed(*change.rows)


def _completed(old: SentRow, new: SentRow) -> SentRow:
    """An update's new row, with those of its unchanged values that the old row has."""
    if known := [place for place in new.unchanged if old.texts[place] is not None]:
        for place in known:
            new.texts[place] = old.texts[place]
            new.unchanged.remove(place)
        new.sent = new.written()
    return new


def _with_flaws(event: Event, flaws: Flaws, shape: Shape) -> Event:
    gaps = {index: why for index, why in flaws.items() if isinstance(why, Gap)}
    refusals = {index: why for index, why in flaws.items() if isinstance(why, RefusedError)}
    return event.with_flaws(gaps, refusals, shape.placing)
