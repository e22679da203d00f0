"""Staging landed messages: staging, relations, routes and the changed-key set, in one transaction."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kdscdc.curation.changed_keys import recording
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.position import Position
from kdscdc.debezium.reader import Event, Reader
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.intake.landing import Message, read_batch, split_arrival
from kdscdc.intake.transport import BatchLimits
from kdscdc.routing.router import Router, warn_of_move
from kdscdc.staging import truncates
from kdscdc.staging.fold import apply
from kdscdc.staging.history import event_id, log_events
from kdscdc.staging.key_changes import Inheritance
from kdscdc.staging.layout import current_layouts
from kdscdc.staging.mirror import Mirror
from kdscdc.staging.outcomes import APPLIED, ERASED, SUPERSEDED, Outcomes, record
from kdscdc.staging.sources import contradicts, read_epochs, watch_log

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    id: int
    messages: int
    bytes: int


def unstaged_batches(connection: Connection, pipeline: str) -> list[Batch]:
    query = (
        "select id, message_count, byte_count from cdc.batches where pipeline = %s and staged_at is null order by id"
    )
    return [Batch(*row) for row in connection.execute(query, (pipeline,))]


def grouped(batches: Sequence[Batch]) -> Iterator[list[int]]:
    """Small batches share a transaction, up to the size of a full one."""
    limits, group, messages, size = BatchLimits(), list[int](), 0, 0
    for batch in batches:
        if group and (messages + batch.messages > limits.messages or size + batch.bytes > limits.bytes):
            yield group
            group, messages, size = [], 0, 0
        group.append(batch.id)
        messages, size = messages + batch.messages, size + batch.bytes
    if group:
        yield group


@retry_conflicts
def stage_batches(
    connection: Connection,
    pipeline: Pipeline,
    batch_ids: Sequence[int],
    run: Run,
    *,
    replay: bool = False,
) -> int:
    """Stage those of the batches that are not staged yet, or with `replay` all of them. Returns the message count."""
    with pipeline_transaction(connection, pipeline.name):
        batches = connection.execute(
            "select id from cdc.batches where id = any(%s) and (staged_at is null or %s) order by id",
            (list(batch_ids), replay),
        ).fetchall()
        messages = [message for (batch_id,) in batches for message in read_batch(connection, batch_id)]
        stage_messages(connection, pipeline, messages, run, replay)
    return len(messages)


def stage_messages(
    connection: Connection, pipeline: Pipeline, messages: Sequence[Message], run: Run, replay: bool
) -> None:
    """Apply messages, in landing order, inside the pipeline's transaction.

    A replay puts every row that the messages name in the changed-key set, changed or not, so that targets are repaired.
    """
    if not messages:
        return
    layouts = current_layouts(connection, pipeline)
    reader = pipeline.reader(read_epochs(connection, pipeline.name))
    floors = truncates.stored_floors(connection, pipeline.name)
    outcomes = Outcomes()
    # A replay's set is its own run's scope, and no part of the scope of the run that landed the batch.
    batch_ids = [] if replay else sorted({split_arrival(arrival)[0] for arrival, _ in messages})
    events = _read(reader, messages, outcomes)
    with recording(connection, pipeline.name, run, batch_ids) as set_id:
        for source, tables in events.items():
            router = Router(connection, pipeline, source, set_id)
            suspects: set[Position] = set()
            for name, table in pipeline.tables.items():
                if name in tables:
                    mirror = Mirror(router, table, layouts[name])
                    floor = floors.get((source, name))
                    suspects |= _stage_table(mirror, reader, tables[name], floor, outcomes.letters, replay)
            positions = (event.position for found in tables.values() for event in found if event.position)
            watch_log(connection, pipeline.name, source, positions, suspects)
    if replay:
        _touch(connection, pipeline, events, run)
    record(connection, pipeline.name, messages, outcomes, replay)
    _report_unknown_columns(connection, pipeline.name, reader)


def _read(reader: Reader, messages: Sequence[Message], outcomes: Outcomes) -> dict[str, dict[str, list[Event]]]:
    """The events, by source database and table."""
    events: dict[str, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for arrival, body in messages:
        try:
            event = reader.read(body)
        except RefusedError as refusal:
            outcomes.refusals[arrival] = refusal.with_traceback(None)
            continue
        if event:
            event.arrival = arrival
            events[event.source_database][event.table].append(event)
            outcomes.events[arrival] = event
            if event.refusal:
                outcomes.refusals[arrival] = event.refusal
    return events


def _stage_table(
    mirror: Mirror, reader: Reader, events: list[Event], floor: Event | None, letters: dict[int, int], replay: bool
) -> set[Position]:
    """Returns the positions that suggest a restarted log."""
    table, width = mirror.table, len(mirror.columns)
    if found := [event for event in events if event.op == "t"]:
        stored_floor, floor = floor, truncates.raise_floor(mirror, floor, found)
        letters |= {event.arrival: APPLIED if event is floor else SUPERSEDED for event in found}
        events = [event for event in events if event.op != "t"]
        if floor and floor is not stored_floor:
            truncates.sweep(mirror, floor)

    rows = mirror.read({event.key: None for event in events})
    fills = Inheritance(mirror, reader, events).fills(rows)
    rows |= mirror.read({fill.key for fill in fills} - rows.keys())
    if floor:
        for row in rows.values():
            if row.state != "erased":
                apply(row, floor, width)

    suspects = set()
    store = mirror.columns.index(table.tenant) if table.tenant and table.relation else None
    for event in events:
        row = rows[event.key]
        earlier = row.newest
        if row.state == "erased":
            letters[event.arrival] = ERASED
        elif apply(row, event, width):
            letters[event.arrival] = APPLIED
            # The router warns of a move from the stored row. One inside the batch shows only here.
            if store is not None and earlier and event.values and not row.ctid:
                old, new = earlier.values[store], event.values[store]
                if old != new:
                    warn_of_move(table, row.key, old, new)
        else:
            letters[event.arrival] = SUPERSEDED
            winner = row.delete_position if row.state == "deleted" else row.position
            if event.position and winner and contradicts(event.position, winner):
                suspects.add(event.position)
    for fill in fills:
        if rows[fill.key].state != "erased":
            apply(rows[fill.key], fill, width)

    mirror.write([row for row in rows.values() if row.changed])
    if table.history:
        log_events(mirror.router, table, (event for event in events if letters[event.arrival] != ERASED), replay)
    return suspects


def _touch(connection: Connection, pipeline: Pipeline, events: dict[str, dict[str, list[Event]]], run: Run) -> None:
    """Nothing changed in these rows, so they are the replay's own work and no backlog for live runs."""
    with recording(connection, pipeline.name, run, pending=False) as set_id:
        for source, tables in events.items():
            router = Router(connection, pipeline, source, set_id)
            for name, found in tables.items():
                table = pipeline.tables[name]
                router.reroute(table, table.key, {event.key for event in found if event.key}, touch=True)
                logged = {(*event.key, event_id(event)) for event in found if table.history and event.values}
                router.touch_log(table, (*table.key, "event_id"), list(logged))


def _report_unknown_columns(connection: Connection, pipeline: str, reader: Reader) -> None:
    for table, column in sorted(reader.unknown_columns)[:100]:
        statement = "insert into cdc.unknown_columns values (%s, %s, %s) on conflict do nothing"
        if connection.execute(statement, (pipeline, table, column)).rowcount:
            log.warning(
                "The source has a column %s.%s that is not declared, so it is ignored. "
                "To keep it, declare it, then run `kdscdc db upgrade` and `kdscdc replay`.",
                table,
                column,
            )
