"""Curated tables, derived from each target's SELECT."""

import logging

import msgspec
import psycopg

from kdscdc.curation.layout import Layout, Registration, Stored, layout_with, registration
from kdscdc.db.connection import Connection, describe, table_exists
from kdscdc.db.indexes import sync_indexes
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.losses import Losses
from kdscdc.db.statements import literal, name, names, render
from kdscdc.debezium.types import ColumnType
from kdscdc.declarations.files import mistake
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target

log = logging.getLogger(__name__)

_DATE_TYPES = ("date", "timestamp without time zone", "timestamp with time zone")


def open_target(connection: Connection, pipeline: Pipeline, target: Target, wait: float | None = None) -> Stored:
    """The target with its table. A new or changed SELECT is noticed here: its table is fitted, and marked stale."""
    found = registration(connection, target.name)
    if found and (found.fingerprint, found.pipeline) == (target.fingerprint, pipeline.name):
        return Stored(pipeline, target, found.layout)
    with pipeline_transaction(connection, pipeline.name, wait):
        losses = Losses()
        stored = sync_target(connection, pipeline, target, losses)
        losses.raise_if_refused()
    return stored


def sync_targets(connection: Connection, pipeline: Pipeline, losses: Losses) -> None:
    query = "select name from cdc.targets where pipeline = %s and name <> all(%s)"
    for (gone,) in connection.execute(query, (pipeline.name, list(pipeline.targets))).fetchall():
        if losses.allows(gone, "the target is no longer declared"):
            _drop(connection, gone)
    for target in pipeline.targets.values():
        sync_target(connection, pipeline, target, losses)


def sync_target(connection: Connection, pipeline: Pipeline, target: Target, losses: Losses) -> Stored:
    """Make the table fit the SELECT, inside the pipeline's transaction."""
    found = registration(connection, target.name)
    if found and found.pipeline != pipeline.name:
        raise mistake(target.file, "file name", f"expected a name of its own; pipeline {found.pipeline} has this one")
    stored = Stored(pipeline, target, layout_with(target, _column_types(connection, target)))
    if found and (change := _breaking_change(found.layout, stored.layout)):
        if not losses.allows(target.name, f"{change}, so its table must be dropped and built again"):
            return stored
        _drop(connection, target.name)
        found = None
    exists = table_exists(connection, name("curated", target.name))
    if found and exists:
        _alter(connection, target, found.layout, stored.layout)
    else:
        connection.execute(stored.statement("curation/sql/create_target.sql"), {})
    _index(connection, target)
    _register(connection, stored, found if exists else None)
    return stored


def _column_types(connection: Connection, target: Target) -> dict[str, str]:
    statement = f"{render('curation/sql/select.sql', target=target)} limit 0"
    try:
        result = connection.execute(statement, {"source_database": ""}).pgresult
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
        raise mistake(target.file, "SELECT", f"PostgreSQL refuses it: {describe(error)}") from None
    assert result
    found = connection.execute(
        "select format_type(type, modifier) from unnest(%s::oid[], %s::integer[]) as column_types (type, modifier)",
        ([result.ftype(n) for n in range(result.nfields)], [result.fmod(n) for n in range(result.nfields)]),
    )
    types = {column: kind for column, (kind,) in zip(target.columns, found, strict=True)}
    if loose := [column for column, kind in types.items() if kind.removesuffix("[]") in ("json", "xml")]:
        expected = f"expected jsonb or text for {loose[0]}: {types[loose[0]]} values cannot be compared"
        raise mistake(target.file, "SELECT", expected)
    if target.partition and target.partition.by == "month" and types[target.partition.column] not in _DATE_TYPES:
        raise mistake(target.file.with_suffix(".yaml"), "partition.column", "expected a date or a timestamp")
    return types


def _widens(old: str, new: str) -> bool:
    try:
        return ColumnType.parse(new).holds(ColumnType.parse(old))
    except ValueError:
        return False


def _breaking_change(old: Layout, new: Layout) -> str | None:
    if (old.key, old.partition, old.documents) != (new.key, new.partition, new.documents):
        return "its key, its partitioning or its kind changed"
    for column, kind in old.columns:
        if column not in new.types:
            return f"column {column} is gone"
        if kind != new.types[column] and not _widens(kind, new.types[column]):
            return f"column {column} changed from {kind} to {new.types[column]}"
    return None


def _drop(connection: Connection, target: str) -> None:
    connection.execute(f"drop table if exists {name('curated', target)}")
    connection.execute("delete from cdc.targets where name = %s", (target,))
    for kept in ("pending_sets", "publications", "rejected_documents"):
        connection.execute(f"delete from cdc.{kept} where target = %s", (target,))


def _alter(connection: Connection, target: Target, old: Layout, new: Layout) -> None:
    changes = [
        f"alter column {name(column)} type {kind}" if column in old.types else f"add column {name(column)} {kind}"
        for column, kind in new.columns
        if old.types.get(column) != kind
    ]
    if changes:
        connection.execute(f"alter table {name('curated', target.name)} {', '.join(changes)}", {})


def _index(connection: Connection, target: Target) -> None:
    wanted: list[tuple[str, ...]] = [target.scope]
    if target.has_tenant:
        wanted.append(tuple(column for column in ("tenant_id", "business_date") if column in target.columns))
    if target.collection:
        wanted.append(("_revision",))
    indexes = [f"({names(columns)})" for columns in wanted if target.identity[: len(columns)] != columns]
    sync_indexes(connection, "curated", target.name, indexes)


def _register(connection: Connection, stored: Stored, found: Registration | None) -> None:
    target = stored.target
    if found and (found.fingerprint, found.layout) == (target.fingerprint, stored.layout):
        return
    [(stale,)] = connection.execute(
        "insert into cdc.targets values (%(name)s, %(pipeline)s, %(layout)s, %(fingerprint)s, %(reads)s, "
        "(select now() from cdc.sources where pipeline = %(pipeline)s limit 1)) on conflict (name) do update "
        "set layout = excluded.layout, fingerprint = excluded.fingerprint, reads = excluded.reads, "
        "stale_since = excluded.stale_since "
        "returning stale_since is not null",
        {
            "name": target.name,
            "pipeline": target.pipeline,
            "layout": msgspec.json.encode(stored.layout).decode(),
            "fingerprint": target.fingerprint,
            "reads": msgspec.json.encode({source.name: read for source, read in target.select.reads.items()}).decode(),
        },
    )
    connection.execute(f"comment on table {name('curated', target.name)} is {literal(target.description)}", {})
    if stale:
        log.warning("Target %s is new or changed, and will be rebuilt", target.name)


def stale_targets(connection: Connection, pipeline: Pipeline) -> list[Target]:
    """The targets whose stored rows may not be what their SELECT gives."""
    current = dict(connection.execute("select name, fingerprint from cdc.targets where stale_since is null").fetchall())
    return [target for target in pipeline.targets.values() if current.get(target.name) != target.fingerprint]
