"""The entries of one row's ledger: which are the same event, in which order they stand, and when each took effect."""

import functools
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from kdscdc.declarations.tables import Table
from kdscdc.events.position import NO_DIGEST, Order, Position

BEGINNING = -1
"""A time before all others. Times are the source's, in microseconds since 1970."""
Values = tuple[str | None, ...]
"""PostgreSQL's text of each declared column."""
Kind = Literal["live", "deleted", "bare", "hidden", "erased"]
"""The last three have only a key and a route. A bare entry needs no more, and a hidden one could not be read."""
_SIGNS = {Order.NEWER: 1, Order.OLDER: -1}


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One event or read of a row."""

    kind: Kind
    position: Position | None
    """A Kafka tombstone has none."""
    arrival: int
    values: Values
    left_out: frozenset[int] = frozenset()
    """The large values that its event did not carry. Those that it inherits from a former key are filled in."""
    refused: frozenset[int] = frozenset()
    starts_key: bool = False
    until: int = BEGINNING
    """For a read or a tombstone, the latest time that it can be from."""
    at: int = BEGINNING
    """When it took effect. Like the two below, this follows from the entries around it."""
    rank: int = 0
    """Its place among the entries of that time."""
    turns: bool = False
    """Whether the row's route may be another than before."""

    @property
    def time(self) -> int:
        return self.position.source_time if self.position else self.until

    @property
    def change(self) -> bytes | None:
        """For a change that PostgreSQL streamed, a name that all its deliveries share, as do a key change's halves."""
        if not (self.position and (lsn := self.position.own_lsn)):
            return None
        return lsn + (0 if self.position.untimed else self.time // 1000).to_bytes(8)

    @property
    def is_read(self) -> bool:
        return bool(self.position and self.position.snapshot)

    @property
    def is_heir(self) -> bool:
        """Whether it may inherit values from a former key."""
        return self.starts_key and bool(self.left_out)

    def route(self, table: Table) -> Values | None:
        """The tenant or the parent that it names, if it tells."""
        route = tuple(self.values[place] for place in route_places(table))
        return None if self.kind == "deleted" or (self.kind == "hidden" and None in route) else route

    def without_content(self, table: Table, kind: Kind) -> "Entry":
        if self.kind == "deleted":
            return self
        values = tuple(value if place in table.placing_columns else None for place, value in enumerate(self.values))
        kind = "hidden" if self.route(table) is None else kind
        return replace(self, kind=kind, values=values, left_out=frozenset(), refused=frozenset())


def now() -> int:
    return time.time_ns() // 1000


@functools.lru_cache(256)
def route_places(table: Table) -> list[int]:
    return [list(table.columns).index(column) for column in table.route_columns]


def with_entries(entries: list[Entry], more: Iterable[Entry], corrects: bool = False) -> list[Entry]:
    """The entries and some more. One that is there already only fills in what that lacks, unless it `corrects`."""
    by_place: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_place[_place(entry)].append(entry)
    for new in more:
        there = by_place[_place(new)]
        if same := [number for number, entry in enumerate(there) if _is_same(entry, new)]:
            for number in same:
                there[number] = _merged(there[number], new, corrects)
        else:
            there.append(new)
    return [entry for there in by_place.values() for entry in there]


def ending_with(entries: list[Entry], staged: Sequence[Entry]) -> list[Entry]:
    """The entries, ending as the staged row does. That adds nothing if they reach as far, and have their content."""
    final, events = staged[-1], in_order(entry for entry in entries if entry.position)
    if not events or _compare(final, events[-1]) > 0:
        return [*entries, *staged]
    if events[-1].kind == "bare" and final.kind == "live":
        filled = replace(events[-1], kind="live", values=final.values, refused=final.refused)
        return [filled if entry is events[-1] else entry for entry in entries]
    return entries


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, oldest first. Where their positions cannot tell, their times do, and then their landing."""
    by_time = sorted(entries, key=lambda entry: (entry.time, entry.until, entry.arrival))
    ordered = sorted((entry for entry in by_time if entry.position), key=functools.cmp_to_key(_compare))
    for tombstone in (entry for entry in by_time if not entry.position):
        # Kafka delivers a key's messages in order, and a read that finds the row has landed after it too.
        later = (place for place, entry in enumerate(ordered) if entry.arrival > tombstone.arrival)
        ordered.insert(next(later, len(ordered)), tombstone)
    return ordered


def timed(table: Table, ordered: Sequence[Entry], before: Entry | None) -> list[Entry]:
    """The entries that follow `before`, each with its time, its rank and whether it turns."""
    times = [before.at if before else BEGINNING]
    for entry in ordered:
        # A tombstone has only our own clock's time, which must not undo a version if that clock is behind.
        times.append(entry.time if entry.position else max(entry.time, times[-1] + 1))
    del times[0]
    for place in reversed(range(len(ordered) - 1)):
        # A read may have seen what a change during it wrote, so it cannot stand for the time before that change.
        if times[place + 1] <= (ordered[place].until if ordered[place].position else times[place]):
            times[place] = times[place + 1]
    entries = []
    for entry, own in zip(ordered, times, strict=True):
        # A later event can have an earlier time: a long MySQL statement has that of its start.
        at, rank = (before.at, before.rank + 1) if before and own <= before.at else (own, 0)
        may_differ = before and (before.kind == "deleted" or entry.route(table) != before.route(table))
        turns = not before or bool(may_differ and entry.kind != "deleted")
        entries.append(before := replace(entry, at=at, rank=rank, turns=turns))
    return entries


def _compare(one: Entry, other: Entry) -> int:
    mine, theirs = one.position, other.position
    assert mine and theirs
    if mine.epoch != theirs.epoch and (one.is_read or other.is_read):
        # A new epoch renumbers messages, but not a read that was taken after the restart.
        return one.time - other.time
    if one.is_read and other.is_read and mine.shares_place_with(theirs):
        # Within one snapshot the later look counts, and a row that came late was not missing after all.
        return (one.until - one.time) - (other.until - other.time) or (other.kind == "deleted") - (
            one.kind == "deleted"
        )
    return _SIGNS.get(mine.compare(theirs), 0)


def _place(entry: Entry) -> Hashable:
    """What all deliveries of an event share, in any epoch."""
    if not (position := entry.position):
        return entry.arrival
    if change := entry.change:
        return change, entry.kind == "deleted"
    # One snapshot can read a row twice.
    when = None if position.untimed else (entry.time, entry.until)
    return position.token[1:], entry.kind == "deleted", when


def _is_same(one: Entry, other: Entry) -> bool:
    """Whether two entries of one place are one event. Debezium and a slot give one change different digests."""
    mine, theirs = one.position, other.position
    if not (mine and theirs) or mine.by_commit != theirs.by_commit:
        return True
    return mine.digest == theirs.digest or NO_DIGEST in (mine.digest, theirs.digest)


def _merged(stored: Entry, new: Entry, corrects: bool) -> Entry:
    if not (stored.position and new.position) or stored.kind == "erased":
        return stored
    position = max(stored.position, new.position, key=lambda each: (each.by_commit, each.token, not each.partial))
    position = position.as_last_sent(stored.position).as_last_sent(new.position)
    if position.untimed:
        position = replace(position, source_time=min(stored.time, new.time))
    is_more_exact = new.position.by_commit and not stored.position.by_commit
    if corrects or (new.kind == "live" and (stored.kind != "live" or is_more_exact)):
        content = new
    else:
        content = _filled(stored, new) if new.kind == "live" else stored
    return replace(
        stored,
        kind=content.kind,
        position=position,
        arrival=max(stored.arrival, new.arrival),
        values=content.values,
        left_out=content.left_out,
        refused=content.refused,
        starts_key=stored.starts_key or new.starts_key,
    )


def _filled(stored: Entry, new: Entry) -> Entry:
    """The stored entry, with the new one's values for its nulls. The others stay, though they may be refused today."""
    nulls = frozenset(place for place, value in enumerate(stored.values) if value is None)
    return replace(
        stored,
        values=tuple(new.values[place] if place in nulls else value for place, value in enumerate(stored.values)),
        left_out=stored.left_out - nulls | new.left_out & nulls,
        refused=new.refused & nulls,
    )
