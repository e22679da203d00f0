"""Recomputing scopes and writing the rows that differ."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from kdscdc.changes import sets
from kdscdc.changes.changed_keys import Change
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.scopes.narrowing import Narrowing
from kdscdc.curation.scopes.scope import ScopeKey, by_nulls, failing, scope_chunks
from kdscdc.curation.scopes.share import Share
from kdscdc.curation.scopes.starts import Starts, gather_starts
from kdscdc.curation.scopes.waiting import Waiting, waiting_for
from kdscdc.curation.store import registry
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.store.tampering import blamed, failure_of
from kdscdc.curation.writing import journal
from kdscdc.curation.writing.chunks import ChunkWriter
from kdscdc.curation.writing.guard import REPEATED_KEY, RowError
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.set_aside import SetAside, Values, keeps_last_good_rows
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.locks import locked_snapshot, target_lock
from kdscdc.db.quoting import name
from kdscdc.db.runs import Run
from kdscdc.errors import SwappedError
from kdscdc.lineage.results import Scope

logger = logging.getLogger(__name__)

MOST_VACATED = 2000
Failed = list[tuple[ScopeKey, RowError]]


@dataclass
class Writer:
    """Writes to one target, in one transaction."""

    table: CuratedTable
    set_id: int | None
    """The set that takes its changes, if other targets read it."""
    vacated: list[Change] | None
    """Where the sets that stay pending say that rows used to be, or None if there are too many to take along.

    A row is still in that partition until its set is applied. Without them, every partition must be searched.
    """
    with_set_aside: set[str]
    """The source databases that have scopes to release."""
    counts: Counts = field(default_factory=Counts)
    statements: dict[str, None] = field(default_factory=dict)
    """The distinct statements that ran, in order."""
    released: int = 0
    """How many set-aside scopes have returned."""
    is_by_steps: bool = False
    repaired: int = 0
    """How many of its writes no pending change explains: see `repairing`."""
    causes: Counter[str] = field(default_factory=Counter)
    """How many scopes it has set aside, by cause."""
    _overwritten: set[str] = field(default_factory=set)
    """The source databases in which a write by another scope may have mended what is set aside."""

    @classmethod
    def beside(cls, table: CuratedTable, set_id: int | None, waiting: Waiting, applied: Iterable[int]) -> "Writer":
        """A writer that applies some of the sets that are waiting, and leaves the others pending."""
        return cls(table, set_id, _vacated(table, list(waiting.sets.keys() - applied)), waiting.with_set_aside)

    @classmethod
    def by_steps(cls, table: CuratedTable, set_id: int | None, waiting: Waiting) -> "Writer":
        """A writer that keeps the target's steps too."""
        return cls(table, set_id, None, waiting.with_set_aside, is_by_steps=True)

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        if not (column := self.table.target.written_at):
            return {"set_id": self.set_id}
        # Writers take turns, so each transaction's time is later than all that readers have seen.
        latest = f"(select max({name(column)}) from {name('curated', self.table.target.name)})"
        [(now,)] = self.table.warehouse.execute(f"select greatest(clock_timestamp(), {latest} + '1 microsecond')")
        return {"set_id": self.set_id, "written_at": now}

    def start_new_databases(self) -> None:
        """Compute each new source database whole, if rows can come that no change leads to: a count of nothing."""
        warehouse, target = self.table.warehouse, self.table.target
        if self.table.starts_with_rows and (new := sets.unstarted_databases(warehouse, target)):
            for source_database in sorted(set(new) & set(source_databases_of(warehouse, target))):
                self.apply(Starts(source_database, direct={(): {()}}, repair=True))
            registry.mark_started(warehouse.connection, target, new)

    def apply_changes(self, changes: Iterable[Change], *, repair: bool = False, share: Share | None = None) -> None:
        if repair:
            # A damaged row may be in any partition.
            self.vacated = None
            changes = (msgspec.structs.replace(change, are_new=False) for change in changes)
        for starts in gather_starts(self.table, itertools.chain(changes, self.vacated or ())):
            starts.repair |= repair
            self.apply(starts, share)

    def retry_set_aside(self) -> None:
        """Try again the scopes that may have failed for another scope's row. No path leads to them."""
        for source_database in sorted(self.with_set_aside):
            aside = self._set_aside(source_database)
            if source_database in self._overwritten:
                self.apply(Starts(source_database, direct=aside.longest_untried(most=None)))
            elif self.table.sql.rows_can_move:
                self.apply(Starts(source_database, direct=aside.longest_untried(REPEATED_KEY)))
            released_before = 0
            while self.released > released_before:
                released_before = self.released
                self.apply(Starts(source_database, direct=aside.longest_untried()))

    def apply(self, starts: Starts, share: Share | None = None) -> None:
        """Recompute what the starts lead to. A value for which that fails is set aside, and the others are written."""
        target = self.table.target
        if starts.incomplete:
            registry.mark_stale(self.table.connection, [target.name])
        # Values that are given directly may have no anchor left, and must still be released.
        locate = self.vacated is not None and not starts.direct
        for scope in dict.fromkeys((target.whole, *target.scopes)):
            chunks = share.chunks(starts, scope, locate) if share else scope_chunks(self.table, starts, scope, locate)
            for chunk in chunks:
                if self.apply_chunk(starts, scope, chunk) and not scope.columns:
                    # The whole target is right now, which leaves nothing for narrower scopes.
                    self._set_aside(starts.source_database).release_all()
                    return

    def apply_chunk(self, starts: Starts, scope: Scope, chunk: Sequence[ScopeKey]) -> bool:
        """Recompute and write some values of a scope. Returns whether none of them failed."""
        keys, all_written = {key.values: key for key in chunk}, True
        for group in by_nulls(keys):
            if failed := self._write(starts, scope, [keys[values] for values in group]):
                self._contain(starts, scope, failed)
                all_written = False
        return all_written

    def write_from(self, table: CuratedTable, source_database: str, scope: Scope, keys: Sequence[ScopeKey]) -> None:
        """Write some values of a scope in one statement, as this table's SELECT gives them. It may raise RowError."""
        parameters = self._parameters | {"source_database": source_database}
        self.counts += ChunkWriter(table, scope, parameters, True, self.statements).write(keys)

    def _chunk_writer(self, starts: Starts, scope: Scope) -> ChunkWriter:
        parameters = self._parameters | {"source_database": starts.source_database}
        return ChunkWriter(self.table, scope, parameters, starts.repair, self.statements)

    def _write(self, starts: Starts, scope: Scope, chunk: list[ScopeKey]) -> Failed:
        def write(form: Scope, keys: Sequence[ScopeKey]) -> None:
            self.counts += self._chunk_writer(starts, form).write(keys)

        failed, is_main = failing(scope, chunk, write), scope.columns == self.table.target.scope
        if starts.source_database in self.with_set_aside and len(failed) < len(chunk):
            good = {key.values for key in chunk} - {key.values for key, _ in failed}
            self.released += self._set_aside(starts.source_database).release(scope.columns, good)
            self._overwritten |= set() if is_main else {starts.source_database}
        return failed

    def _contain(self, starts: Starts, scope: Scope, failed: Failed) -> None:
        """Let the failure cost as few rows as it can."""
        kept: set[Values] = set()
        if keeps_last_good_rows(scope.columns):
            kept = {key.values for key, _ in failed} - self._departed_from(starts, scope)
        if scope.columns == self.table.target.scope:
            self._put_aside(starts, scope, failed, kept)
            return
        for keeps_rows in (True, False):
            if some := [each for each in failed if (each[0].values in kept) == keeps_rows]:
                self._narrow(starts, scope, some, keeps_rows)

    def _narrow(self, starts: Starts, scope: Scope, failed: Failed, keeps_rows: bool) -> None:
        """Take values of another scope again, by the main scope."""
        main, values = self.table.target.scopes[0], [key.values for key, _ in failed]
        position = max((key.position for key, _ in failed if key.position), default=None)
        parameters = {"source_database": starts.source_database} | bind_rows("s", values)
        if scope.columns == ("tenant_id",) and len(values) == 1 and values[0][0]:
            parameters["tenant"] = values[0][0]
        narrowing = Narrowing(self.table, self.table.sql_of(scope, values[0]), parameters)
        for group in narrowing.groups():
            if still := self._write(starts, main, [ScopeKey(each, position) for each in group]):
                self._put_aside(starts, main, still, kept=set(group) if keeps_rows else set())
        if narrowing.is_complete:
            self.released += self._set_aside(starts.source_database).release(scope.columns, values)
        else:
            self._put_aside(starts, scope, failed, kept=set(values))

    def _put_aside(self, starts: Starts, scope: Scope, failed: Failed, kept: set[Values]) -> None:
        alike = {error.kind: error for _, error in failed}
        causes = {kind: blamed(self.table.connection, self.table.target, error) for kind, error in alike.items()}
        failures = [(key.values, error.state, causes[error.kind]) for key, error in failed]
        self._set_aside(starts.source_database).add(scope.columns, failures)
        self.causes.update(cause for _, _, cause in failures)
        self.with_set_aside.add(starts.source_database)
        self.counts += Counts(keys_in=len(failed))
        if to_empty := [key for key, _ in failed if key.values not in kept]:
            self.counts += self._chunk_writer(starts, scope).empty(to_empty)

    def _departed_from(self, starts: Starts, scope: Scope) -> set[Values]:
        """The values whose last good rows may show a row that has gone, or is another tenant's now."""
        chunks = scope_chunks(self.table, Starts(starts.source_database, by_path=starts.departed), scope)
        return {key.values for chunk in chunks for key in chunk}

    def _set_aside(self, source_database: str) -> SetAside:
        return SetAside(self.table.connection, self.table.target, source_database)

    def record(self, run: Run) -> None:
        target = self.table.target
        journal.record_success(self.table.connection, target, run, self.counts, self.is_by_steps, self.repaired)
        for cause, scopes in self.causes.items():
            text = "Target %s set aside %d of its scopes, for which %s. `kdscdc status` names them."
            logger.warning(text, target.name, scopes, failure_of(cause))


def _vacated(table: CuratedTable, unapplied: Sequence[int]) -> list[Change] | None:
    if not (anchor := table.target.anchor) or not unapplied:
        return []
    if sets.count_keys(table.connection, unapplied, anchor.input.name, "before") > MOST_VACATED:
        return None
    return list(sets.read_changes(table.connection, unapplied, [anchor.input.name], ["before"], few=True))


@contextmanager
def target_transaction(
    table: CuratedTable, run: Run, wait: float | None, measured: list[str] | None = None
) -> Iterator[tuple[int | None, Waiting]]:
    """One transaction under the target's lock. It sees staging and the pending sets as of one moment.

    It yields the id of the set that takes the target's changes, if other targets read it, and what waits for it.
    """
    target = table.target
    with locked_snapshot(table.connection, target_lock(target.name), wait):
        waiting = waiting_for(table.connection, target, measured)
        if waiting.fingerprint != target.fingerprint:
            raise SwappedError(f"Target {target.name} was edited meanwhile. The work stays pending.")
        if not table.warehouse.pipeline.as_input(target):
            yield None, waiting
            return
        with sets.open_set(table.warehouse, run, of_target=target.name) as changes:
            yield changes.id, waiting
