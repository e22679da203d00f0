"""Messages of either format. Each tells its own, since landing keeps them after a pipeline has changed transport."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from kdscdc.events.event import Landed
from kdscdc.events.places import Place, Places
from kdscdc.events.position import Epoch
from kdscdc.events.reader import PlaceDecoding, Reader
from kdscdc.formats.debezium.exclusion import Stripper
from kdscdc.formats.debezium.reader import DebeziumReader
from kdscdc.formats.debezium.values.encoding import Modes
from kdscdc.formats.excluded import Excluded
from kdscdc.formats.pgoutput.exclusion import PgoutputStripper
from kdscdc.formats.pgoutput.messages import MARK
from kdscdc.formats.pgoutput.reader import PgoutputReader


class MixedReader(Reader):
    """Has each message read by its format's reader."""

    def __init__(
        self, places: Places, modes: Modes, epochs: Mapping[str, Sequence[Epoch]], slot_queue: str | None
    ) -> None:
        self._debezium = DebeziumReader(places, modes, epochs)
        self._pgoutput = PgoutputReader(places, epochs, slot_queue, notes_of=self._debezium)
        super().__init__(places, notes_of=self._debezium)

    def sort_by_place(self, landed: Sequence[Landed]) -> dict[Place, list[PlaceDecoding]]:
        of_slot = [one for one in landed if one[1].startswith(MARK)]
        others = [one for one in landed if not one[1].startswith(MARK)] if of_slot else landed
        by_place = self._debezium.sort_by_place(others)
        for place, decodings in self._pgoutput.sort_by_place(of_slot).items():
            by_place.setdefault(place, []).extend(decodings)
        return by_place

    def likeness(self, message: bytes, image: Literal["before", "after"]) -> bytes:
        return (self._pgoutput if message.startswith(MARK) else self._debezium).likeness(message, image)


def stripper(excluded: Excluded) -> Callable[[bytes], bytes]:
    """What takes the excluded columns out of a message."""
    of_slot = PgoutputStripper(excluded).strip
    of_debezium = Stripper(excluded.shapes, excluded.ignored_tables, excluded.columns).strip
    return lambda message: of_slot(message) if message.startswith(MARK) else of_debezium(message)
