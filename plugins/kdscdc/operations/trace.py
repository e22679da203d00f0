"""One row's story, in keys and diagnostics. It never holds the row's content."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from psycopg.rows import dict_row

from kdscdc.curation.changed_keys import Change
from kdscdc.curation.layout import Stored, registration
from kdscdc.curation.scope import Seeds, scope_chunks
from kdscdc.db.connection import Connection, use_indexes
from kdscdc.db.statements import columnar, name
from kdscdc.debezium.position import token_of
from kdscdc.debezium.reader import Event, Key
from kdscdc.declarations.keys import parse_key
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Input, Table
from kdscdc.errors import KdscdcError
from kdscdc.intake.landing import Landed, split_arrival
from kdscdc.operations.quarantine import Quarantined
from kdscdc.operations.rows import has_key, landed_events, sources_with_row
from kdscdc.staging.key_changes import as_text
from kdscdc.staging.outcomes import NAMES
from kdscdc.staging.sources import as_datetime

MAX_CURATED_ROWS = 20
_COORDINATES = ("sequence", "lsn", "file", "pos", "row", "commit_lsn", "change_lsn", "event_serial_no")


@dataclass(frozen=True)
class TracedMessage:
    batch_id: int
    ordinal: int
    landed_at: datetime
    op: str
    source_time: datetime
    coordinates: str
    outcome: str


@dataclass(frozen=True)
class CuratedRow:
    target: str
    key: str
    tenant: str | None


@dataclass(frozen=True)
class Story:
    pipeline: str
    table: str
    source_database: str
    key: str
    state: str
    """live, tenant_unresolved, quarantined, deleted or erased."""
    token: str | None
    store: str | None
    tenant: str | None
    """The store, once it counts as a tenant."""
    diagnostic: str | None
    relations: dict[str, dict[str, Any]]
    """The row's own relation and its parent's, by table."""
    messages: list[TracedMessage]
    quarantined: list[Quarantined]
    curated: list[CuratedRow]
    """The rows that a change to this one recomputes: at most MAX_CURATED_ROWS a target."""


def trace(connection: Connection, pipeline: Pipeline, text: str) -> list[Story]:
    """A story for each table and source database that has a row with this key."""
    stories = []
    landed: dict[tuple[str, ...], list[tuple[Landed, Event]]] = {}
    for table in pipeline.tables.values():
        with contextlib.suppress(KdscdcError):
            key = parse_key(table, text)
            for source in sources_with_row(connection, table, key):
                if as_text(key) not in landed:
                    landed[as_text(key)] = list(landed_events(connection, pipeline, key))
                own = [
                    pair
                    for pair in landed[as_text(key)]
                    if (pair[1].table, pair[1].source_database) == (table.name, source)
                ]
                stories.append(_story(connection, pipeline, table, source, key, [_message(*pair) for pair in own]))
    return stories


def _message(landed: Landed, event: Event) -> TracedMessage:
    given = msgspec.to_builtins(event.source)
    coordinates = " ".join(f"{field}={given[field]}" for field in _COORDINATES if field in given)
    return TracedMessage(
        *split_arrival(landed.arrival),
        landed.landed_at,
        event.op,
        as_datetime(event.source_time),
        coordinates or "none",
        NAMES[landed.outcome],
    )


def _story(
    connection: Connection, pipeline: Pipeline, table: Table, source: str, key: Key, messages: list[TracedMessage]
) -> Story:
    links = "".join(f", {name(column)}::text" for column in table.link)
    [(state, resolved, position, store, *parent_key)] = connection.execute(
        f"select _state, _resolved, case when _state = 'deleted' then _delete_position else _position end, "
        f"{'_store::text' if table.routed else 'null'}{links} from {name('staging', table.staging)} "
        f"where {has_key(table.key)} and source_database = %s",
        (*as_text(key), source),
    )
    row = "where key = %s and table_name = %s and source_database = %s and pipeline = %s"
    identity = (list(as_text(key)), table.name, source, pipeline.name)
    unresolved = connection.execute(f"select state, diagnostic from cdc.unresolved_rows {row}", identity).fetchone()
    hidden = ("quarantined", "Its newest event is quarantined, so it is in no target until a newer one or a replay.")
    state, diagnostic = unresolved or (hidden if state == "hidden" else (state, None))
    related = [(table, as_text(key)), *([(table.parent, tuple(parent_key))] if table.parent else [])]
    return Story(
        pipeline=pipeline.name,
        table=table.name,
        source_database=source,
        key=",".join(as_text(key)),
        state=state,
        token=position and token_of(position).hex(),
        store=store,
        tenant=store if resolved and state == "live" else None,
        diagnostic=diagnostic,
        relations=dict(found for owner, values in related for found in _relation(connection, owner, source, values)),
        messages=messages,
        quarantined=[
            Quarantined(*found) for found in connection.execute(f"select * from cdc.quarantined {row}", identity)
        ],
        curated=list(_curated_rows(connection, pipeline, table, source, key)),
    )


def _relation(
    connection: Connection, table: Table, source: str, key: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if table.relation:
        relation, key_matches = name("cdc", table.relation.name), has_key(table.relation.key)
        query = f"select * from {relation} where {key_matches} and source_database = %s"
        for found in connection.cursor(row_factory=dict_row).execute(query, (*key, source)):
            shown = {column: value.hex() if isinstance(value, bytes) else value for column, value in found.items()}
            del shown["source_database"], shown["_business_date"]
            yield f"cdc.{table.relation.name}", shown


def _as_change(connection: Connection, pipeline: Pipeline, source: Input, source_database: str, key: Key) -> Change:
    carried = pipeline.carried(source)
    [columns] = connection.execute(
        f"select {', '.join(f'array_agg({name(column)}::text)' for column in carried.stored)} "
        f"from {name('staging', source.stored_in)} where {has_key(source.table.key)} and source_database = %s",
        (*as_text(key), source_database),
    )
    keys = {f"{source.name}.{column}": values or [] for column, values in zip(carried.names, columns, strict=True)}
    return Change(source_database, source.name, "after", None, keys)


def _curated_rows(connection: Connection, pipeline: Pipeline, table: Table, source: str, key: Key) -> list[CuratedRow]:
    changes = [
        _as_change(connection, pipeline, each, source, key) for each in pipeline.inputs.values() if each.table is table
    ]
    rows = []
    with connection.transaction():
        use_indexes(connection)
        for target in pipeline.targets.values():
            if (registered := registration(connection, target.name)) and registered.fingerprint == target.fingerprint:
                stored, seeds = Stored(pipeline, target, registered.layout), Seeds(source)
                for change in changes:
                    seeds.add(stored, change)
                with contextlib.closing(scope_chunks(connection, stored, seeds)) as chunks:
                    scope = [found[:-2] for found in next(chunks, [])[:MAX_CURATED_ROWS]]
                if scope:
                    parameters = {"source_database": source, "rows": MAX_CURATED_ROWS} | columnar(
                        "s", zip(*scope, strict=True)
                    )
                    found = connection.execute(stored.statement("operations/sql/curated_rows.sql"), parameters)
                    rows += [CuratedRow(target.name, ",".join(values), tenant) for values, tenant in found]
    return rows
