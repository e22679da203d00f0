"""An event is what one message says of one row. It is all that staging knows of a message."""

import enum
from collections.abc import Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from kdscdc.events.bags import Tally
from kdscdc.events.position import Position
from kdscdc.events.refusals import RefusedError

Key = tuple[Any, ...]
TextKey = tuple[str, ...]
"""A key as the engine's own tables hold it."""
Landed = tuple[int, bytes]
"""A message with its arrival: one number for its batch and its ordinal in that batch, which so orders landing."""


def as_text(key: Key) -> TextKey:
    return tuple(map(str, key))


class Gap(enum.Enum):
    """A column for which an event has no value."""

    UNCHANGED = enum.auto()
    """A large value that an update left alone."""
    ABSENT = enum.auto()
    """The event lacks the field: the column was dropped, renamed, excluded or generated, or is newer than the event."""
    UNKNOWN = enum.auto()
    """The placeholder in a create, or a value of a row that is hidden. An older value must not stand in for it."""
    REFUSED = enum.auto()
    """A value that cannot be stored. The targets that read its column leave its row out."""


class Event(msgspec.Struct, gc=False):
    """One change to a row, or a truncate. Once its format has handed it on, nothing changes it."""

    table: str
    source_database: str
    op: str
    """`c` for a create, `u` for an update, `d` for a delete, `t` for a truncate, and `r` for a row that was read."""
    key: Key
    values: Sequence[Any]
    """One for each declared column, the key's first, and null in a gap. A delete or a truncate has none."""
    position: Position | None
    """A Kafka tombstone has none."""
    coordinates: bytes | None = None
    """Its place in the source's log, as a JSON object for people to read."""
    arrival: int = 0
    """Its message's place in landing, which orders events where their positions cannot."""
    server_id: int | None = None
    """The server that wrote it, if the source names one."""
    full_snapshot: str | None = None
    """The name that all rows of one full snapshot share, if it is such a row."""
    gaps: Mapping[int, Gap] = MappingProxyType({})
    """The columns for which it has no value, by their place in `values`."""
    refusal: RefusedError | None = None
    """Why its message is quarantined, though the event is applied as far as it can be."""
    hides: bool = False
    """Whether only its key is sure, so that no target may show its row."""
    departure: "Event | None" = None
    """For an update that changed the key: the delete of the old one."""
    tally: Tally | None = None
    """For a change of a bag. Its key names the first copy, and staging finds which one it is."""

    @property
    def starts_a_key(self) -> bool:
        """Whether it may be the second half of a key change."""
        return self.op == "c" or self.departure is not None

    @property
    def inheritable(self) -> list[int]:
        """The gaps that the row's former key may fill."""
        return [index for index, gap in self.gaps.items() if gap is Gap.UNKNOWN]

    def keeps(self, index: int) -> bool:
        """Whether it leaves this column as it was."""
        return self.gaps.get(index) is Gap.UNCHANGED

    def without(self, refused: Set[int], refusal: RefusedError) -> "Event":
        """The same event, less the values that cannot be stored. Only targets that read those lose its row."""
        return msgspec.structs.replace(
            self,
            values=[None if index in refused else value for index, value in enumerate(self.values)],
            gaps={**self.gaps, **dict.fromkeys(refused, Gap.REFUSED)},
            position=self.position and self.position.with_partial(True),
            refusal=self.refusal or refusal,
        )

    def with_flaws(self, gaps: Mapping[int, Gap], refusals: Mapping[int, RefusedError], placing: Set[int]) -> "Event":
        """The same event, with the gaps and the refused values that its format found. `placing` is its shape's."""
        # A new key has no older value to keep.
        unchanged = Gap.UNKNOWN if self.starts_a_key else Gap.UNCHANGED
        gaps = {index: unchanged if gap is Gap.UNCHANGED else gap for index, gap in gaps.items()}
        event = msgspec.structs.replace(self, gaps=gaps)
        if refusals:
            of_route = [refusal for index, refusal in refusals.items() if index in placing]
            event = event.without(refusals.keys(), (of_route or [*refusals.values()])[0])
            event.hides = bool(of_route)
        return event

    def hiding(self, refusal: RefusedError, kept: Set[int]) -> "Event":
        """The same event, as one that hides its row and keeps only some of its values."""
        lost = self.without(set(range(len(self.values))) - kept, refusal)
        return msgspec.structs.replace(lost, gaps=dict.fromkeys(lost.gaps, Gap.UNKNOWN), refusal=refusal, hides=True)


class TableEvents(NamedTuple):
    """Some events of one table and source database, in landing order."""

    table: str
    source_database: str
    log: str
    """The source database whose log and epochs they follow."""
    events: list[Event]
    """An event's `departure` stands here too, just before it and with the same arrival."""
