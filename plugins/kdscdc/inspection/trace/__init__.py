"""One row's story, in keys and diagnostics, and never the row's content. Start at `trace`.

`answers.py` reads a key as it was typed, and adds what is known of it where no row has it.
`placements.py` follows the row's `trails.py` through the targets. In each, `effects.py` runs the SELECT with the row
and without it, and `verdicts.py` judges the result.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from psycopg.rows import dict_row

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import has_key, name, names_as_text
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.keys import possible_keys
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Key, as_text
from kdscdc.events.position import Position, as_datetime
from kdscdc.inspection.flawed_rows import columns_lacking, columns_refused
from kdscdc.inspection.health.snapshots import snapshot_remedy
from kdscdc.inspection.health.targets import backlog_remedy
from kdscdc.inspection.quarantine import Quarantined
from kdscdc.inspection.trace.placements import CuratedRow, Placement, TracedRow, place_row
from kdscdc.inspection.trace.remedies import hidden_remedy, unresolved_remedy
from kdscdc.inspection.trace.verdicts import Judgement, Verdict
from kdscdc.intake.landing import split_arrival
from kdscdc.routing import sweeps
from kdscdc.staging.records.landed_events import LandedEvent, landed_events, source_databases_with
from kdscdc.staging.records.outcomes import Outcome
from kdscdc.staging.rules.doubts import is_in_doubt

_QUARANTINED = "Its newest event is quarantined, so it is in no target until a newer one or a replay."
_DISCARDED = "Its newest event could not be stored, and its message was discarded, so it is in no target."
_NEVER_LANDED = "Its newest version could not be stored, and no message of it is kept, so it is in no target."
_UNREAD = {
    "live": Judgement(Verdict.no_effect, "The SELECT reads the history, which has no event of it under a tenant."),
    "unresolved": Judgement(Verdict.unresolved, "It has no tenant yet, so the SELECT does not get it."),
    "ignored": Judgement(Verdict.filtered, "It has no tenant, and its route says that such rows are ignored."),
    "hidden": Judgement(Verdict.hidden, "Its newest event could not be stored, so the SELECT does not get it."),
    "refused": Judgement(
        Verdict.hidden, "The SELECT reads a value of it that could not be stored, so it does not get it."
    ),
    "deleted": Judgement(Verdict.deleted, "It is deleted at the source."),
    "erased": Judgement(Verdict.erased, "It was erased, for good."),
}
"""Why a SELECT does not get a row, by its state in staging."""


@dataclass(frozen=True)
class TracedMessage:
    batch_id: int
    ordinal: int
    landed_at: datetime
    op: str
    source_time: datetime | None
    coordinates: str
    outcome: str


@dataclass(frozen=True)
class Story:
    pipeline: str
    table: str
    source_database: str
    key: str
    state: str
    """live, tenant_unresolved, quarantined, deleted, erased, or hidden with nothing in quarantine."""
    token: str | None
    store: str | None
    tenant: str | None
    """The store, once it counts as a tenant."""
    diagnostic: str | None
    relations: dict[str, dict[str, Any]]
    """The row's own relation and its parent's, by table."""
    messages: list[TracedMessage]
    quarantined: list[Quarantined]
    remedy: str | None
    """For the row itself. Each target has its own."""
    targets: list[Placement]
    curated: list[CuratedRow]
    """The stored rows that it shapes: at most MAX_CURATED_ROWS a target."""


def trace(warehouse: Warehouse, text: str, seconds: float = 60) -> list[Story]:
    """A story for each table and source database that has a row with this key. A target gets so many seconds."""
    connection = warehouse.connection
    with connection.transaction():
        connection.execute("set transaction isolation level repeatable read, read only")
        return [
            _story(warehouse, table, database, key, seconds)
            for table in warehouse.pipeline.tables.values()
            for key in possible_keys(table, text)
            for database in source_databases_with(connection, table, key)
        ]


def _messages(warehouse: Warehouse, table: Table, database: str, key: Key) -> list[TracedMessage]:
    landed = list(landed_events(warehouse, table, database, key))
    query = "select arrival from cdc.quarantine where arrival = any(%(arrivals)s::bigint[])"
    in_quarantine = {each for (each,) in warehouse.execute(query, arrivals=[each.event.arrival for each in landed])}
    return [_message(each, in_quarantine) for each in landed]


def _message(landed: LandedEvent, in_quarantine: Collection[int]) -> TracedMessage:
    event = landed.event
    is_discarded = landed.outcome is Outcome.quarantined and event.arrival not in in_quarantine
    given = (
        msgspec.json.decode(event.coordinates) if event.coordinates and event.position and event.position.placed else {}
    )
    coordinates = " ".join(f"{field}={value}" for field, value in given.items())
    return TracedMessage(
        *split_arrival(event.arrival),
        landed.landed_at,
        event.op,
        as_datetime(event.position.source_time) if event.position else None,
        coordinates or "none",
        "discarded" if is_discarded else landed.outcome.name,
    )


def _story(warehouse: Warehouse, table: Table, database: str, key: Key, seconds: float) -> Story:
    connection, pipeline = warehouse.connection, warehouse.pipeline
    [(stored_state, resolved, position, cells, version, store, stored_key, parent_key, null_in)] = connection.execute(
        f"select _state, _resolved, case when _state = 'deleted' then _delete_position else _position end, "
        f"_cells, _version, {'_store::text' if table.routed else 'null'}, array[{names_as_text(table.key)}], "
        f"array[{names_as_text(table.link)}]::text[], {'_null_in' if table.null_choices else 'null'} "
        f"from {name('staging', table.staging)} "
        f"where {has_key(table.key)} and source_database = %s",
        (*as_text(key), database),
    )
    row = "where key = %s and table_name = %s and source_database = %s and pipeline = %s"
    identity = (list(as_text(key)), table.name, database, pipeline.name)
    quarantined = [Quarantined(*each) for each in connection.execute(f"select * from cdc.quarantined {row}", identity)]
    waits = connection.execute(f"select state, diagnostic, reason from cdc.unresolved_rows {row}", identity).fetchone()
    kept = [each for each in quarantined if each.id]
    messages = _messages(warehouse, table, database, key)
    lacking = columns_lacking(warehouse, table, cells, version) if stored_state == "live" else []
    refused = columns_refused(cells) if stored_state == "live" else []
    doubts = [
        *(
            ["It is in doubt which of its events is the newest."]
            if is_in_doubt(warehouse, table, database, key)
            else []
        ),
        *([f"No event has given its {', '.join(lacking)}, which is null for now."] if lacking else []),
    ]
    state, notes, remedy = stored_state, doubts, None
    if stored_state == "hidden":
        given_up = _DISCARDED if any(each.outcome == "discarded" for each in messages) else _NEVER_LANDED
        state, notes = ("quarantined", [_QUARANTINED, *doubts]) if kept else ("hidden", [given_up, *doubts])
        remedy = hidden_remedy(warehouse, table, database, kept)
    elif waits:
        state, notes = waits[0], [waits[1], *doubts]
        remedy = unresolved_remedy(warehouse, table, database, waits[2], store, parent_key)
    elif refused:
        notes = [f"Its {', '.join(refused)} could not be stored, so it is in no target that reads that.", *doubts]
        remedy = hidden_remedy(warehouse, table, database, kept)
    elif doubts:
        remedy = f"To get the row again, {snapshot_remedy(warehouse, table, database)}"
    if choice := stored_state == "live" and table.null_choices.get(null_in):
        columns = ", ".join(pipeline.tables[null_in].route_columns)
        notes.append(f"It has no tenant, and is {choice}: its route meets null in {null_in}.{columns}.")
    if unfinished := sweeps.unfinished(warehouse):
        notes.append(f"{unfinished[0]}, so this may still change.")
        remedy = " ".join(filter(None, [backlog_remedy(pipeline), remedy]))
    if _has_unstaged_batches(warehouse):
        notes.append("Some landed messages are not staged yet, and one of them may be about this row.")
    unread = _UNREAD["refused" if refused else stored_state]
    if stored_state == "live" and not resolved:
        unread = _UNREAD["ignored" if choice else "unresolved"]
    related = [(table, as_text(key)), *([(table.parent, tuple(parent_key))] if table.parent else [])]
    targets, curated = place_row(warehouse, TracedRow(table, database, tuple(stored_key), unread), seconds)
    return Story(
        pipeline=pipeline.name,
        table=table.name,
        source_database=database,
        key=",".join(as_text(key)),
        state=state,
        token=position and Position.unpack(position).token.hex(),
        store=store,
        tenant=store if resolved and state == "live" else None,
        diagnostic=" ".join(notes) or None,
        relations=dict(found for owner, values in related for found in _relation(connection, owner, database, values)),
        messages=messages,
        quarantined=quarantined,
        remedy=remedy,
        targets=targets,
        curated=curated,
    )


def _has_unstaged_batches(warehouse: Warehouse) -> bool:
    query = "select from cdc.batches where pipeline = %(pipeline)s and staged_at is null limit 1"
    return bool(warehouse.execute(query).rowcount)


def _relation(
    connection: Connection, table: Table, database: str, key: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if table.relation:
        relation, key_matches = name("cdc", table.relation.name), has_key(table.relation.key)
        query = f"select * from {relation} where {key_matches} and source_database = %s"
        for found in connection.cursor(row_factory=dict_row).execute(query, (*key, database)):
            shown = {column: value.hex() if isinstance(value, bytes) else value for column, value in found.items()}
            del shown["source_database"], shown["_business_date"]
            shown.pop("_null_in", None)
            yield f"cdc.{table.relation.name}", shown
