"""The tables that were declared after their source was loaded. No event brings their earlier rows.

A table is noted here when it is made. The next look that finds it at the source hands it on to `watched_tables.py`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse

_sql = Statements(__file__)


@dataclass(frozen=True)
class UnreadTable:
    table: str
    source_database: str
    declared_at: datetime
    is_absent: bool
    """Whether the last look did not find it. Until one does, no comparison could clear it."""


def unread_tables(warehouse: Warehouse) -> list[UnreadTable]:
    found = warehouse.execute(
        "select table_name, source_database, declared_at, is_absent from cdc.unread_tables "
        "where pipeline = %(pipeline)s and table_name = any(%(tables)s) order by 1, 2",
        tables=list(warehouse.pipeline.tables),
    )
    return [UnreadTable(*row) for row in found]


def note_declared(warehouse: Warehouse, table: str) -> None:
    """Note a new table, for each loaded source database that can be read."""
    warehouse.execute(_sql("insert"), table=table, has_connection=bool(warehouse.pipeline.file.source_connection))


def note_look(warehouse: Warehouse, source_database: str, found: Collection[str], absent: Collection[str]) -> None:
    these = "pipeline = %(pipeline)s and source_database = %(database)s and table_name = any(%(tables)s)"
    warehouse.execute(f"delete from cdc.unread_tables where {these}", database=source_database, tables=list(found))
    warehouse.execute(
        f"update cdc.unread_tables set is_absent = true where {these}", database=source_database, tables=list(absent)
    )


def forget_table(warehouse: Warehouse, table: str) -> None:
    statement = "delete from cdc.unread_tables where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(statement, table=table)
