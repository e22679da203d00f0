"""A batch's events, decoded a table at a time, so that one table is decoded while PostgreSQL writes another."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence

from more_itertools import sliced

from kdscdc.db.meanwhile import Work
from kdscdc.debezium.envelope import Envelope, KafkaTombstone, RefusedError, open_envelope, open_plain
from kdscdc.debezium.event import Event
from kdscdc.debezium.origins import Origin, origins_of
from kdscdc.debezium.places import Place
from kdscdc.debezium.reader import Reader
from kdscdc.intake.landing import Landed
from kdscdc.staging.outcomes import Outcomes

_DECODED_TOGETHER = 250
"""Enough for a column's values to repeat, and few enough to stay in the processor's cache."""


class BatchEvents:
    """It notes in its `outcomes` each message's event, or why it was refused."""

    def __init__(self, reader: Reader, landed: Sequence[Landed]) -> None:
        self.reader, self.landed, self.outcomes = reader, landed, Outcomes()
        self._waiting: dict[Place, list[Landed]] = defaultdict(list)
        self._events: dict[Place, list[Event]] = defaultdict(list)
        self._opened_early: dict[int, Envelope] = {}
        self._sort()
        shapes, places = reader.places.shapes, self._waiting.keys() | self._events.keys()
        self.places = sorted(places, key=lambda place: (shapes.index(place.shape), place.source_database))
        """Where the batch has events, parents before their children."""

    def decode(self, place: Place) -> Work:
        had_events = bool(self._events[place])
        for part in sliced(self._waiting.pop(place, []), _DECODED_TOGETHER):
            self._decode_part(part, place)
            yield
        # Only tombstones and refused messages give their events out of turn.
        if had_events or self.outcomes.refusals:
            self._events[place].sort(key=operator.attrgetter("arrival"))

    def of(self, place: Place) -> list[Event]:
        """Once they are decoded."""
        return self._events[place]

    def __iter__(self) -> Iterator[tuple[Place, list[Event]]]:
        return ((place, self.of(place)) for place in self.places)

    def _sort(self) -> None:
        """Have each message wait at its place. One whose origin leads to none is opened now."""
        waiting_from: dict[Origin | None, list[Landed]] = {}
        tombstones: list[tuple[Landed, KafkaTombstone]] = []
        for part in sliced(self.landed, _DECODED_TOGETHER):
            for one, origin in zip(part, origins_of([message for _, message in part]), strict=True):
                if waiting := waiting_from.get(origin):
                    waiting.append(one)
                elif origin and (place := self._place_of(origin)):
                    waiting_from[origin] = self._waiting[place]
                    waiting_from[origin].append(one)
                elif tombstone := self._open_early(one):
                    tombstones.append((one, tombstone))
        # Only now is every table known whose topic they may be from.
        for one, tombstone in tombstones:
            self._add(one, self.reader.read_tombstone(tombstone))

    def _place_of(self, origin: Origin) -> Place | None:
        with contextlib.suppress(RefusedError):
            return self.reader.find_place(origin) if origin.table else None
        return None

    def _open_early(self, one: Landed) -> KafkaTombstone | None:
        arrival, message = one
        try:
            opened = open_envelope(message, self.reader.places.shapes)
            if not isinstance(opened, Envelope):
                return opened
            if place := self.reader.place_of(opened):
                self._opened_early[arrival] = opened
                self._waiting[place].append(one)
        except RefusedError as refusal:
            self._add(one, self._refuse(one, refusal))
        return None

    def _decode_part(self, part: Sequence[Landed], place: Place) -> None:
        events, by_arrival = self._events[place], self.outcomes.events
        opened, envelopes = self._open(part, place)
        for one, envelope, event in zip(opened, envelopes, self.reader.decode_usual(envelopes, place), strict=True):
            if event and not event.departure:
                event.arrival = arrival = one[0]
                by_arrival[arrival] = event
                events.append(event)
            else:
                self._add(one, event or self._decode(one, envelope, place), place)

    def _open(self, part: Sequence[Landed], place: Place) -> tuple[Sequence[Landed], list[Envelope]]:
        """The messages that hold a change, and their envelopes."""
        early, shapes = self._opened_early, self.reader.places.shapes
        all_have_origins = not early or early.keys().isdisjoint(arrival for arrival, _ in part)
        if all_have_origins and (plain := open_plain([message for _, message in part])):
            return part, plain
        opened, envelopes = [], []
        for one in part:
            try:
                envelope = early.pop(one[0]) if one[0] in early else open_envelope(one[1], shapes)
            except RefusedError as refusal:
                self._add(one, self._refuse(one, refusal), place)
            else:
                if isinstance(envelope, Envelope):
                    opened.append(one)
                    envelopes.append(envelope)
        return opened, envelopes

    def _decode(self, one: Landed, envelope: Envelope, place: Place) -> Event | None:
        try:
            return self.reader.decode(envelope, place)
        except RefusedError as refusal:
            return self._refuse(one, refusal)

    def _refuse(self, one: Landed, refusal: RefusedError) -> Event | None:
        arrival, message = one
        self.outcomes.refusals[arrival] = refusal.with_traceback(None)
        return self.reader.salvage(message, refusal)

    def _add(self, one: Landed, event: Event | None, place: Place | None = None) -> None:
        if not event:
            return
        arrival, _ = one
        events = self._events[place or self.reader.places.of_row(event.table, event.source_database)]
        for each in filter(None, (event.departure, event)):
            each.arrival = arrival
            events.append(each)
        self.outcomes.events[arrival] = event
        if event.refusal:
            self.outcomes.refusals[arrival] = event.refusal
