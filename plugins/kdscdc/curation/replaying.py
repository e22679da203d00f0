"""Repairing the rows that a replay names. None of that is left to the live runs, so the replay can count it all."""

import tempfile
from collections.abc import Iterable
from typing import IO

import msgspec
from more_itertools import chunked

from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.curation.repairing import repairing
from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.scopes.deferred import DeferredPage, Entry
from kdscdc.curation.scopes.scope import ScopeKey, chunk_size
from kdscdc.curation.scopes.share import Share
from kdscdc.curation.scopes.starts import Starts
from kdscdc.curation.scopes.turn import Turn, turns_of
from kdscdc.curation.scopes.waiting import Waiting, waiting_for
from kdscdc.curation.steps.built import kept_plan, stored_plan
from kdscdc.curation.steps.failures import StepsError, all_or_nothing, give_up_steps
from kdscdc.curation.steps.keeping import Keeper
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.set_aside import SetAside
from kdscdc.curation.writing.writes import Writer, target_transaction
from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from kdscdc.lineage.results import Scope


class _OwnShare(Share):
    """A share whose surplus waits in a file of this process. If that dies, its retry finds the same scopes again."""

    def __init__(self, table: CuratedTable, later: IO[bytes]) -> None:
        super().__init__(table, earlier_pages=[])
        self._later = later

    def _defer(self, starts: Starts, scope: Scope, entries: Iterable[Entry]) -> None:
        for some in chunked(entries, CHUNK_ROWS):
            page = DeferredPage(starts.source_database, scope.columns, True, some)
            self._later.write(msgspec.json.encode(page) + b"\n")

    def _split(self, starts: Starts, scope: Scope, wide: ScopeKey) -> bool:
        # Splitting takes a scope off the list of those set aside, which only lasting pages make up for.
        aside = SetAside(self._connection, self._target, starts.source_database)
        return wide.values not in aside.causes(scope.columns) and super()._split(starts, scope, wide)


def repair_keys(table: CuratedTable, changed: ChangedKeys, run: Run) -> tuple[Counts, dict[str, None]]:
    """Recompute all that these keys reach. Returns what was written, and the distinct statements that ran."""
    if awaits_remapping(table.warehouse, table.target):
        raise KdscdcError(f"Target {table.target.name} waits for a change of the mapping. Replay again after that.")
    counts, statements = Counts(), dict[str, None]()
    with tempfile.TemporaryFile() as later:
        for turn in turns_of(changed, takes_more=False):
            writer = _repair_turn(table, turn, run, later)
            counts, statements = counts + writer.counts, statements | writer.statements
        later.seek(0)
        for line in later:
            counts += _repair_page(table, msgspec.json.decode(line, type=DeferredPage), run)
    return counts, statements


@retry_conflicts
def _repair_turn(table: CuratedTable, turn: Turn, run: Run, later: IO[bytes]) -> Writer:
    with target_transaction(table, run, wait=None) as (set_id, waiting):
        writer = _by_steps(table, set_id, waiting, turn) or _by_select(table, set_id, turn, later)
        writer.record(run)
    return writer


def _by_steps(table: CuratedTable, set_id: int | None, waiting: Waiting, turn: Turn) -> Writer | None:
    """Repair by the target's steps. None if it has none, or if they fail."""
    if not (built := kept_plan(table, waiting.steps)):
        return None
    writer = Writer.by_steps(table, set_id, waiting)
    try:
        with all_or_nothing(writer), repairing(writer, built):
            # What was pending may have had the steps built anew.
            Keeper(writer, stored_plan(table) or built, repair=True).apply(turn.changes(table, {}), pending_keys=0)
    except StepsError as error:
        give_up_steps(table, error)
        return None
    return writer


def _by_select(table: CuratedTable, set_id: int | None, turn: Turn, later: IO[bytes]) -> Writer:
    writer = Writer.beside(table, set_id, waiting_for(table.connection, table.target), applied=())
    with repairing(writer):
        writer.apply_changes(turn.changes(table, {}), repair=True, share=_OwnShare(table, later))
        writer.retry_set_aside()
    return writer


@retry_conflicts
def _repair_page(table: CuratedTable, page: DeferredPage, run: Run) -> Counts:
    scope = next(each for each in table.target.scopes if each.columns == page.scope)
    with target_transaction(table, run, wait=None) as (set_id, waiting):
        writer = Writer.beside(table, set_id, waiting, applied=())
        with repairing(writer):
            for some in chunked(page.entries, chunk_size(scope)):
                writer.apply_chunk(Starts(page.source_database, repair=True), scope, [ScopeKey(*each) for each in some])
        writer.record(run)
    return writer.counts
