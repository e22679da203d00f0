"""Reworking rows: changing their ledgers, and deriving their versions again from the time of that change on."""

import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import msgspec
from more_itertools import chunked

from kdscdc.changes.sets import Recording
from kdscdc.declarations.tables import Table
from kdscdc.events.event import TextKey
from kdscdc.events.position import Position
from kdscdc.routing.router import children_of
from kdscdc.staging.versions.entries import BEGINNING, Entry, Values, in_order, route_places, timed, with_entries
from kdscdc.staging.versions.ledger import Ledger
from kdscdc.staging.versions.store import StoredVersions
from kdscdc.staging.versions.timelines import (
    Content,
    Everyone,
    Owners,
    Version,
    contents_of,
    inherited_places,
    versions_from,
    with_owners,
)

ROWS_AT_ONCE = 1000


class Work(NamedTuple):
    """What to do for one row."""

    since: int
    """Nothing that it changes is from before this time, as far as the entries' own times tell."""
    edit: Callable[[list[Entry]], list[Entry]] = list


@dataclass(frozen=True)
class _Tail:
    """The end of one row's ledger, before and after an edit, with the stored versions of that time."""

    since: int
    base: Entry | None
    """The last entry before it."""
    stored: list[tuple[str, Entry]]
    entries: list[Entry]
    versions: dict[Version, str]

    @property
    def running(self) -> Version | None:
        """The version that held just before it."""
        return next((version for version in self.versions if version.start < self.since), None)


@dataclass(frozen=True)
class Rework:
    """Reworks rows of one table and source database, and then the rows that depend on those."""

    recording: Recording
    table: Table

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.recording, self.table)

    def __call__(self, work: Mapping[TextKey, Work]) -> None:
        waiting = [dict(some) for some in chunked(work.items(), ROWS_AT_ONCE)]
        while waiting:
            tails = self._edited(waiting.pop())
            added = self._write_entries(tails.values())
            if self.table.versions:
                bequests = self._write_versions(tails.values())
                waiting += filter(None, [self._for_key_changes(bequests, added)])
            turned = {key: self._turned_at(tail) for key, tail in tails.items() if self.table.relation}
            self.follow({key: since for key, since in turned.items() if since is not None})

    def follow(self, moved: Mapping[TextKey, int]) -> None:
        """Rework the descendants of rows whose tenant may be another from some time on."""
        for below in self.below:
            for parents in chunked(moved.items(), ROWS_AT_ONCE):
                children = below.ledger.linked_to(dict(parents))
                if below.table.versions:
                    below({key: Work(since) for key, since in children.items()})
                below.follow(children)

    @cached_property
    def below(self) -> list["Rework"]:
        children = children_of(self.recording, self.table)
        return [
            Rework(replace(self.recording, source_database=database), child)
            for child, database in children
            if child.has_ledger
        ]

    def _edited(self, work: Mapping[TextKey, Work]) -> dict[TextKey, _Tail]:
        """Each row's tail after its edit. If the edit turns out to reach further back, that is the whole ledger."""
        starts = {key: each.since for key, each in work.items()}
        entries = self.ledger.read(starts)
        versions = StoredVersions(self.recording, self.table).read(starts) if self.table.versions else {}
        found = {key: self._tail(each, entries[key], versions.get(key, {})) for key, each in work.items()}
        whole = {key: Work(BEGINNING, work[key].edit) for key, tail in found.items() if not tail}
        return {key: tail for key, tail in found.items() if tail} | (self._edited(whole) if whole else {})

    def _tail(self, work: Work, stored: list[tuple[str, Entry]], versions: dict[Version, str]) -> _Tail | None:
        ordered = in_order(work.edit([entry for _, entry in stored]))
        if not stored or stored[0][1].at >= work.since:
            return _Tail(BEGINNING, None, stored, timed(self.table, ordered, None), versions)
        base = stored[0][1]
        tail = _Tail(work.since, base, stored[1:], timed(self.table, ordered[1:], base), versions)
        stays = ordered[:1] == [base] and all(base.until < entry.time for entry in ordered[1:2])
        follows = all(entry.at >= work.since for entry in tail.entries[:1])
        # The running version has what the base left out, unless that is from a read in this tail.
        is_whole = not inherited_places(base) or (tail.running and not any(each.is_read for each in tail.entries))
        return tail if stays and follows and is_whole else None

    def _write_entries(self, tails: Collection[_Tail]) -> list[Entry]:
        """Store the tails' entries. Returns those that are new, or have changed."""
        stale, added = list[str](), list[Entry]()
        for tail in tails:
            wanted = dict.fromkeys(tail.entries, True)
            stale += [ctid for ctid, entry in tail.stored if not wanted.pop(entry, False)]
            added += wanted
        self.ledger.replace(stale, added)
        return added

    @cached_property
    def _truncates(self) -> list[Position]:
        return [entry.position for entry in in_order(self.ledger.truncates()) if entry.position]

    def _write_versions(self, tails: Collection[_Tail]) -> dict[bytes, Content]:
        """Store the versions that follow from the tails. Returns what the rows had at their deletes."""
        places, timelines, bequests = route_places(self.table), [], dict[bytes, Content]()
        for tail in tails:
            base, running = tail.base, tail.running
            before = running.content if running and base and base.kind == "live" else None
            found = contents_of([base, *tail.entries] if base else tail.entries, self._truncates, before)
            timelines.append(
                [(at, each, each and tuple(each.values[n] for n in places)) for at, each in found.timeline]
            )
            bequests |= found.bequests
        owners = self._owners(self.table, {route for steps in timelines for _, _, route in steps if route is not None})
        stored = StoredVersions(self.recording, self.table)
        for tail, steps in zip(tails, timelines, strict=True):
            stored.change(tail.versions, versions_from(tail.since, tail.running, with_owners(steps, owners)))
        stored.write()
        return bequests

    def _owners(self, table: Table, routes: Collection[Values]) -> dict[Values, Owners]:
        """For each of a table's routes, whose its rows were over time."""
        of_all: Owners = [(BEGINNING, Everyone.ALL_TENANTS)]
        if not table.routed:
            return dict.fromkeys(routes, of_all)
        owners = {route: of_all if table.when_null == "shared" else [] for route in routes if None in route}
        whole = [route for route in routes if route not in owners]
        if not table.parent:
            return owners | {route: [(BEGINNING, route[0])] for route in whole}
        turns = Ledger(self.recording, table.parent).turns(table, whole)
        above = self._owners(table.parent, {route for each in turns.values() for _, route in each if route})
        for link, each in turns.items():
            steps = with_owners([(at, None, route) for at, route in each], above)
            owners[link] = [(at, owner) for at, _, owner in steps]
        return owners

    def _for_key_changes(self, bequests: Mapping[bytes, Content], added: list[Entry]) -> dict[TextKey, Work]:
        """The work that gives heirs their large values. For a new heir, that is to rework its former key."""
        unserved = {entry.change for entry in added if entry.is_heir} - bequests.keys()
        starts, filled = dict[TextKey, int](), dict[TextKey, list[Entry]]()
        for key, half in self.ledger.halves([*bequests, *filter(None, unserved)]):
            bequest = bequests.get(half.change or b"") if half.is_heir else None
            if bequest and (heir := _inheriting(half, bequest)) != half:
                filled.setdefault(key, []).append(heir)
            elif not (half.kind == "deleted" and half.change in unserved):
                continue
            starts[key] = min(half.at, starts.get(key, half.at))
        return {
            key: Work(since, partial(with_entries, more=filled.get(key, []), corrects=True))
            for key, since in starts.items()
        }

    def _turned_at(self, tail: _Tail) -> int | None:
        """From when on the row's routes differ from the stored ones, if they do."""
        old, new = (
            [(each.at, each.route(self.table), each.starts_key) for each in entries if each.turns]
            for entries in ((entry for _, entry in tail.stored), tail.entries)
        )
        for number, pair in enumerate(itertools.zip_longest(old, new)):
            if pair[0] != pair[1]:
                return min(turn[0] for turn in pair if turn) if number or tail.base else BEGINNING
        return None


def _inheriting(heir: Entry, bequest: Content) -> Entry:
    values = tuple(bequest.values[place] if place in heir.left_out else own for place, own in enumerate(heir.values))
    return msgspec.structs.replace(
        heir, values=values, refused=heir.refused - heir.left_out | bequest.refused & heir.left_out
    )
