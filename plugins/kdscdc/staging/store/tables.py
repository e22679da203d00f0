"""Staging and history tables, derived from the declarations."""

from collections.abc import Mapping
from dataclasses import dataclass

from psycopg import errors

from kdscdc.db.accepted_losses import forget_loss
from kdscdc.db.connection import Connection
from kdscdc.db.indexes import Index, sync_indexes
from kdscdc.db.locales import replace_stand_in
from kdscdc.db.losses import Losses
from kdscdc.db.own_types import create_text_types, prepare_casts, retyping
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.columns import link_family
from kdscdc.declarations.tables import Table, history_name, staging_name
from kdscdc.errors import KdscdcError
from kdscdc.events.types import ColumnType
from kdscdc.routing import null_routes, unresolved
from kdscdc.routing.relations import create_relation, drop_relation, widen_relation
from kdscdc.staging.evidence import full_snapshots, proofs, unconfirmed, unread_tables, watched_tables
from kdscdc.staging.records import source_databases, unknown_columns
from kdscdc.staging.rules import doubts, read_floors, tallies, truncates
from kdscdc.staging.rules.cells import any_missing_in_sql
from kdscdc.staging.store import tombstones
from kdscdc.staging.store.casts import holders, loses_its_text, mark_unavailable, possible_casts
from kdscdc.staging.store.enums import has_other_labels, sync_enums
from kdscdc.staging.store.layout import (
    HIDDEN_ROWS,
    TableLayout,
    fillable,
    forget_layout,
    incomplete_rows,
    layout_of,
    missing_values_loss,
    rename_collation,
    store_layout,
    stored_layouts,
)
from kdscdc.staging.store.renames import rename_columns
from kdscdc.staging.versions import tables as version_tables

_KEEPERS = (
    *(doubts, full_snapshots, proofs, read_floors, source_databases),
    *(tallies, truncates, unconfirmed, unread_tables, unresolved, watched_tables),
)
"""The modules that keep something about each table."""
_sql = Statements(__file__)


@dataclass
class Synced:
    """What must follow from a change of the tables."""

    stale_targets: bool = False
    """Rows were dropped, or stored values mean something else now."""
    stale_routes: bool = False
    """Stored rows must be routed again."""


def _require_keys_apart(warehouse: Warehouse) -> None:
    """Refuse a citext key if the warehouse's locale makes one row of two. Only that decides how its case is folded."""
    pipeline = warehouse.pipeline
    keys = [f"{t.name}.{c}" for t in pipeline.tables.values() for c in t.key if t.columns[c].kind == "citext"]
    knows_only_ascii = (source := pipeline.file.collation) and not source.icu and source.letters in ("C", "POSIX")
    if keys and knows_only_ascii and warehouse.execute("select where lower('É') = 'é'").rowcount:
        raise KdscdcError(
            f"The key {keys[0]} is a citext, in which the source tells É from é, and this warehouse does not. "
            f"Use a warehouse whose locale is {source}, or declare another key."
        )


def sync_tables(warehouse: Warehouse, losses: Losses) -> Synced:
    """Make the tables match the declarations."""
    columns = [column for table in warehouse.pipeline.tables.values() for column in table.columns.values()]
    for collation in {column.collation for column in columns if column.collation}:
        if former := replace_stand_in(warehouse.connection, collation):
            rename_collation(warehouse, collation, former)
    layouts, synced = stored_layouts(warehouse), Synced()
    create_text_types(warehouse.connection, columns)
    _require_keys_apart(warehouse)
    synced.stale_targets = sync_enums(warehouse)
    for gone in sorted(layouts.keys() - warehouse.pipeline.tables.keys()):
        if losses.allows(gone, "the table is no longer declared"):
            _drop(warehouse, gone, layouts[gone])
            synced.stale_targets = True
    retyped_roots: set[Table] = set()
    for table in warehouse.pipeline.tables.values():
        stored = layouts.get(table.name)
        stored = stored and rename_columns(warehouse.connection, table, stored)
        casts = possible_casts(warehouse.connection, table, stored) if stored else {}
        if stored and (change := _breaking_change(table, stored, casts)):
            if _has_rows(warehouse, table) and not losses.allows(table.name, change):
                continue
            _drop(warehouse, table.name, stored)
            stored, synced.stale_targets = None, True
        if stored:
            if table.tenant and stored.types[table.tenant] != table.tenant_type.definition:
                retyped_roots.add(table)
            _alter(warehouse.connection, table, stored, casts, losses, table.root in retyped_roots)
            for column in (column for column, new in casts.items() if loses_its_text(stored.types[column], new)):
                mark_unavailable(warehouse.connection, table, column)
                forget_loss(warehouse, missing_values_loss(table.name))
            recompared = _compared_otherwise(table, stored) | casts.keys()
            if recompared & set(table.key):
                unresolved.respell_keys(warehouse, table)
            synced.stale_targets |= bool(recompared)
            synced.stale_routes |= bool(table.routed and recompared - set(fillable(table)))
            synced.stale_routes |= stored.calendar != layout_of(table, stored).calendar
            synced.stale_routes |= stored.null_choices != table.null_choices
            if table.name in stored.null_choices and not table.when_null:
                null_routes.refuse_to_unchoose(warehouse.connection, table)
            if table.is_bag and layouts[table.name].types != layout_of(table, stored).types:
                # Its keys are digests of the columns that it had.
                read_floors.require_another_read(warehouse, table)
        _create(warehouse, table, stored)
    return synced


def _compared_otherwise(table: Table, stored: TableLayout) -> set[str]:
    """The text columns whose stored values now have another order, or other equals."""
    return {
        column
        for column, new in table.columns.items()
        if column in stored.types
        and (old := ColumnType.parse(stored.types[column])).family == new.family == "text"
        and (link_family(old) != link_family(new) or (old.kind == "char") != (new.kind == "char"))
    }


def _converts(new: ColumnType, stored_type: str) -> bool:
    """Whether stored values can take the new type. For an enum, PostgreSQL refuses a value that is no label."""
    old = ColumnType.parse(stored_type)
    return new.holds(old) or bool(new.enum and old.family == "text" and old.array == new.array)


def _has_rows(warehouse: Warehouse, table: Table) -> bool:
    return bool(warehouse.execute(f"select from {name('staging', table.staging)} limit 1").rowcount)


def _breaking_change(table: Table, stored: TableLayout, casts: Mapping[str, ColumnType]) -> str | None:
    wanted = layout_of(table, stored)
    if stored.key != wanted.key or stored.route != wanted.route:
        return "its key or its route changed"
    if stored.per_schema != wanted.per_schema:
        return "its rows are now kept by schema" if wanted.per_schema else "its rows are no longer kept by schema"
    for column in table.columns.keys() - fillable(table) - casts.keys():
        if not _converts(table.columns[column], stored.types[column]):
            return f"{column} changed from {stored.types[column]} to {table.columns[column]}"
    return None


def _drop(warehouse: Warehouse, table: str, stored: TableLayout) -> None:
    staging = staging_name(warehouse.pipeline.name, table)
    warehouse.execute(f"drop table if exists {name('staging', staging)}, {name('staging', history_name(staging))}")
    version_tables.drop(warehouse.connection, staging)
    if stored.relation:
        drop_relation(warehouse.connection, stored.relation.name)
    forget_layout(warehouse, table)
    for keeper in _KEEPERS:
        keeper.forget_table(warehouse, table)


def _alter(
    connection: Connection,
    table: Table,
    stored: TableLayout,
    casts: Mapping[str, ColumnType],
    losses: Losses,
    tenant_retyped: bool,
) -> None:
    """Change the columns, and take what is dropped out of `stored`."""
    if stored.history and not table.history and losses.allows(history_name(table.name), "history is no longer kept"):
        connection.execute(f"drop table {name('staging', table.history_table)}")
    version_tables.drop_unwanted(connection, table, stored, losses)
    changes, widened = [], tenant_retyped
    for column, old in stored.types.items():
        new = table.columns.get(column)
        if new and new.definition == old:
            continue
        is_discarded = losses.is_discarded(f"{table.name}.{column}")
        is_given_up = (
            is_discarded
            and new
            and _converts(new, old)
            and has_other_labels(connection, holders(table, stored), column, new)
        )
        if new and not is_given_up and (column in casts or _converts(new, old)):
            changes.append(retyping(column, new))
            widened = True
        elif losses.allows(
            f"{table.name}.{column}", f"it changed from {old} to {new}" if new else "it is not declared"
        ):
            changes.append(f"drop column {name(column)}")
            changes += [f"add column {name(column)} {new.definition}"] if new else []
            stored.versions[column] = stored.next_version
            _forget_cells(connection, table, column)
            version_tables.forget_column(connection, table, column)
    changes += [
        f"add column {name(column)} {new.definition}"
        for column, new in table.columns.items()
        if column not in stored.types
    ]
    of_store = [retyping("_store", table.tenant_type)] if widened and table.routed else []
    for holder in holders(table, stored):
        if own := changes if holder == table.ledger_table else changes + of_store:
            prepare_casts(connection, "staging", holder, casts)
            try:
                connection.execute(f"alter table {name('staging', holder)} {', '.join(own)}", {})
            except errors.InvalidTextRepresentation:
                raise KdscdcError(
                    f"Table {table.name} holds a value that is no label of its column's enum, so nothing was changed. "
                    "Add the label to `enums`, or declare the column as text, or name it in --discard as TABLE.COLUMN."
                ) from None
    if stored.relation and stored.relation != layout_of(table, stored).relation:
        drop_relation(connection, stored.relation.name)
    elif stored.relation and widened:
        widen_relation(connection, table)


def _forget_cells(connection: Connection, table: Table, column: str) -> None:
    """Remove the cells of a column that is dropped, so that no row counts as lacking it."""
    missing = any_missing_in_sql("_cells - %(column)s")
    connection.execute(
        f"update {name('staging', table.staging)} "
        f"set _cells = nullif(_cells - %(column)s, '{{}}'), _missing = {missing} "
        "where _cells ? %(column)s",
        {"column": column},
    )


def _create(warehouse: Warehouse, table: Table, stored: TableLayout | None) -> None:
    """Create whatever is missing of the table, its history, its relation and their indexes."""
    connection, pipeline, layout = warehouse.connection, warehouse.pipeline, layout_of(table, stored)
    connection.execute(_sql("create", table=table), {})
    indexes = [Index.on(*each) for each in pipeline.indexes(pipeline.inputs[table.name])]
    few_rows = (incomplete_rows(layout), HIDDEN_ROWS, tombstones.WITH_CONTENT)
    indexes += [Index("source_database", rows) for rows in few_rows]
    sync_indexes(connection, "staging", table.staging, indexes, keep_others=bool(pipeline.stopped))
    if table.history:
        connection.execute(_sql("create_history", table=table), {})
        indexes = [Index.on(*each) for each in pipeline.indexes(pipeline.history_of(table))]
        sync_indexes(connection, "staging", table.history_table, indexes, keep_others=bool(pipeline.stopped))
    if not stored or (stored.null_choices, stored.history) != (layout.null_choices, layout.history):
        null_routes.fit_to_choices(connection, table)
    version_tables.create(warehouse, table)
    if layout.relation and not (stored and stored.relation == layout.relation):
        create_relation(connection, table)
    if stored and layout.version > stored.version:
        # Nobody has accepted that rows lack the new columns.
        forget_loss(warehouse, missing_values_loss(table.name))
    if not stored:
        unread_tables.note_declared(warehouse, table.name)
    store_layout(warehouse, table.name, layout)
    unknown_columns.forget_declared(warehouse, table)
