"""Making staging and the targets equal the source, beside a running stream.

It keeps no record of its progress. Another run finds by comparison what a killed one left to do.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto

import psycopg

from kdscdc import flow
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db import locks
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Input
from kdscdc.errors import KdscdcError
from kdscdc.events.event import TextKey
from kdscdc.inspection.source_comparison import are_equal, both_sides, settle, warehouse_time
from kdscdc.inspection.source_pairs import Pair, Pairing, SourceChoice, pair_tables
from kdscdc.inspection.suspects import Suspects
from kdscdc.inspection.verify import stale_targets
from kdscdc.intake.slot_states import renew_slot
from kdscdc.progress import Track, untracked
from kdscdc.repair.first_load import load_table
from kdscdc.repair.recent_rows import read_recent_rows
from kdscdc.repair.recounting import recount, replay_refused
from kdscdc.repair.refresh import prepare_refresh, refresh
from kdscdc.repair.source_guards import doubts_of_identity, doubts_of_removals
from kdscdc.repair.source_watch import Watch
from kdscdc.routing.tenants import apply_mapping_changes
from kdscdc.source.scanning.cutoff import oldest_running, take_cutoff
from kdscdc.staging.evidence import unconfirmed
from kdscdc.staging.evidence.proofs import Comparison
from kdscdc.staging.read_rows import ReadPoint, ReadRows, read_point
from kdscdc.staging.records.source_databases import open_reader, source_databases, store_claims
from kdscdc.staging.rules import doubts, read_floors
from kdscdc.staging.sweeping import sweep

logger = logging.getLogger(__name__)

WAIT_SECONDS = 300
_LOCK_SECONDS = 2
_ROUNDS_WITHOUT_LOCK = 10

Ask = Callable[[Sequence[str]], None]
"""It is told why the source looks wrong, before anything is written, and raises to stop."""


@dataclass
class Snapshotted:
    written: Counter[Pair] = field(default_factory=Counter)
    removed: Counter[Pair] = field(default_factory=Counter)
    comparisons: dict[Pair, Comparison] = field(default_factory=dict)
    """What still differs afterwards."""
    is_first_load: bool = False


def snapshot(
    warehouse: Warehouse,
    source: Connection,
    choice: SourceChoice,
    run: Run,
    ask: Ask,
    *,
    wait: float = WAIT_SECONDS,
    grace: float | None = None,
    track: Track = untracked,
    spare: Sequence[Connection] = (),
) -> Snapshotted:
    """Bring staging to the source. `update_targets` does the rest."""
    with locks.locked(warehouse.connection, locks.snapshot_lock(warehouse.pipeline.name), wait=_LOCK_SECONDS):
        pairing = pair_tables(warehouse, source, choice, track)
        if pairing.located.identity.is_standby:
            raise KdscdcError(
                "The source is a standby, which cannot show the transactions that are open on its primary. "
                "Take the snapshot from the primary. `kdscdc verify` can use a standby."
            )
        renew_slot(warehouse, source, lambda: _confirm_identity(warehouse, source, pairing, ask))
        apply_mapping_changes(warehouse)
        flow.upsert_relations(warehouse, run)
        started_at, watch = warehouse_time(warehouse), Watch(warehouse, source, pairing)
        read = _Read(warehouse, source, pairing, run, wait, whole=not choice.tenants)
        read.run(ask, watch, spare)
        found = settle(warehouse, pairing.pairs, read.suspects, started_at, grace, were_repaired=True)
        if read.whole:
            watch.record_snapshot(found)
    read.done.comparisons = dict(zip(pairing.pairs, found, strict=True))
    return read.done


def _confirm_identity(warehouse: Warehouse, source: Connection, pairing: Pairing, ask: Ask) -> None:
    """Ask before a slot is made on what may be a copy of the source, where nobody would read it."""
    now = read_point(warehouse, pairing.located.log, *take_cutoff(source, [], WAIT_SECONDS))
    if reasons := list(doubts_of_identity(warehouse, pairing.located, now.position)):
        ask(reasons)


def update_targets(
    warehouse: Warehouse,
    choice: SourceChoice,
    done: Snapshotted,
    run: Run,
    track: Track = untracked,
    spare: Sequence[Connection] = (),
) -> flow.Report:
    """Apply the changes. Unless this was the first load, then compare the targets too, which may have drifted.

    A table that is not streamed is read too often for that.
    """
    prepare_refresh(warehouse, run)
    report = flow.Report()
    flow.curate_all(warehouse, run, report, spare=spare)
    stale = stale_targets(warehouse)
    for target in warehouse.pipeline.targets.values():
        tables = {each.table.name for each in target.reads if isinstance(each, Input) and each.table.is_streamed}
        reads_chosen = not choice.tables or not tables.isdisjoint(choice.tables)
        if target in stale or (reads_chosen and not done.is_first_load):
            selection = Selection(() if target in stale else tuple(choice.tenants))
            with report.attempt(warehouse.connection, target):
                report.counts[target.name] += refresh(warehouse, target, selection, run, run.run_id, track).counts
    return flow.finish(warehouse, run, report)


class _Start(Enum):
    """What staging has of a table when a read begins."""

    EMPTY = auto()
    MOSTLY_MISSING = auto()
    FILLED = auto()


class _Read:
    """One read of the source, at one position.

    Only a read of `whole` tables can leave floors. One of tenants gives the position to each of their rows instead.
    A bag is always read whole.
    """

    def __init__(
        self, warehouse: Warehouse, source: Connection, pairing: Pairing, run: Run, wait: float, whole: bool
    ) -> None:
        self._warehouse, self._source, self._pairing = warehouse, source, pairing
        self._run, self._wait, self.whole = run, wait, whole
        self._since = oldest_running(source)
        """Every change after the cutoff is of this transaction, or of a later one."""
        point = self._take_cutoff(pairing.pairs)
        self._position = point.position
        self._rows = {pair: self._rows_at(pair, point) for pair in pairing.pairs}
        self._settled: set[Pair] = set()
        """Those that were loaded whole, and of which the source has written no row since the cutoff."""
        self.suspects = Suspects(warehouse.connection, pairing.pairs)
        self.done = Snapshotted()

    def _take_cutoff(self, pairs: Sequence[Pair]) -> ReadPoint:
        located = self._pairing.located
        cutoff = take_cutoff(self._source, [pair.scan.scanned.found.oid for pair in pairs if pair.scan], self._wait)
        return read_point(self._warehouse, located.log, cutoff.lsn, cutoff.time, cutoff.taken_at)

    def _rows_at(self, pair: Pair, point: ReadPoint) -> ReadRows:
        return ReadRows(self._warehouse, pair.table, pair.source_database, point, self._run)

    def run(self, ask: Ask, watch: Watch, spare: Sequence[Connection]) -> None:
        pairs = self._pairing.pairs
        with self._pending_floors():
            # A row that is found equal is not written, so an earlier truncate must not come to it afterwards.
            sweep(self._warehouse, self._run)
            starts = {pair: self._start_of(pair) for pair in pairs}
            if reasons := list(self._doubts(starts, watch)):
                ask(reasons)
        self.done.is_first_load = all(start is _Start.EMPTY for start in starts.values())
        self._claim_names()
        for pair in pairs:
            if pair.table.is_bag:
                self._read_bag(pair)
            else:
                self._read_keyed(pair, starts[pair], spare)
            logger.info("%s: %d rows written, %d removed", pair, self.done.written[pair], self.done.removed[pair])

    def _start_of(self, pair: Pair) -> _Start:
        """How much of a table staging has. Unless it is empty or a bag, this also lists its suspects."""
        if pair.staged.is_new:
            return _Start.EMPTY
        if pair.table.is_bag:
            return _Start.FILLED
        if self._is_mostly_missing(pair):
            self.suspects.take_staged(pair)
            return _Start.MOSTLY_MISSING
        self.suspects.search(pair, every_key=not self.whole)
        return _Start.FILLED

    def _doubts(self, starts: Mapping[Pair, _Start], watch: Watch) -> Iterator[str]:
        yield from doubts_of_identity(self._warehouse, self._pairing.located, self._position, watch.has_taken_over)
        for pair, start in starts.items():
            if start is not _Start.EMPTY and not watch.explains_removals(pair):
                yield from doubts_of_removals(pair, self.suspects)

    def _read_keyed(self, pair: Pair, start: _Start, spare: Sequence[Connection]) -> None:
        if start is not _Start.FILLED:
            self._load(pair, start is _Start.EMPTY, spare)
        self._repair_suspects(pair)
        self._read_recent_rows(pair)
        if self.whole:
            self._raise_floor(pair)

    def _read_bag(self, pair: Pair) -> None:
        done = recount(self._source, pair, self._rows[pair], self._pairing.located.log)
        self.done.written[pair], self.done.removed[pair] = done.written, done.removed
        if done.has_unfit_rows:
            self.suspects.search(pair)
        self._raise_floor(pair)
        replay_refused(self._rows[pair])

    @contextmanager
    def _pending_floors(self) -> Iterator[None]:
        """Set pending floors, unless the block fails. One that stays tells `status` of an unfinished read."""
        warehouse = self._warehouse
        pairs = [pair for pair in self._pairing.pairs if self.whole or pair.table.is_bag]
        before = read_floors.stored_floors(warehouse)
        with warehouse.pipeline_transaction():
            for pair in pairs:
                read_floors.set_pending(warehouse, pair.table, pair.source_database, self._position)
        try:
            yield
        except BaseException:
            with suppress(psycopg.Error), warehouse.pipeline_transaction():
                for pair in pairs:
                    floor = before.get((pair.source_database, pair.table.name))
                    read_floors.set_pending(
                        warehouse, pair.table, pair.source_database, floor.pending if floor else None
                    )
            raise

    def _claim_names(self) -> None:
        """Store the source's claims. What the stream has claimed since the tables were paired stays."""
        with self._warehouse.pipeline_transaction():
            known, claims = source_databases(self._warehouse), open_reader(self._warehouse).places.claims
            for name, found in self._pairing.located.claims.items():
                claim = claims.setdefault(name, found)
                claim.kind, claim.common = claim.kind or found.kind, claim.common or found.common
                claim.tables = found.tables | claim.tables
            store_claims(self._warehouse, known, claims)

    def _is_mostly_missing(self, pair: Pair) -> bool:
        """Whether staging has under half of the rows, as when the stream was started first, or a load was killed."""
        half = pair.scan.estimated_rows() // 2 if pair.scan and self.whole else 0
        return pair.staged.count(at_most=half) < half

    def _load(self, pair: Pair, is_new: bool, spare: Sequence[Connection]) -> None:
        """Load a table. The rows that it did not write, or that may have changed, are left as suspects."""
        if scan := pair.scan:
            loaded = load_table(scan, self._rows[pair], spare)
            self.done.written[pair] = loaded.added
            # If no row was written meanwhile, each was met once. If all were added, and as many are left, none is gone.
            if is_new and self.whole and loaded.is_whole and scan.count_if_settled(self._since) == loaded.added:
                self._settled.add(pair)
                return
        self.suspects.search(pair)

    def _repair_suspects(self, pair: Pair) -> None:
        for chunk in self.suspects.of(pair):
            equal = self._repair(pair, [each.key for each in chunk])
            self.suspects.clear(pair, [each.number for each in chunk if each.key in equal])

    def _repair(self, pair: Pair, keys: Sequence[TextKey]) -> set[TextKey]:
        """Make these keys' staged rows equal the source's. Returns the keys that needed no repair."""
        differing: list[TextKey] = []
        gone: list[TextKey] = []
        equal, to_confirm = set(), []
        for key, (theirs, ours) in zip(keys, both_sides(pair, keys), strict=True):
            if are_equal(theirs, ours):
                equal.add(key)
                if theirs and not self.whole:
                    to_confirm.append(key)
            else:
                (differing if theirs else gone).append(key)
        if pair.scan and differing:
            self.done.written[pair] += self._rows[pair].write(pair.scan.rows_with(differing))
        if pair.scan and to_confirm:
            self._rows[pair].write(pair.scan.rows_with(to_confirm), changed=False)
        if gone:
            self._rows[pair].remove(gone)
            self.done.removed[pair] += len(gone)
        return equal

    def _read_recent_rows(self, pair: Pair) -> None:
        if pair.scan and pair not in self._settled:
            read_recent_rows(pair.scan, self._since, lambda: self._rows_at(pair, self._take_cutoff([pair])))

    def _raise_floor(self, pair: Pair) -> None:
        warehouse, table, database = self._warehouse, pair.table, pair.source_database
        for _ in range(_ROUNDS_WITHOUT_LOCK):
            if not self._repair_late_keys(pair):
                break
        # A backlog keeps bringing late keys, so the stream must wait for the last of them.
        with warehouse.pipeline_transaction():
            while self._repair_late_keys(pair):
                pass
            read_floors.raise_floor(warehouse, table, database, self._pairing.located.identity.server)
            doubts.settle_by_read(warehouse, table, database, self._position.envelope_time)
            unconfirmed.forget_table(warehouse, table.name, database)

    def _repair_late_keys(self, pair: Pair) -> bool:
        """Repair the keys whose events came late. Returns whether there were any."""
        keys = read_floors.take_late_keys(self._warehouse, pair.table, pair.source_database)
        if read_floors.EVERY_KEY in keys:
            sweep(self._warehouse, self._run)
            self.suspects.search(pair)
            self._repair_suspects(pair)
        elif keys:
            self._repair(pair, keys)
        return bool(keys)
