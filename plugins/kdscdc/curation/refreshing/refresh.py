"""The full refresh: find what differs with no lock held, then repair it a chunk at a time."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from more_itertools import chunked, unique_everseen

from kdscdc.curation.refreshing import known_drift
from kdscdc.curation.refreshing.backlog import has_rows
from kdscdc.curation.refreshing.drift import Difference, differences
from kdscdc.curation.refreshing.one_pass import build_in_one_pass
from kdscdc.curation.refreshing.refresh_progress import RefreshProgress, progress_id
from kdscdc.curation.refreshing.selection import Portion, Selection, portions
from kdscdc.curation.repairing import repairing
from kdscdc.curation.scopes.starts import Starts
from kdscdc.curation.steps.built import stored_plan
from kdscdc.curation.steps.mending import drop_outdated_steps, refresh_by_steps, split_by_data
from kdscdc.curation.store import registry
from kdscdc.curation.store.statistics import measure_tables
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.store.tenant_access import open_rebuilt
from kdscdc.curation.vetting.trial import require_fit_select, require_sound_select
from kdscdc.curation.writing import set_aside
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.set_aside import Columns, SetAside, Values, keeps_last_good_rows
from kdscdc.curation.writing.writes import Writer, target_transaction
from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import in_time_zone, retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.progress import Track, untracked


def refresh_table(
    table: CuratedTable, selection: Selection, run: Run, attempt: str, track: Track = untracked
) -> Counts:
    """Make the selected rows equal to a recompute. After a failure, the same `attempt` goes on where it stopped."""
    with in_time_zone(table.connection, table.target.timezone):
        return _refresh(table, selection, run, attempt, track)


def _refresh(table: CuratedTable, selection: Selection, run: Run, attempt: str, track: Track) -> Counts:
    stale_since, is_whole = _begin(table), selection == Selection()
    counts = refresh_by_steps(table, run) or (_write_at_once(table, run, wait=None) if is_whole else None)
    if not counts and table.on_trial:
        require_sound_select(table)
        # Now some of its rows may fail.
        counts = split_by_data(table, run, wait=None) if is_whole else None
    if not counts:
        progress = progress_id(attempt, table.target, stale_since, selection)
        counts = _refresh_by_select(table, selection, run, progress, track)
    if is_whole:
        _end_rebuild(table, stale_since)
    return counts


def _refresh_by_select(table: CuratedTable, selection: Selection, run: Run, attempt: str, track: Track) -> Counts:
    connection, target = table.connection, table.target
    progress = RefreshProgress(connection, attempt, target.name)
    finished, counts = progress.finished(), Counts()
    waiting = [portion for portion in portions(table.warehouse, target, selection) if portion not in finished]
    for portion in track(waiting, target.name):
        found = _once_for_each_wide_scope(table, differences(table, portion, selection))
        for chunk in chunked(found, CHUNK_ROWS):
            counts += _repair(table, _starts(table, portion, chunk, selection), run)
        progress.add(portion)
    for source_database in set_aside.source_databases(connection, target):
        # A scope that works again may give no row, and is then no difference.
        scopes = SetAside(connection, target, source_database).longest_untried(most=None)
        counts += _repair(table, Starts(source_database, direct=scopes, repair=True), run)
    progress.forget()
    return counts


def build_table(table: CuratedTable, run: Run, wait: float | None = None) -> Counts | None:
    """Refresh an empty table in one pass. Returns None if it has rows or steps, or if some row fails."""
    if has_rows(table) or stored_plan(table):
        return None
    stale_since = _begin(table)
    if built := _write_at_once(table, run, wait):
        _end_rebuild(table, stale_since)
    return built


def _write_at_once(table: CuratedTable, run: Run, wait: float | None) -> Counts | None:
    """Write all of a target that needs steps, or is empty. If no row fails, its SELECT needs no trial."""
    counts = split_by_data(table, run, wait)
    if not counts and not has_rows(table):
        counts = build_in_one_pass(table, run, wait)
    if counts:
        registry.end_trial(table.connection, table.target)
    return counts


def _begin(table: CuratedTable) -> datetime | None:
    """Measure the inputs and refuse an unfit SELECT. Returns since when the target is stale, if it is."""
    started = registry.registration(table.connection, table.target.name)
    assert started
    measure_tables(table.warehouse, [table.target])
    require_fit_select(table)
    return started.stale_since


def _end_rebuild(table: CuratedTable, stale_since: datetime | None) -> None:
    if stale_since:
        drop_outdated_steps(table)
        registry.mark_rebuilt(table.connection, table.target, stale_since)
    known_drift.forget(table.warehouse, table.target)
    open_rebuilt(table.warehouse, table.target)


def _narrowest(table: CuratedTable, difference: Difference) -> tuple[Columns, Values]:
    """The row's narrowest scope that has an index. What fails is taken by the scope that it fails for."""
    reached, known = [scope.columns for scope in table.target.reached_scopes], difference.scopes(table.target).items()
    return next(each for each in known if each[0] in reached or difference.kind == "failing")


def _once_for_each_wide_scope(table: CuratedTable, found: Iterable[Difference]) -> Iterator[Difference]:
    """The differences, but only one for each tenant whose recompute repairs all its rows."""
    if not keeps_last_good_rows(table.target.scope) or table.target.anchor:
        return iter(found)
    return unique_everseen(found, key=lambda each: _narrowest(table, each))


def _starts(table: CuratedTable, portion: Portion, chunk: list[Difference], selection: Selection) -> Starts:
    starts = Starts(portion.source_database, repair=True)
    # A row may have been moved out of the selection, and is then no difference that says where it is.
    is_placed = table.target.anchor and selection == Selection() and all(each.partition_value for each in chunk)
    for difference in chunk:
        scope, values = _narrowest(table, difference)
        if is_placed:
            starts.placed.add((*values, *(difference.partition_value or ())))
        else:
            starts.direct.setdefault(scope, set()).add(values)
    return starts


@retry_conflicts
def _repair(table: CuratedTable, starts: Starts, run: Run) -> Counts:
    """Recompute and write the rows again, so that a change since the comparison is never rolled back."""
    with target_transaction(table, run, wait=None) as (set_id, waiting):
        writer = Writer.beside(table, set_id, waiting, applied=())
        writer.apply_changes(())
        with repairing(writer):
            writer.apply(starts)
        writer.record(run)
    return writer.counts
