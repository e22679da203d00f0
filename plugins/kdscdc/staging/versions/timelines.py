"""From a row's entries to its versions. A timeline is a list of steps, each of which holds until the next."""

import bisect
import enum
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from kdscdc.events.position import Position
from kdscdc.staging.versions.entries import Entry, Values

T = TypeVar("T")


class Everyone(enum.Enum):
    ALL_TENANTS = enum.auto()


Owner = str | Everyone
Owners = Sequence[tuple[int, Owner | None]]
"""Whose a row was over time. With None, and before the first step, it was nobody's."""


class Content(NamedTuple):
    values: Values
    refused: frozenset[int]


class Version(NamedTuple):
    start: int
    end: int | None
    content: Content
    owner: Owner


class Contents(NamedTuple):
    timeline: list[tuple[int, Content | None]]
    bequests: dict[bytes, Content]
    """What the row had just before each delete, by that change's name."""


def contents_of(entries: Sequence[Entry], truncates: Sequence[Position], before: Content | None) -> Contents:
    """What the row held over time. `before` has the values that the first entry leaves out."""
    found = Contents([], {})
    for place, (entry, following) in enumerate(itertools.zip_longest(entries, entries[1:])):
        if not before and entry.left_out:
            before = _read_later(entries[place:])
        if entry.kind == "deleted" and before and (change := entry.change):
            found.bequests[change] = before
        before = _content(entry, before) if entry.kind == "live" else None
        found.timeline.append((entry.at, before))
        end = _truncated_at(entry, truncates) if before and truncates else None
        if end is not None and (not following or end < following.at):
            found.timeline.append((end, None))
    return found


def inherited_places(entry: Entry) -> frozenset[int]:
    """The places of the values that the entry takes from the one before it."""
    return frozenset(place for place in entry.left_out - entry.refused if entry.values[place] is None)


def _read_later(entries: Sequence[Entry]) -> Content:
    """For a first entry that leaves values out, those that a read found before any event changed them.

    A stream starts before the first load, so this is how most rows' first events get theirs.
    """
    unchanged = inherited_places(entries[0])
    for entry in itertools.takewhile(lambda each: each.kind == "live", entries):
        if entry.is_read:
            values = tuple(value if place in unchanged else None for place, value in enumerate(entry.values))
            return Content(values, entry.refused & unchanged)
        unchanged &= inherited_places(entry)
    return Content(entries[0].values, frozenset())


def _content(entry: Entry, before: Content | None) -> Content:
    if not (before and entry.left_out):
        return Content(entry.values, entry.refused)
    kept = inherited_places(entry)
    values = tuple(before.values[place] if place in kept else value for place, value in enumerate(entry.values))
    return Content(values, entry.refused | before.refused & kept)


def _truncated_at(entry: Entry, truncates: Sequence[Position]) -> int | None:
    position = entry.position
    assert position
    first = bisect.bisect(truncates, False, key=lambda truncate: truncate.is_newer(position))
    return max(entry.at, truncates[first].source_time) if first < len(truncates) else None


def with_owners(
    steps: Sequence[tuple[int, T, Values | None]], owners: Mapping[Values, Owners]
) -> Iterator[tuple[int, T, Owner | None]]:
    """Steps that each have a route, with its owner instead. A step is split where that changes."""
    for (start, thing, route), following in itertools.zip_longest(steps, steps[1:]):
        timeline = () if route is None else owners[route]
        passed = bisect.bisect(timeline, start, key=lambda step: step[0])
        yield start, thing, timeline[passed - 1][1] if passed else None
        for at, owner in timeline[passed:]:
            if following and at >= following[0]:
                break
            yield at, thing, owner


def versions_from(
    since: int, running: Version | None, steps: Iterable[tuple[int, Content | None, Owner | None]]
) -> list[Version]:
    """The versions from a time on, with the one that was `running` then. Of the steps of one time, the last counts."""
    states = {running.start: (running.content, running.owner)} if running else dict[int, tuple[Content, Owner] | None]()
    last = {max(at, since): (content, owner) if content and owner is not None else None for at, content, owner in steps}
    changes = [(next(same)[0], state) for state, same in itertools.groupby((states | last).items(), lambda s: s[1])]
    return [
        Version(start, following and following[0], *state)
        for (start, state), following in itertools.zip_longest(changes, changes[1:])
        if state
    ]
