"""Making, changing and dropping the ledgers and the tables of versions, as the declarations ask."""

from collections.abc import Mapping

from kdscdc.changes.sets import open_set
from kdscdc.db.connection import Connection
from kdscdc.db.indexes import Index, sync_indexes
from kdscdc.db.losses import Losses
from kdscdc.db.quoting import name, names
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table, ledger_name, versions_name
from kdscdc.routing import sweeps
from kdscdc.staging.store.layout import TableLayout, fillable, layout_of
from kdscdc.staging.versions.keeper import VersionKeeper

_sql = Statements(__file__)


def create(warehouse: Warehouse, table: Table) -> None:
    """Create whatever is missing of the table's ledger, its versions and their indexes."""
    connection, pipeline = warehouse.connection, warehouse.pipeline
    if table.has_ledger:
        connection.execute(_sql("create_ledger", table=table), {})
        indexes = [Index.on((*table.key, "source_database", "_at", "_rank"))]
        indexes += [Index(names(table.key), "_turns")] if table.relation else []
        indexes += [Index(names(table.link), "_turns")] if table.parent else []
        indexes += [Index("_key_change", "_key_change is not null")] if table.versions else []
        sync_indexes(connection, "staging", table.ledger_table, indexes)
    if table.versions:
        connection.execute(_sql("create_versions", table=table), {})
        indexes = [Index.on(*each) for each in pipeline.indexes(pipeline.versions_of(table))]
        sync_indexes(connection, "staging", table.versions_table, indexes, keep_others=bool(pipeline.stopped))


def drop(connection: Connection, staging: str) -> None:
    holders = (name("staging", each) for each in (ledger_name(staging), versions_name(staging)))
    connection.execute(f"drop table if exists {', '.join(holders)}", {})


def drop_unwanted(connection: Connection, table: Table, stored: TableLayout, losses: Losses) -> None:
    """Drop versions that are no longer declared, and as much of the ledger as no table below needs."""
    is_turned_off = stored.has_versions and not table.versions
    if is_turned_off and not losses.allows(versions_name(table.name), "versions are no longer kept"):
        return
    if stored.has_ledger and not table.has_ledger:
        drop(connection, table.staging)
    elif is_turned_off:
        content = [column for column in fillable(table) if column in stored.types]
        connection.execute(_sql("turn_off", table=table, content=content), {})


def forget_column(connection: Connection, table: Table, column: str) -> None:
    """Remove the cells of a column that is dropped."""
    for holder in (table.ledger_table, table.versions_table):
        if connection.execute("select where to_regclass(%s) is not null", (name("staging", holder) % (),)).rowcount:
            forgetting = "set _cells = nullif(_cells - %(column)s, '{}') where _cells ? %(column)s"
            connection.execute(f"update {name('staging', holder)} {forgetting}", {"column": column})


def catch_up_versions(warehouse: Warehouse, before: Mapping[str, TableLayout]) -> None:
    """After an upgrade from these layouts: start new ledgers and versions, and derive again those that it changed."""
    tables = [table for table in warehouse.pipeline.tables.values() if table.has_ledger and table.name in before]
    new = [table for table in tables if _is_new(table, before[table.name])]
    changed = [
        table for table in tables if table not in new and table.versions and _is_changed(table, before[table.name])
    ]
    if not (new or changed):
        return
    with open_set(warehouse, Run()) as changes:
        for recording in map(changes.recording, warehouse.source_databases()):
            for table in new:
                VersionKeeper(recording, table).start()
            for table in changed:
                VersionKeeper(recording, table).derive_again()
        # The rows that a truncate has yet to reach were taken for live ones.
        for sweep in (each for each in sweeps.of_truncates(warehouse) if each.input.table in new):
            assert sweep.truncate
            VersionKeeper(changes.recording(sweep.source_database), sweep.input.table).add_truncate(sweep.truncate)


def _is_new(table: Table, stored: TableLayout) -> bool:
    return not stored.has_ledger or (table.versions and not stored.has_versions)


def _is_changed(table: Table, stored: TableLayout) -> bool:
    """Whether stored values, or the tenants that they lead to, may be others now."""
    now = layout_of(table, stored)
    columns_stay = stored.types.items() <= now.types.items()
    return not columns_stay or (stored.calendar.mapped, stored.null_choices) != (now.calendar.mapped, now.null_choices)
