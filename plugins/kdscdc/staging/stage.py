"""Staging landed messages: staging, relations, routes and the changed-key set, in one transaction."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kdscdc.curation.changed_keys import recording
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.debezium.position import Position
from kdscdc.debezium.reader import Reader
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.intake.landing import Message, read_batch, split_arrival
from kdscdc.intake.transport import BatchLimits
from kdscdc.routing.router import Router
from kdscdc.staging import truncates
from kdscdc.staging.apply import stage_table
from kdscdc.staging.events import BatchEvents
from kdscdc.staging.history import event_id
from kdscdc.staging.layout import current_layouts
from kdscdc.staging.mirror import Mirror
from kdscdc.staging.outcomes import Outcomes, record
from kdscdc.staging.sources import read_epochs, watch_log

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


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A batch makes many objects and no cycles. Searching them for cycles would take a third of Python's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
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
    events = BatchEvents(reader, messages, list(pipeline.tables), outcomes)
    with recording(connection, pipeline.name, run, batch_ids) as set_id:
        for source, tables in events.tables.items():
            router = Router(connection, pipeline, source, set_id, meanwhile=events.decode_next)
            suspects: set[Position] = set()
            for name in tables:
                mirror, floor = Mirror(router, pipeline.tables[name], layouts[name]), floors.get((source, name))
                suspects |= stage_table(mirror, reader, events.of(source, name), floor, outcomes.letters, replay)
            positions = (event.position for name in tables for event in events.of(source, name) if event.position)
            watch_log(connection, pipeline.name, source, positions, suspects)
    if replay:
        _touch(connection, pipeline, events, run)
    record(connection, pipeline.name, messages, outcomes, replay)
    _report_unknown_columns(connection, pipeline.name, reader)


def _touch(connection: Connection, pipeline: Pipeline, events: BatchEvents, run: Run) -> None:
    """Nothing changed in these rows, so they are the replay's own work and no backlog for live runs."""
    with recording(connection, pipeline.name, run, pending=False) as set_id:
        for source, tables in events.tables.items():
            router = Router(connection, pipeline, source, set_id)
            for name in tables:
                table, found = pipeline.tables[name], events.of(source, name)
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
