"""Null in a key. A table keeps its primary key, which readers' tools rely on, until the first such row comes."""

from psycopg import errors

from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.curation.store import registry
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.db.connection import in_time_zone
from kdscdc.db.quoting import name, names


def allow_null(table: CuratedTable, column: str) -> bool:
    """Let a column of the key hold null, under the target's lock. No row is rewritten. Returns whether it now can."""
    connection, target, stored = table.connection, table.target, name("curated", table.target.name)
    if column not in (*target.key, "tenant_id") or column in table.sql.required:
        return False
    primary_key = connection.execute(
        "select conname from pg_constraint where conrelid = %s::regclass and contype = 'p'", (stored,)
    ).fetchone()
    try:
        with connection.transaction():
            if primary_key and column in target.key:
                # With no primary key, a table that is published for replication needs another identity.
                connection.execute(
                    f"alter table {stored} drop constraint {name(primary_key[0])}, replica identity full, "
                    f"add unique nulls not distinct ({names(target.key)}, source_database)",
                    {},
                )
            connection.execute(f"alter table {stored} alter {name(column)} drop not null", {})
    except (errors.DependentObjectsStillExist, errors.InvalidTableDefinition):
        return False
    return True


def mark_stale_if_lacking(table: CuratedTable) -> None:
    """Mark a table stale if the first release left out its rows with a null scope. No change leads to them."""
    if registry.take_null_scope_doubt(table.connection, table.target) and any(
        _has_null_scope(table, each) for each in source_databases_of(table.warehouse, table.target)
    ):
        registry.mark_stale(table.connection, [table.target.name])


def _has_null_scope(table: CuratedTable, source_database: str) -> bool:
    target = table.target
    has_null = f"not ({names(target.declared.scope or target.key)}) is not null"
    statement = f"select json_build_array() from ({select_statement(target)}) as q where {has_null} limit 1"
    try:
        with in_time_zone(table.connection, target.timezone):
            return bool(guarded(table.connection, statement, {"source_database": source_database}))
    except RowError:
        return True
