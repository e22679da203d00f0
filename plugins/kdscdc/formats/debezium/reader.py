"""Reading messages: sort them by table, and then decode each table's into events."""

import contextlib
import functools
import operator
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from more_itertools import sliced

from kdscdc.events.event import Event, Landed
from kdscdc.events.places import Origin, Place, Places
from kdscdc.events.position import Epoch
from kdscdc.events.reader import PlaceDecoding, Reader
from kdscdc.events.refusals import RefusedError
from kdscdc.formats.debezium.changes import ChangeDecoder
from kdscdc.formats.debezium.envelope import Envelope, KafkaTombstone, open_envelope
from kdscdc.formats.debezium.origins import origin_of, origins_of
from kdscdc.formats.debezium.salvage import salvage
from kdscdc.formats.debezium.values.encoding import Modes

_DECODED_TOGETHER = 250
"""Enough for a column's values to repeat, and few enough to stay in the processor's cache."""


@dataclass
class TableMessages:
    """The messages of one table and source database."""

    place: Place
    landed: list[Landed] = field(default_factory=list)
    opened: dict[int, Envelope] = field(default_factory=dict)
    """By arrival, those that had to be opened to find their table."""
    events: list[Event] = field(default_factory=list)
    """Of tombstones, and of refused messages that name a row."""


class DebeziumReader(Reader):
    """Reads Debezium's JSON messages."""

    def __init__(self, places: Places, modes: Modes, epochs: Mapping[str, Sequence[Epoch]]) -> None:
        super().__init__(places)
        self._decoder = ChangeDecoder(modes, epochs, self.unknown_columns)
        self._find_place = functools.lru_cache(4096)(places.find)

    def sort_by_place(self, landed: Sequence[Landed]) -> dict[Place, list[PlaceDecoding]]:
        """Find each message's table. One is opened only if a quick look does not tell."""
        by_place: dict[Place, TableMessages] = {}
        by_origin: dict[Origin | None, list[Landed]] = {}
        tombstones: list[tuple[int, KafkaTombstone]] = []

        def at(place: Place) -> TableMessages:
            return by_place.setdefault(place, TableMessages(place))

        def add(arrival: int, event: Event | None) -> None:
            if event:
                at(self.places.of_row(event.table, event.source_database)).events += _arrived([arrival], [event])

        def open_and_sort(arrival: int, message: bytes) -> None:
            try:
                opened = open_envelope(message, self.places.shapes)
                if isinstance(opened, KafkaTombstone):
                    tombstones.append((arrival, opened))
                elif opened and (place := self._place_of(opened)):
                    at(place).landed.append((arrival, message))
                    at(place).opened[arrival] = opened
            except RefusedError as refusal:
                add(arrival, self._salvage(arrival, message, refusal))

        for some in sliced(landed, _DECODED_TOGETHER):
            for one, origin in zip(some, origins_of([message for _, message in some]), strict=True):
                if alike := by_origin.get(origin):
                    alike.append(one)
                elif origin and (place := self._place_if_plain(origin)):
                    by_origin[origin] = at(place).landed
                    by_origin[origin].append(one)
                else:
                    open_and_sort(*one)
        # Only now is every table known whose topic they may be from.
        for arrival, tombstone in tombstones:
            add(arrival, self._tombstone_event(tombstone))
        return {place: [functools.partial(self._decode, messages)] for place, messages in by_place.items()}

    def likeness(self, message: bytes, image: Literal["before", "after"]) -> bytes:
        if not (envelope := salvage(message)):
            return b""
        row = envelope.after if image == "after" else msgspec.json.decode(envelope.before)
        values = row.values() if isinstance(row, dict) else ()
        return bytes(0 if value is None else zlib.crc32(msgspec.json.encode(value)) % 255 + 1 for value in values)

    def _decode(self, messages: TableMessages) -> list[Event]:
        events = [
            event for some in sliced(messages.landed, _DECODED_TOGETHER) for event in self._events(some, messages)
        ]
        if messages.events:
            events = sorted(events + messages.events, key=operator.attrgetter("arrival"))
        return events

    def _events(self, landed: Sequence[Landed], messages: TableMessages) -> list[Event]:
        """Decode some messages of one table. If any is refused, each is decoded alone."""
        opened, shapes = messages.opened, self.places.shapes
        try:
            envelopes = {
                arrival: envelope
                for arrival, message in landed
                if isinstance(envelope := opened.get(arrival) or open_envelope(message, shapes), Envelope)
            }
            self._note_snapshot_ends(*envelopes.values())
            return _arrived(list(envelopes), self._decoder.events(list(envelopes.values()), messages.place))
        except RefusedError as refusal:
            if len(landed) > 1:
                return [event for one in landed for event in self._events([one], messages)]
            refusal.table, [(arrival, message)] = messages.place.shape.name, landed
            hiding = self._salvage(arrival, message, refusal)
            return _arrived([arrival], [hiding]) if hiding else []

    def _salvage(self, arrival: int, message: bytes, refusal: RefusedError) -> Event | None:
        """The event that hides a refused message's row. With none, the message counts as unread."""
        refusal = refusal.with_traceback(None)
        with contextlib.suppress(RefusedError):
            place = (envelope := salvage(message)) and self._place_of(envelope)
            if envelope and place and (event := self._decoder.hiding_event(envelope, place, refusal)):
                return event
        self.unread[arrival] = refusal
        return None

    def _tombstone_event(self, tombstone: KafkaTombstone) -> Event | None:
        """The delete that a tombstone stands for. Compaction may have removed the delete before it."""
        for place in self.places.of_topic(tombstone.topic):
            if event := self._decoder.tombstone_event(tombstone, place, self.places.claims[place.source_database].kind):
                return event
        return None

    def _place_if_plain(self, origin: Origin) -> Place | None:
        with contextlib.suppress(RefusedError):
            return self._find_place(origin) if origin.table else None
        return None

    def _place_of(self, envelope: Envelope) -> Place | None:
        """The place of an envelope's event, or None for an ignored table."""
        assert envelope.source
        self._note_snapshot_ends(envelope)
        return self._find_place(origin_of(envelope.source))

    def _note_snapshot_ends(self, *envelopes: Envelope) -> None:
        blocks = [each.source for each in envelopes if each.op == "r"]
        self.ended_snapshots.update(block.snapshot_name for block in blocks if block and block.snapshot == "last")


def _arrived(arrivals: list[int], events: list[Event]) -> list[Event]:
    """Give each message's event its arrival. The delete of a key that an update left goes before that update."""
    ordered = []
    for arrival, event in zip(arrivals, events, strict=True):
        event.arrival = arrival
        if event.departure:
            event.departure.arrival = arrival
            ordered.append(event.departure)
        ordered.append(event)
    return ordered
