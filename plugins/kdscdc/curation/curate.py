"""Bringing one target up to date with changed-key sets."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec
import tenacity

from kdscdc.changes import sets
from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.curation.refreshing import known_drift
from kdscdc.curation.refreshing.backlog import is_cheap_to_build
from kdscdc.curation.refreshing.refresh import build_table, refresh_table
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.curation.replaying import repair_keys
from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.scopes.share import Share
from kdscdc.curation.scopes.turn import Turn, turns_of
from kdscdc.curation.scopes.waiting import Waiting, waiting_for
from kdscdc.curation.steps import choice
from kdscdc.curation.steps.building import split_target
from kdscdc.curation.steps.built import BuiltPlan, kept_plan
from kdscdc.curation.steps.failures import StepsError, give_up_steps
from kdscdc.curation.steps.keeping import Keeper
from kdscdc.curation.store import steps
from kdscdc.curation.store.statistics import measure_tables
from kdscdc.curation.store.tables import CuratedTable, open_table
from kdscdc.curation.vetting.trial import require_sound_select
from kdscdc.curation.writing import journal
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.writes import Writer, target_transaction
from kdscdc.db.connection import Connection, in_time_zone, retry_conflicts
from kdscdc.db.garbage import collector_paused
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.plans import Plan
from kdscdc.declarations.targets import Target
from kdscdc.errors import AwaitsEditError, SwappedError

logger = logging.getLogger(__name__)

FEWEST_KEYS_TO_MEASURE = 200
"""Tables that grow by fewer keys at a time are still small when autovacuum comes to analyze them."""
FEWEST_KEYS_OF_A_BACKLOG = 10_000
"""With so many keys pending, a target that is empty may be built in one pass."""


@dataclass
class Curated:
    counts: Counts = field(default_factory=Counts)
    statements: dict[str, None] = field(default_factory=dict)
    """The distinct statements that ran, in order."""
    still_pending: set[int] = field(default_factory=set)
    still_deferred: set[int] = field(default_factory=set)
    """Pages of scopes."""
    is_last: bool = False
    """Whether it has applied all that later turns would."""
    further_plan: Plan | None = None
    """The steps that the work has shown it to need."""


def curate(
    warehouse: Warehouse,
    target: Target,
    changed: ChangedKeys,
    run: Run,
    wait: float | None = None,
    *,
    keys_are_lost: bool = False,
) -> Curated:
    """Apply a run's changed keys, and some other pending sets and deferred scopes. A failure leaves all pending.

    If the run's keys are lost to retention, a refresh of the whole target repairs their rows.
    For a replay, call `curate_replay`.
    """
    return _on_table(warehouse, target, run, wait, lambda table: _apply(table, changed, run, wait, keys_are_lost))


@tenacity.retry(retry=tenacity.retry_if_exception_type(SwappedError), stop=tenacity.stop_after_attempt(3), reraise=True)
def _on_table(
    warehouse: Warehouse, target: Target, run: Run, wait: float | None, work: Callable[[CuratedTable], Curated]
) -> Curated:
    """Do the work on the edition of the target that its table follows, in its time zone, and record any failure."""
    with journal.recorded_failures(warehouse.connection, target, run):
        try:
            table = open_table(warehouse, target, wait)
        except AwaitsEditError as error:
            logger.info("%s", error)
            return Curated()
        with in_time_zone(table.connection, table.target.timezone):
            return work(table)


def _apply(table: CuratedTable, changed: ChangedKeys, run: Run, wait: float | None, keys_are_lost: bool) -> Curated:
    connection, target, total = table.connection, table.target, Curated()
    if target.upstream:
        # The targets that it reads made their sets after the run's keys were taken.
        later = set(sets.pending_sets_of_run(connection, target, run)) - set(changed.set_ids)
        changed = msgspec.structs.replace(changed, set_ids=[*changed.set_ids, *sorted(later)])
    pending_keys = sum(sets.pending_sets(connection, target).values())
    if pending_keys >= FEWEST_KEYS_TO_MEASURE:
        measure_tables(table.warehouse, [target])
    require_sound_select(table)
    is_backlog = pending_keys >= FEWEST_KEYS_OF_A_BACKLOG
    if is_backlog and is_cheap_to_build(table, pending_keys) and (built := build_table(table, run, wait)):
        return Curated(built)
    if keys_are_lost or _are_past_retention(connection, changed):
        logger.info("This run's keys are past retention, so all of %s is refreshed", target.name)
        total.counts = refresh_table(table, Selection(), run, Run().run_id)
    for turn in turns_of(changed, takes_more=True):
        done = _curate(table, turn, run, wait)
        if done.further_plan and (counts := split_target(table, done.further_plan, run, wait)):
            done = Curated(done.counts + counts, done.statements, is_last=True)
        total = replace(done, counts=total.counts + done.counts, statements=total.statements | done.statements)
        if done.is_last:
            break
    return total


def _are_past_retention(connection: Connection, changed: ChangedKeys) -> bool:
    return changed.changes is None and not sets.are_kept(connection, changed.set_ids)


@retry_conflicts
def _curate(table: CuratedTable, turn: Turn, run: Run, wait: float | None) -> Curated:
    connection, target = table.connection, table.target
    measured = choice.measured_tables(target)
    with collector_paused(), target_transaction(table, run, wait, measured) as (own_set, waiting):
        if awaits_remapping(table.warehouse, target):
            logger.info("%s reads company_id from another target, so it waits for the mapping's sweep", target.name)
            return Curated()
        if built := kept_plan(table, waiting.steps):
            try:
                return _by_steps(
                    Writer.by_steps(table, own_set, waiting), built, turn.with_all(waiting.sets), waiting, run
                )
            except StepsError as error:
                give_up_steps(table, error)
                waiting = waiting_for(connection, target)
        return _by_select(Writer.beside(table, own_set, waiting, turn.applied(waiting.sets)), turn, waiting, run)


def _by_steps(writer: Writer, built: BuiltPlan, turn: Turn, waiting: Waiting, run: Run) -> Curated:
    # The clock can change a row of the target, and none of its terms.
    keeper = Keeper(writer, built, turn.repairs(waiting.sets) or bool(writer.table.target.select.clock))
    is_by_key = keeper.apply(turn.changes(writer.table, waiting.sets), sum(waiting.sets.values()))
    done = replace(_finish(writer, turn, waiting, run), is_last=True)
    return replace(done, further_plan=choice.plan_by_cost(writer, built.plan, waiting)) if is_by_key else done


def _by_select(writer: Writer, turn: Turn, waiting: Waiting, run: Run) -> Curated:
    table, share = writer.table, Share(writer.table, waiting.pages)
    writer.start_new_databases()
    writer.apply_changes(turn.changes(table, waiting.sets), repair=turn.repairs(waiting.sets), share=share)
    share.close()
    for starts, scope, chunk in share.of_deferred() if turn.takes_more else ():
        writer.apply_chunk(starts, scope, chunk)
    writer.retry_set_aside()
    if waiting.steps and waiting.steps.build:
        steps.drop_steps(table.connection, table.target.name)  # They are outdated.
    done = replace(_finish(writer, turn, waiting, run), still_deferred=set(share.pages_left()))
    return replace(done, further_plan=choice.plan_by_cost(writer, None, waiting))


def _finish(writer: Writer, turn: Turn, waiting: Waiting, run: Run) -> Curated:
    connection, applied = writer.table.connection, turn.applied(waiting.sets)
    with connection.pipeline():
        writer.record(run)
        sets.mark_applied(connection, writer.table.target, applied)
    return Curated(writer.counts, writer.statements, waiting.sets.keys() - set(applied))


def curate_replay(warehouse: Warehouse, target: Target, changed: ChangedKeys, run: Run) -> Curated:
    """Repair the rows that a replay's keys reach. A backlog goes first, so that no repair has much to catch up on."""
    counts = drain(warehouse, target, run)
    if _are_past_retention(warehouse.connection, changed):
        done = curate(warehouse, target, changed, run, keys_are_lost=True)
    else:
        done = _on_table(warehouse, target, run, None, lambda table: Curated(*repair_keys(table, changed, run)))
    known_drift.look_again(warehouse, target)
    return replace(done, counts=counts + done.counts)


def drain(warehouse: Warehouse, target: Target, run: Run) -> Counts:
    """Apply all that is pending now, whatever the target's window. It does not chase what arrives meanwhile."""
    done = curate(warehouse, target, ChangedKeys(), run)
    counts, waiting = done.counts, done.still_pending
    while waiting:
        done = curate(warehouse, target, ChangedKeys(), run)
        counts, waiting = counts + done.counts, waiting & done.still_pending
    waiting = done.still_deferred
    while waiting:
        done = curate(warehouse, target, ChangedKeys(), run)
        counts, waiting = counts + done.counts, waiting & done.still_deferred
    return counts
