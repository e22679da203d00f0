"""What staging needs of a format: a reader, which turns landed messages into events."""

import abc
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Literal

from kdscdc.events.event import Event, Landed, TableEvents
from kdscdc.events.places import Place, Places
from kdscdc.events.refusals import RefusedError

Decoding = Callable[[], TableEvents]
"""Decodes the messages of one table and source database. It does no I/O, so PostgreSQL can write meanwhile."""
PlaceDecoding = Callable[[], list[Event]]
"""Decodes some of those messages, and gives their events in landing order."""


class Reader(abc.ABC):
    """Reads the messages of one pipeline. What it notes of them is whole once every `Decoding` has been called.

    The engine replays, quarantines and erases single messages, and so counts on these rules of a format:

    - A message can be read by itself, weeks later. It is about one row, or truncates one table, or gives no event.
    - An empty message gives no event. Erasure leaves such messages.
    - A message holds as text its table's name, its key unless that is a bag's, and the digits of `Position.digits`.
      Erasure and `trace` search landing for those.
    """

    def __init__(self, places: Places, notes_of: "Reader | None" = None) -> None:
        """With `notes_of`, it adds to what that reader notes."""
        self.places = places
        self.unread: dict[int, RefusedError] = notes_of.unread if notes_of else {}
        """By arrival, why a message was refused before its key was read."""
        self.unknown_columns: set[tuple[str, str]] = notes_of.unknown_columns if notes_of else set()
        """The tables and columns that it has met, and that are not declared."""
        self.ended_snapshots: set[str] = notes_of.ended_snapshots if notes_of else set()
        """The full snapshots whose last row has been read. It may be of a table that is not declared."""

    @abc.abstractmethod
    def sort_by_place(self, landed: Sequence[Landed]) -> dict[Place, list[PlaceDecoding]]:
        """What decodes the messages of each table and source database."""

    def sort(self, landed: Sequence[Landed]) -> list[Decoding]:
        """Find each message's table. There is one `Decoding` for each, and parents come before their children.

        It makes all its claims in `places` now, because staging stores them before it decodes anything.
        """
        by_place, order = self.sort_by_place(landed), self.places.shapes.index
        streamed = (place for place in by_place if place.shape.is_streamed)
        places = sorted(streamed, key=lambda place: (order(place.shape), place.source_database))
        return [functools.partial(_decode, place, by_place[place]) for place in places]

    @abc.abstractmethod
    def likeness(self, message: bytes, image: Literal["before", "after"]) -> bytes:
        """A byte for each field of a message's row, and 0 for null. It can be compared, but tells no value."""

    def read(self, message: bytes) -> Event | None:
        """One message's event, or None if it changes no row. Raises RefusedError if not even its key can be read."""
        events = [event for decode in self.sort([(0, message)]) for event in decode().events]
        if refusal := self.unread.pop(0, None):
            raise refusal
        return events[-1] if events else None


def _decode(place: Place, decodings: Sequence[PlaceDecoding]) -> TableEvents:
    events, *others = (decode() for decode in decodings)
    if others:
        events = sorted(itertools.chain(events, *others), key=operator.attrgetter("arrival"))
    return TableEvents(place.shape.name, place.source_database, place.log, events)
