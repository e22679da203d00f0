"""Staging landed messages: have their format decode them, stage the events, and note what became of each message."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from more_itertools import seekable

from kdscdc.changes.sets import OpenSet, open_set
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.garbage import collector_paused
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.events.event import Event, Landed, TableEvents
from kdscdc.intake.landing import batches_of, blank, read_landed
from kdscdc.routing.router import reroute, touch_history
from kdscdc.staging.apply import Pass
from kdscdc.staging.erasing import follow_erased_rows
from kdscdc.staging.evidence import full_snapshots
from kdscdc.staging.records import erasures, quarantine, unknown_columns
from kdscdc.staging.records.outcomes import Outcome, Outcomes, store_outcomes
from kdscdc.staging.records.source_databases import (
    SourceDatabase,
    reader_for,
    source_databases,
    store_claims,
    store_watched,
)
from kdscdc.staging.rules import read_floors
from kdscdc.staging.rules.log_restarts import record_restarts, watch_log
from kdscdc.staging.stage import stage


def stage_batches(warehouse: Warehouse, batch_ids: Sequence[int], run: Run, why: Pass = Pass.FIRST) -> int:
    """Stage those of the batches that are not staged yet, or in a replay all of them. Returns the message count."""

    def read() -> list[Landed]:
        batches = warehouse.execute(
            "select id from cdc.batches where id = any(%(ids)s) and (staged_at is null or %(again)s) order by id",
            ids=list(batch_ids),
            again=why is not Pass.FIRST,
        )
        return [one for (batch_id,) in batches.fetchall() for one in read_landed(warehouse.connection, batch_id)]

    return stage_messages(warehouse, read, run, why)


def stage_quarantined(warehouse: Warehouse, ids: Sequence[int], run: Run, why: Pass = Pass.REPLAY) -> int:
    """Stage quarantine's own copies of these messages. Returns how many it still had."""
    return stage_messages(warehouse, lambda: quarantine.read_messages(warehouse.connection, ids), run, why)


@retry_conflicts
def stage_messages(warehouse: Warehouse, read: Callable[[], list[Landed]], run: Run, why: Pass) -> int:
    """Stage the messages that `read` gives under the pipeline's lock, in one transaction. Returns how many."""
    with collector_paused(), warehouse.pipeline_transaction():
        if landed := read():
            _stage(warehouse, landed, run, why)
    return len(landed)


def _stage(warehouse: Warehouse, landed: Sequence[Landed], run: Run, why: Pass) -> None:
    known = source_databases(warehouse)
    reader = reader_for(warehouse, known)
    by_table = reader.sort(landed)
    store_claims(warehouse, known, reader.places.claims)
    # A replay's set is its own run's, and no part of what the run that landed the batch changed.
    with open_set(warehouse, run, batches_of(landed) if why is Pass.FIRST else []) as changes:
        # Staging has each table decoded in its turn, and `elements` then holds them all.
        tables = seekable(decode() for decode in by_table)
        outcomes = stage(changes, tables, why)
        # Only now has the reader seen all its messages.
        outcomes.refusals |= reader.unread
        _settle(warehouse, landed, outcomes, why)
        # It finds a row's messages by the outcomes that were just stored.
        follow_erased_rows(changes, reader, landed, outcomes)
    if why.has_new_positions:
        _record_log_restarts(warehouse, known, tables.elements())
    full_snapshots.watch(warehouse, tables.elements(), reader.ended_snapshots)
    if why is not Pass.FIRST:
        with open_set(warehouse, run, pending=False) as touched:
            _touch(touched, tables.elements(), outcomes)
    unknown_columns.report(warehouse, reader.unknown_columns)


def _record_log_restarts(
    warehouse: Warehouse, known: Mapping[str, SourceDatabase], tables: Sequence[TableEvents]
) -> None:
    by_log: dict[str, list[Event]] = defaultdict(list)
    for each in tables:
        by_log[each.log] += each.events
    for log, events in by_log.items():
        before = known.get(log, SourceDatabase()).watched
        watched, restarts = watch_log(before, events)
        record_restarts(warehouse, log, restarts)
        if watched != before:
            store_watched(warehouse, log, watched)


def _touch(touched: OpenSet, tables: Sequence[TableEvents], outcomes: Outcomes) -> None:
    """Put every row that a replay names in a set of its own, changed or not, so that its targets are repaired.

    The set is never pending: it is no change, and a live run that took it would hide the repairs.
    """
    for each in tables:
        recording, table = touched.recording(each.source_database), touched.warehouse.pipeline.tables[each.table]
        keys = {event.key for event in each.events if event.key and event.arrival in outcomes.events}
        reroute(recording, table, table.key, keys, touch=True)
        touch_history(recording, table, table.key, list(keys))


def _settle(warehouse: Warehouse, landed: Sequence[Landed], outcomes: Outcomes, why: Pass) -> None:
    """Store each message's outcome, quarantine what was refused, and blank what belongs to erased rows."""
    connection = warehouse.connection
    refused = _judge_refusals(warehouse, landed, outcomes) if outcomes.refusals else []
    quarantined_before = store_outcomes(connection, landed, outcomes)
    if why is not Pass.FIRST:
        quarantine.release(connection, {arrival for arrival, _ in landed} - {arrival for arrival, _ in refused})
    if refused:
        quarantine.keep(warehouse, refused, outcomes, quarantined_before)
    if Outcome.erased in outcomes.by_arrival.values():
        blank(connection, outcomes.arrivals(Outcome.erased))


def _judge_refusals(warehouse: Warehouse, landed: Sequence[Landed], outcomes: Outcomes) -> list[Landed]:
    """Give each refused message its outcome, and return those to quarantine. One may be erased or stale instead."""
    erased_keys, floors, refused = erasures.erased_keys(warehouse), read_floors.stored_floors(warehouse), []
    for arrival, message in landed:
        if (refusal := outcomes.refusals.get(arrival)) and outcomes.by_arrival.get(arrival) is not Outcome.erased:
            unread = arrival not in outcomes.events
            if unread and any(erasures.may_be_about(message, refusal, *erased) for erased in erased_keys):
                outcomes.by_arrival[arrival] = Outcome.erased
            elif unread and read_floors.is_stale(refusal, warehouse.pipeline.tables, floors):
                outcomes.by_arrival[arrival] = Outcome.stale
            else:
                outcomes.by_arrival[arrival] = Outcome.quarantined
                refused.append((arrival, message))
    return refused
