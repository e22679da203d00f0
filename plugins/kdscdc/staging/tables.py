"""Staging, history and relation tables, derived from the declarations."""

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.indexes import sync_indexes
from kdscdc.db.losses import Losses
from kdscdc.db.statements import name, names, render
from kdscdc.debezium.position import TAIL_BYTES
from kdscdc.debezium.types import ColumnType
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.staging.layout import Layout, fillable, incomplete_rows, layout_of, stored_layouts

UNCLEARED_TOMBSTONES = "_state = 'deleted' and _version > 0"


def sync_tables(connection: Connection, pipeline: Pipeline, losses: Losses) -> bool:
    """Make the tables match the declarations. Returns whether stored rows must be routed again."""
    layouts = stored_layouts(connection, pipeline.name)
    reroute = False
    for gone in sorted(layouts.keys() - pipeline.tables.keys()):
        if losses.allows(gone, "the table is no longer declared"):
            _drop(connection, pipeline.name, gone, layouts[gone])
    for table in pipeline.tables.values():
        stored = layouts.get(table.name)
        if stored and (change := _breaking_change(table, stored)):
            if not losses.allows(table.name, change):
                continue
            _drop(connection, pipeline.name, table.name, stored)
            stored = None
        if stored:
            _alter(connection, table, stored, losses)
            reroute |= stored.calendar != layout_of(table, stored).calendar
        _create(connection, pipeline, table, stored)
    return reroute


def _breaking_change(table: Table, stored: Layout) -> str | None:
    wanted = layout_of(table, stored)
    if stored.key != wanted.key or stored.route != wanted.route:
        return "its key or its route changed"
    for column in table.columns.keys() - fillable(table):
        if not table.columns[column].holds(ColumnType.parse(stored.types[column])):
            return f"{column} changed from {stored.types[column]} to {table.columns[column]}"
    return None


def _drop(connection: Connection, pipeline: str, table: str, stored: Layout) -> None:
    staging = f"{pipeline}_{table}"
    connection.execute(f"drop table if exists {name('staging', staging)}, {name('staging', f'{staging}_history')}")
    if stored.relation:
        connection.execute(f"drop table {name('cdc', stored.relation.name)}")
    for kept in ("declared_tables", "unresolved", "truncate_floors"):
        connection.execute(f"delete from cdc.{kept} where pipeline = %s and table_name = %s", (pipeline, table))
    connection.execute("update cdc.targets set stale_since = now() where pipeline = %s", (pipeline,))


def _alter(connection: Connection, table: Table, stored: Layout, losses: Losses) -> None:
    """Change the columns, and take what is dropped out of `stored`."""
    if stored.history and not table.history and losses.allows(f"{table.name}_history", "history is no longer kept"):
        connection.execute(f"drop table {name('staging', table.log)}")
    changes, widened = [], False
    for column, old in stored.types.items():
        new = table.columns.get(column)
        if str(new) == old:
            continue
        if new and new.holds(ColumnType.parse(old)):
            changes.append(f"alter column {name(column)} type {new}")
            widened = True
        elif losses.allows(
            f"{table.name}.{column}", f"it changed from {old} to {new}" if new else "it is not declared"
        ):
            changes.append(f"drop column {name(column)}" + (f", add column {name(column)} {new}" if new else ""))
            stored.versions[column] = stored.version + 1
    changes += [
        f"add column {name(column)} {new}" for column, new in table.columns.items() if column not in stored.types
    ]
    if widened and table.routed:
        changes.append(f"alter column _store type {table.tenant_type}")
    if changes:
        for holder in [table.staging, *([table.log] if table.history and stored.history else [])]:
            connection.execute(f"alter table {name('staging', holder)} {', '.join(changes)}", {})
    if stored.relation and stored.relation != table.relation:
        # Staging holds all that a relation routes by, so a renamed one is filled again.
        connection.execute(f"drop table {name('cdc', stored.relation.name)}")
    elif table.relation and stored.relation and widened:
        relation = table.relation
        types = {relation.tenant: table.tenant_type} | {
            column: table.columns[column] for column in table.relation_links
        }
        types |= {known_as: table.columns[column] for column, known_as in zip(table.key, relation.key, strict=True)}
        retyped = ", ".join(f"alter column {name(column)} type {new}" for column, new in types.items())
        connection.execute(f"alter table {name('cdc', relation.name)} {retyped}", {})


def _create(connection: Connection, pipeline: Pipeline, table: Table, stored: Layout | None) -> None:
    layout = layout_of(table, stored)
    new_relation = not stored or stored.relation != table.relation
    statement = render("staging/sql/create_tables.sql", table=table, new_relation=new_relation, tail_bytes=TAIL_BYTES)
    connection.execute(statement, {})
    for source in pipeline.inputs.values():
        if source.table is table:
            indexes = [f"({names(columns)})" for columns in pipeline.indexes(source)]
            if not source.is_log:
                indexes += [
                    f"(source_database) where {rows}" for rows in (incomplete_rows(layout), UNCLEARED_TOMBSTONES)
                ]
            sync_indexes(connection, "staging", source.stored_in, indexes)
    connection.execute(
        "insert into cdc.declared_tables values (%s, %s, %s) "
        "on conflict (pipeline, table_name) do update set layout = excluded.layout",
        (pipeline.name, table.name, msgspec.json.encode(layout).decode()),
    )
    connection.execute(
        "delete from cdc.unknown_columns where pipeline = %s and table_name = %s and column_name = any(%s)",
        (pipeline.name, table.name, list(table.columns)),
    )
