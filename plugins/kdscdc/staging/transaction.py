"""What staging does with some messages: rows, relations, routes and the changed-key set, in one transaction."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kdscdc.changes.sets import OpenSet, open_set
from kdscdc.db.meanwhile import Work
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.debezium.event import Event
from kdscdc.debezium.places import Place
from kdscdc.intake.at_hand import AtHand
from kdscdc.intake.landing import Landed, arrivals_by_batch, batches_of, blank
from kdscdc.routing.router import reroute, touch_history
from kdscdc.staging import erasures, full_snapshots, quarantine, read_floors, truncates, unknown_columns
from kdscdc.staging.apply import Pass, TableStep
from kdscdc.staging.erasing import follow_erased_rows
from kdscdc.staging.events import BatchEvents
from kdscdc.staging.history import event_ids
from kdscdc.staging.layout import current_layouts
from kdscdc.staging.log_restarts import Sighting, Watched, record_restarts, watch_log
from kdscdc.staging.lookahead import Lookahead
from kdscdc.staging.outcomes import Outcome, Outcomes, store_outcomes
from kdscdc.staging.rows import StagedRows
from kdscdc.staging.source_databases import SourceDatabase, reader_for, source_databases, store_claims, store_watched
from kdscdc.staging.sweeping import truncate_moved_rows
from kdscdc.staging.unstorable import apply_carefully


class Transaction:
    """Under the pipeline's lock."""

    def __init__(
        self,
        warehouse: Warehouse,
        landed: Sequence[Landed],
        run: Run,
        why: Pass = Pass.FIRST,
        at_hand: AtHand | None = None,
    ) -> None:
        """Messages that are `at_hand` may not have landed yet."""
        self._warehouse, self._run, self._why, self._at_hand = warehouse, run, why, at_hand
        self._known = source_databases(warehouse)
        self._events = BatchEvents(reader_for(warehouse, self._known), landed)

    def stage(self, carefully: bool = False) -> None:
        warehouse, events, outcomes = self._warehouse, self._events, self._events.outcomes
        is_first = self._why is Pass.FIRST
        store_claims(warehouse, self._known, events.reader.places.claims)
        lookahead = Lookahead(events, self._prepare_the_end(), frees_content=is_first)
        # A replay's set is its own run's, and no part of what the run that landed the batch changed.
        with open_set(warehouse, self._run, batches_of(events.landed) if is_first else []) as changes:
            for step, prepared in lookahead.ready(self._steps(changes, lookahead)):
                if carefully:
                    apply_carefully(step, step.truncate(prepared.events))
                else:
                    step.apply(step.truncate(prepared.events), prepared)
            truncate_moved_rows(changes)
            if self._at_hand:
                self._at_hand.wait_until_landed()
            _settle(warehouse, events.landed, outcomes, self._why)
            follow_erased_rows(changes, events.landed, outcomes)
        self._store_sightings()
        full_snapshots.watch(warehouse, self._snapshot_signs, events.reader.ended_snapshots)
        if not is_first:
            with open_set(warehouse, self._run, pending=False) as touched:
                _touch(touched, events, outcomes)
        unknown_columns.report(warehouse, events.reader.unknown_columns)

    def _steps(self, changes: OpenSet, lookahead: Lookahead) -> dict[Place, TableStep]:
        warehouse, steps = self._warehouse, {}
        layouts, floors = current_layouts(warehouse), truncates.stored_floors(warehouse)
        reads = read_floors.stored_floors(warehouse)
        for place in self._events.places:
            table, database = warehouse.pipeline.tables[place.shape.name], place.source_database
            recording = replace(changes.recording(database), meanwhile=lookahead.work)
            staged = StagedRows(recording, table, layouts[table.name])
            floor, read_floor = floors.get((database, table.name)), reads.get((database, table.name))
            steps[place] = TableStep(staged, place.log, floor, self._events.outcomes, self._why, read_floor)
        return steps

    def _prepare_the_end(self) -> Work:
        """Once every table is decoded. Nothing then needs the content of an event that has been applied."""
        if self._at_hand:
            self._at_hand.start_landing()
        for batch in arrivals_by_batch(self._events.landed):
            self._events.outcomes.sum_up(batch)
            yield
        _ = self._sightings
        yield
        _ = self._snapshot_signs
        yield

    @functools.cached_property
    def _snapshot_signs(self) -> dict[Place, full_snapshots.Signs]:
        return {place: full_snapshots.Signs.among(found) for place, found in self._events}

    @functools.cached_property
    def _sightings(self) -> dict[str, Sighting]:
        # Replayed events were watched before, and would only blur when a restart was.
        if self._why not in (Pass.FIRST, Pass.NEW_EPOCH):
            return {}
        by_log: dict[str, list[list[Event]]] = defaultdict(list)
        for place, found in self._events:
            by_log[place.log].append(found)
        return {log: watch_log(self._watched(log), itertools.chain(*parts)) for log, parts in by_log.items()}

    def _watched(self, log: str) -> Watched:
        return self._known.get(log, SourceDatabase()).watched

    def _store_sightings(self) -> None:
        for log, sighting in self._sightings.items():
            record_restarts(self._warehouse, log, sighting.restarts)
            if sighting.watched != self._watched(log):
                store_watched(self._warehouse, log, sighting.watched)


def _touch(touched: OpenSet, events: BatchEvents, outcomes: Outcomes) -> None:
    """Put every row that a replay names in a set of its own, changed or not, so that its targets are repaired."""
    for place, found in events:
        recording, table = touched.recording(place.source_database), touched.warehouse.pipeline.tables[place.shape.name]
        stored = [event for event in found if event.key and event.arrival in outcomes.events]
        reroute(recording, table, table.key, {event.key for event in stored}, touch=True)
        in_history = {(*each.key, id_) for each in stored if table.history and each.values for id_ in event_ids(each)}
        touch_history(recording, table, (*table.key, "event_id"), list(in_history))


def _settle(warehouse: Warehouse, landed: Sequence[Landed], outcomes: Outcomes, why: Pass) -> None:
    """Store each message's outcome, quarantine what was refused, and blank what belongs to erased rows."""
    connection = warehouse.connection
    refused = _refused(warehouse, landed, outcomes) if outcomes.refusals else []
    quarantined_before = store_outcomes(connection, landed, outcomes)
    if why is not Pass.FIRST:
        quarantine.release(connection, {arrival for arrival, _ in landed} - {arrival for arrival, _ in refused})
    if refused:
        quarantine.keep(warehouse, refused, outcomes, quarantined_before)
    if Outcome.erased in outcomes.by_arrival.values():
        blank(connection, outcomes.arrivals(Outcome.erased))


def _refused(warehouse: Warehouse, landed: Sequence[Landed], outcomes: Outcomes) -> list[Landed]:
    """The messages to quarantine. One that may be about an erased row is erased instead."""
    erased_keys, refused = erasures.erased_keys(warehouse), []
    for arrival, message in landed:
        if (refusal := outcomes.refusals.get(arrival)) and outcomes.by_arrival.get(arrival) is not Outcome.erased:
            unread = arrival not in outcomes.events
            if unread and any(erasures.may_be_about(message, refusal, *erased) for erased in erased_keys):
                outcomes.by_arrival[arrival] = Outcome.erased
            else:
                outcomes.by_arrival[arrival] = Outcome.quarantined
                refused.append((arrival, message))
    return refused
