"""Watching the source for changes that send no event.

A table's facts are kept from just before it was last compared whole. A look that finds other facts makes it suspect,
and only another such comparison clears it. Tables are watched from a source's first look on, and one that is declared
later is suspect from the start. Of a table that is not streamed, every write is such a change.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from time import monotonic, sleep

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.inspection.source_comparison import usual_grace, warehouse_time
from kdscdc.inspection.source_pairs import Located, Pair, Pairing, SourceChoice, locate_tables, pair_tables
from kdscdc.intake.polls import drained_since, polled_within
from kdscdc.intake.slot_states import look_at_slot, slot_state
from kdscdc.repair.stranded_rows import STRANDED, has_stranded_rows, is_small
from kdscdc.source.checking.check import check_source
from kdscdc.source.checking.facts import Facts, count_writes, read_facts
from kdscdc.source.checking.findings import Finding
from kdscdc.source.checking.silent_changes import (
    CLOCK_BEHIND,
    CLOCK_WAS_BEHIND,
    GONE,
    REWRITTEN,
    UNREAD,
    WRITTEN,
    TableSince,
    has_shed_partitions,
    is_same_table,
    is_unwritten,
    silent_changes_of_newcomer,
)
from kdscdc.staging.evidence import proofs, source_findings, unread_tables, watched_tables
from kdscdc.staging.evidence.proofs import Comparison
from kdscdc.staging.evidence.watched_tables import SuspectTable, TableAt, WatchedTable
from kdscdc.staging.records.source_databases import SourceDatabase, source_databases
from kdscdc.staging.rules import truncates

_LONGEST_WAIT_SECONDS = 120
"""For a truncate's event. A look must end well within the health DAG's timeout."""


@dataclass(frozen=True)
class Looked:
    source_database: str
    suspects: list[SuspectTable]
    newly_watched: list[str]
    """The tables that had no kept facts, in a warehouse that has rows."""


def look(
    warehouse: Warehouse, source: Connection, findings: Iterable[Finding], source_database: str | None = None
) -> Looked:
    """Look for changes that sent no event. They count in `status`, as do the errors among `check_source`'s findings."""
    located = locate_tables(warehouse, source, source_database)
    located.require_known(warehouse)
    source_findings.replace_findings(warehouse, located.log, findings)
    seen = _CatalogLook(warehouse, source, located)
    seen.judge(warehouse.pipeline.tables)
    suspects = [each for each in watched_tables.suspect_tables(warehouse) if located.has(each.source_database)]
    unwatched = {table for table, _ in seen.facts} - {table for table, _ in seen.watched} - seen.unread
    return Looked(located.log, suspects, sorted(unwatched) if warehouse.source_databases() else [])


def comparable(warehouse: Warehouse, source: Connection, suspects: Sequence[SuspectTable]) -> list[SuspectTable]:
    """The suspect tables that the source still has, in a shape that fits their declaration."""
    fitting = set()
    for table in {each.table for each in suspects}:
        with suppress(KdscdcError):
            pair_tables(warehouse, source, SourceChoice([table]))
            fitting.add(table)
    return [each for each in suspects if each.table in fitting]


class Watch:
    """The facts of some tables, from just before they are read whole."""

    def __init__(self, warehouse: Warehouse, source: Connection, pairing: Pairing) -> None:
        self._warehouse, self._source, self._log = warehouse, source, pairing.located.log
        self._before = _CatalogLook(warehouse, source, pairing.located)
        self._started_at = warehouse_time(warehouse)

    def explains_removals(self, pair: Pair) -> bool:
        """Whether the source is known to have let rows go that way, so that it is no sign of a wrong source."""
        at = (pair.table.name, pair.source_database)
        kept, now = self._before.watched.get(at), self._before.facts.get(at)
        explains = has_shed_partitions if pair.table.is_streamed else is_same_table
        return bool(kept and now and explains(kept.facts, now))

    @property
    def has_taken_over(self) -> bool:
        """Whether the source is a promoted standby, and has the slot that the pipeline reads."""
        look = self._before
        kept_and_now = ((look.watched[at].facts, now) for at, now in look.facts.items() if at in look.watched)
        is_promoted = any(kept.server == now.server and kept.timeline != now.timeline for kept, now in kept_and_now)
        return is_promoted and bool(look.slot and look.slot.condition == "usable")

    def record_snapshot(self, comparisons: Sequence[Comparison]) -> None:
        self._record(comparisons, comparisons, None)

    def record_comparison(self, comparisons: Sequence[Comparison], repair_within: timedelta | None = None) -> None:
        """Store a comparison. It leaves no floor, so it clears nothing while earlier events may still come."""
        equal = [each for each in comparisons if not each.differing]
        self._record(comparisons, [] if _stream_is_behind(self._warehouse, self._started_at) else equal, repair_within)

    def _record(
        self, comparisons: Sequence[Comparison], cleared: Sequence[Comparison], repair_within: timedelta | None
    ) -> None:
        warehouse = self._warehouse
        for each in comparisons:
            proofs.record(warehouse, each, repair_within)
        for at in ((each.table, each.source_database) for each in cleared):
            if not self._before.is_behind_after_failover(at):
                watched_tables.clear(warehouse, at, self._before.facts.get(at))
        # The source may have changed while it was read.
        after = _CatalogLook(warehouse, self._source, locate_tables(warehouse, self._source, self._log))
        after.judge({each.table for each in comparisons})
        has_findings = any(each.source_database == self._log for each in source_findings.stored_findings(warehouse))
        if has_findings or self._before.misses_a_publication():
            source_findings.replace_findings(warehouse, self._log, check_source(self._source, warehouse.pipeline))


class _CatalogLook:
    """The kept facts of one source database's tables, and those of now."""

    def __init__(self, warehouse: Warehouse, source: Connection, located: Located) -> None:
        self._warehouse, self._source, self._located = warehouse, source, located
        if warehouse.pipeline.file.slot_queue:
            look_at_slot(warehouse, source)
        self.slot = slot_state(warehouse)
        self.watched = {at: each for at, each in watched_tables.watched_tables(warehouse).items() if located.has(at[1])}
        found = {at: table for at, (_, table) in located.tables.items()}
        self._newest = source_databases(warehouse).get(located.log, SourceDatabase()).watched.high_water
        by_oid = read_facts(source, located.identity.server, found.values())
        self.facts = {
            at: msgspec.structs.replace(by_oid[table.oid], usurpers=located.usurpers.get(at[0], ()))
            for at, table in found.items()
            if table.oid in by_oid
        }
        self._unstreamed = {at for at in self.facts if not warehouse.pipeline.tables[at[0]].is_streamed}
        for at in self._unstreamed:
            self.facts[at] = msgspec.structs.replace(self.facts[at], writes=count_writes(source, self.facts[at]))
        unread = unread_tables.unread_tables(warehouse)
        self.unread = {each.table for each in unread if each.source_database == located.log}
        self._is_loaded = located.log in warehouse.source_databases()
        """Until then no staged row can be wrong, as while the source is being set up."""
        self._patience_ends = monotonic() + min(usual_grace(warehouse), _LONGEST_WAIT_SECONDS)

    def is_behind_after_failover(self, at: TableAt) -> bool:
        """Whether a new primary's clock has yet to pass the newest change that was staged before this look."""
        kept, now = self.watched.get(at), self.facts.get(at)
        has_failed_over = kept and now and kept.facts.timeline != now.timeline
        return bool(has_failed_over and now and self._newest and self._newest.source_time >= now.read_at)

    def misses_a_publication(self) -> bool:
        """Whether a table has left a publication, or is not in the pipeline's though the stream has been set up."""
        declared = self._warehouse.pipeline.file.publication
        has_streamed = self._warehouse.execute("select from cdc.batches where pipeline = %(pipeline)s limit 1").rowcount
        for at, now in self.facts.items():
            expected = set(self.watched[at].facts.publications) if at in self.watched else set()
            if declared:
                expected = {declared} if has_streamed or declared in expected else set()
            if at not in self._unstreamed and not expected <= now.publications.keys():
                return True
        return False

    def judge(self, tables: Iterable[str]) -> None:
        """Mark those of the tables that are suspect. The others' facts are kept in place of the old ones."""
        chosen = set(tables)
        # One transaction gives all that it finds one time.
        judged = [(at, *self._judged(at)) for at in {*self.watched, *self.facts} if at[0] in chosen]
        with self._warehouse.connection.transaction():
            for at, facts, changes in sorted(judged, key=lambda each: each[0]):
                seen = self.watched.get(at)
                if not (seen and changes == seen.changes and _are_alike(facts, seen.facts)):
                    watched_tables.store(self._warehouse, at, facts, changes, seen)
            if unread := chosen & self.unread:
                found = {table for table, _ in self.facts}
                unread_tables.note_look(self._warehouse, self._located.log, unread & found, unread - found)
        if chosen >= self._warehouse.pipeline.tables.keys():
            watched_tables.stamp_look(self._warehouse, self._located.log)

    def _judged(self, at: TableAt) -> tuple[Facts, list[str]]:
        """The facts to keep, and the changes that make the table suspect."""
        if at in self._unstreamed:
            return self._judged_by_writes(at)
        if not self._is_loaded and at in self.facts:
            return self.facts[at], []
        if not (seen := self.watched.get(at)):
            if at[0] in self.unread:
                return self.facts[at], [UNREAD]
            is_newcomer = any(table == at[0] for table, _ in self.watched)
            found = self._located.tables[at][1]
            changes = silent_changes_of_newcomer(self._source, found) if is_newcomer else []
            return self.facts[at], changes + self._of_slot(msgspec.structs.replace(self.facts[at], read_at=0))
        earlier = [each for each in seen.changes if each != REWRITTEN]
        if not self.is_behind_after_failover(at):
            earlier = [CLOCK_WAS_BEHIND if each == CLOCK_BEHIND else each for each in earlier]
        changes = list(dict.fromkeys([*earlier, *self._changes_since(seen, at)]))
        return (seen.facts, changes) if changes else self._judged_by_rows(seen.facts, at)

    def _judged_by_writes(self, at: TableAt) -> tuple[Facts, list[str]]:
        if not (seen := self.watched.get(at)):
            return self.facts[at], [WRITTEN]
        return seen.facts, [] if not seen.changes and is_unwritten(seen.facts, self.facts[at]) else [WRITTEN]

    def _judged_by_rows(self, kept: Facts, at: TableAt) -> tuple[Facts, list[str]]:
        """Look for the rows of a partition that no look saw. A large table is read only after some partition went."""
        warehouse, now, (_, found) = self._warehouse, self.facts[at], self._located.tables[at]
        table = warehouse.pipeline.tables[at[0]]
        if not found.partitioned or (kept.unlinked == now.unlinked and not is_small(warehouse, table)):
            return now, []
        rows_may_come = _stream_is_behind(warehouse, warehouse_time(warehouse))
        if has_stranded_rows(warehouse, self._source, table, at[1], found):
            return kept, [STRANDED]
        return msgspec.structs.replace(now, unlinked=kept.unlinked) if rows_may_come else now, []

    def _changes_since(self, seen: WatchedTable, at: TableAt) -> list[str]:
        if at not in self.facts:
            return [GONE]
        pipeline, found = self._warehouse.pipeline, self._located.tables[at][1]
        interval = TableSince(self._source, pipeline.tables[at[0]], found, seen.facts, self.facts[at])
        publication, slot = pipeline.file.publication, pipeline.file.replication_slot
        changes = interval.silent_changes(publication, slot, lambda: self._truncate_came(seen, at))
        return changes + self._of_slot(seen.facts) + [CLOCK_BEHIND] * self.is_behind_after_failover(at)

    def _of_slot(self, kept: Facts) -> list[str]:
        slot = self.slot
        return [f"changes passed slot {slot.name} unread"] if slot and slot.has_skipped_since(kept) else []

    def _truncate_came(self, seen: WatchedTable, at: TableAt) -> bool:
        """Whether a truncate is staged that is newer than the kept facts. While a queue is read, it is waited for."""
        warehouse, (table, database) = self._warehouse, at
        while True:
            floor = truncates.stored_floors(warehouse).get((database, table))
            if floor and floor.position and floor.position.source_time >= seen.facts.read_at:
                return True
            may_wait = not seen.changes and monotonic() < self._patience_ends
            if not (may_wait and polled_within(warehouse, usual_grace(warehouse))):
                return False
            sleep(1)


def _stream_is_behind(warehouse: Warehouse, at: datetime) -> bool:
    unstaged = warehouse.execute(
        "select from cdc.batches where pipeline = %(pipeline)s and staged_at is null and landed_at < %(at)s", at=at
    )
    return bool(unstaged.rowcount) or not drained_since(warehouse, at - timedelta(seconds=usual_grace(warehouse)))


def _are_alike(one: Facts, other: Facts) -> bool:
    return msgspec.structs.replace(one, read_at=other.read_at) == other
