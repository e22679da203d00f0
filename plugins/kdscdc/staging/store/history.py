"""A table's history: every distinct event but deletes."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Literal

from kdscdc.changes.sets import Recording, record_images
from kdscdc.db.bound_rows import bind_rows, given
from kdscdc.db.connection import Connection
from kdscdc.db.quoting import has_key, name
from kdscdc.db.statements import Statements
from kdscdc.db.write_queue import Send
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, Gap, Key, as_text
from kdscdc.events.position import Epoch, Position, as_datetime, token_with_epoch_in_sql
from kdscdc.routing.router import touch_history
from kdscdc.staging.rules.cells import REFUSED

_sql = Statements(__file__)
_OP_AND_EPOCH = len("u00")


OnConflict = Literal["keep", "fill_in", "correct"]
"""What to do with an event that the history has: nothing, fill its nulls, or write it anew."""


def event_ids(event: Event) -> tuple[str, str]:
    """An event's id, and the one that it takes if another event has that.

    With no coordinates, a dash follows the op.
    """
    position = event.position
    assert position
    if not position.placed:
        return (f"{event.op}-{position.source_time:x}-{position.digest:x}",) * 2
    plain = event.op + position.token.hex()
    return plain, f"{plain}-{position.digest:x}"


def add_events(
    recording: Recording, table: Table, events: Sequence[Event], on_conflict: OnConflict, send: Send
) -> None:
    """Add those of the events that have a row's values."""
    columns, first_digests, distinct = list(table.columns), dict[tuple[Key, str], int](), {}
    for event in _without_twins(events):
        if event.values and not event.hides and (at := event.position):
            plain, longer = event_ids(event)
            first = first_digests.setdefault((event.key, plain), at.digest)
            cells = _refused_cells(columns, event) if event.refusal else None
            row = (*event.values, cells, plain, longer, at.digest, first, at.source_time, at.envelope_time)
            # With no epoch, in which two deliveries of one event may differ.
            distinct[event.key, longer[_OP_AND_EPOCH:] if at.placed else longer] = row
    if distinct:
        parameters = bind_rows("v", distinct.values(), table.columns.values())
        statement = _add_statement(recording.pipeline, table, on_conflict)
        send(partial(recording.execute, statement, parameters, by_key=True))


def _without_twins(events: Sequence[Event]) -> Sequence[Event]:
    """The events, less each change that came from Debezium and is among them from a slot too."""

    def change(event: Event, at: Position) -> tuple[Key, bytes | None, int]:
        return event.key, at.own_lsn, at.source_time // 1000

    if len({event.position.by_commit for event in events if event.position}) < 2:
        return events
    placed = [(event, event.position) for event in events if event.position and event.values]
    of_slot = {change(event, at) for event, at in placed if at.by_commit}
    return [event for event, at in placed if at.by_commit or change(event, at) not in of_slot]


def _refused_cells(columns: list[str], event: Event) -> dict[str, str | None]:
    return {columns[index]: REFUSED.pack() for index, gap in event.gaps.items() if gap is Gap.REFUSED}


@lru_cache(256)
def _add_statement(pipeline: Pipeline, table: Table, on_conflict: OnConflict) -> str:
    types = [*table.columns.values(), "jsonb", "text", "text", "bigint", "bigint", "bigint", "bigint"]
    return statement_adding(pipeline, table, on_conflict, given("v", types))


def statement_adding(pipeline: Pipeline, table: Table, on_conflict: OnConflict, events: str) -> str:
    """`events` is a subquery with the columns that add.sql names."""
    carried = pipeline.carried(pipeline.history_of(table))
    copied = {column: column for column in (*table.columns, "_cells")} | (
        {"_store": table.tenant} if table.tenant else {}
    )
    return _sql(
        "add",
        table=table,
        events=events,
        copied=copied,
        on_conflict="do nothing" if on_conflict == "keep" else _sql(on_conflict, table=table, copied=copied),
        # Only for `before` does an append-only target change a row that it has.
        side="new" if on_conflict == "keep" else "before",
        carried=carried,
        record=record_images(carried.input.name, carried.names),
    )


def renumber(recording: Recording, table: Table, since: datetime, epochs: Sequence[Epoch]) -> None:
    """Give events the id that they have in their new epoch, so that their replay adds no second copy."""
    carried = recording.pipeline.carried(recording.pipeline.history_of(table))
    token = token_with_epoch_in_sql("substr(h._event_id, 2)", "e.epoch")
    record = record_images(carried.input.name, carried.names)
    starts = [as_datetime(epoch.since) for epoch in epochs]
    statement = _sql("renumber", table=table, token=token, carried=carried, record=record)
    recording.execute(statement, {"since": since, "epochs": starts, "sent": [epoch.sent_since for epoch in epochs]})


def count_events(connection: Connection, table: Table, key: Key, source_databases: Sequence[str]) -> int:
    query = (
        f"select from {name('staging', table.history_table)} where {has_key(table.key)} and source_database = any(%s)"
    )
    return connection.execute(query, (*as_text(key), list(source_databases))).rowcount


def remove_events(recording: Recording, table: Table, key: Key) -> None:
    touch_history(recording, table, table.key, [key])
    recording.connection.execute(
        f"delete from {name('staging', table.history_table)} where {has_key(table.key)} and source_database = %s",
        (*as_text(key), recording.source_database),
    )
