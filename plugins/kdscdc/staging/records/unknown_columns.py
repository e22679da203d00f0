"""Columns that the source sends and the pipeline does not declare. Each is reported once."""

import logging
from collections.abc import Iterable
from datetime import datetime

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table

logger = logging.getLogger(__name__)

_MOST_A_BATCH = 100


def report(warehouse: Warehouse, columns: Iterable[tuple[str, str]]) -> None:
    for table, column in sorted(set(columns) - _excluded(warehouse))[:_MOST_A_BATCH]:
        statement = (
            "insert into cdc.unknown_columns values (%(pipeline)s, %(table)s, %(column)s) on conflict do nothing"
        )
        if warehouse.execute(statement, table=table, column=column).rowcount:
            logger.warning(
                "The source has a column %s.%s that is not declared, so it is ignored. "
                "To keep it, run `kdscdc pull`, or declare it and run `kdscdc db upgrade` and `kdscdc replay`. "
                "Its values stay in landing, unless you add it to `excluded_columns`.",
                table,
                column,
            )


def forget_declared(warehouse: Warehouse, table: Table) -> None:
    warehouse.execute(
        "delete from cdc.unknown_columns "
        "where pipeline = %(pipeline)s and table_name = %(table)s and column_name = any(%(columns)s)",
        table=table.name,
        columns=[*table.columns, *(name for former in table.former_names.values() for name in former)],
    )


def forget_gone(warehouse: Warehouse, table: str, at_source: Iterable[str]) -> None:
    """Forget a table's unknown columns that the source has dropped or renamed since."""
    warehouse.execute(
        "delete from cdc.unknown_columns "
        "where pipeline = %(pipeline)s and table_name = %(table)s and column_name <> all(%(columns)s)",
        table=table,
        columns=list(at_source),
    )


def reported(warehouse: Warehouse) -> list[str]:
    """The unknown columns that were reported, as table.column."""
    found = warehouse.execute("select table_name, column_name from cdc.unknown_columns where pipeline = %(pipeline)s")
    return [f"{table}.{column}" for table, column in sorted(set(found) - _excluded(warehouse))]


def first_seen(warehouse: Warehouse, table: Table) -> datetime | None:
    """When an event first had a column that the table now declares. `forget_declared` ends that knowledge."""
    [(moment,)] = warehouse.execute(
        "select min(first_seen_at) from cdc.unknown_columns "
        "where pipeline = %(pipeline)s and table_name = %(table)s and column_name = any(%(columns)s)",
        table=table.name,
        columns=[name for column in table.columns for name in table.source_names_of(column)],
    )
    return moment if isinstance(moment, datetime) else None


def _excluded(warehouse: Warehouse) -> set[tuple[str, str]]:
    return {(table.name, column) for table in warehouse.pipeline.tables.values() for column in table.excluded_columns}
