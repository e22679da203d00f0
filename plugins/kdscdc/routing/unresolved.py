"""The list of rows that have no tenant yet."""

from datetime import datetime

from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.quoting import literal, names_as_text
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table

_sql = Statements(__file__)


def unresolved_steps(table: Table) -> list[str]:
    """The part of a route statement that adds rows to the list and takes them off it."""
    if not table.routed:
        return []
    relation = parent_key = "null"
    if table.parent and table.parent.relation:
        relation, parent_key = literal(table.parent.relation.name), f"array[{names_as_text(table.link, 'r')}]"
    # A row is listed under its key as it was spelled. Its old values start with that key.
    key = old_key = names_as_text(table.key, "r")
    if any(table.columns[column].is_loose for column in table.key):
        old_key = names_as_text((f"_old_{number}" for number in range(len(table.key))), "r")
    ignored = table.nulls_taken_as("ignored")
    return [
        _sql("track", table=table, relation=relation, parent_key=parent_key, key=key, old_key=old_key, ignored=ignored)
    ]


def take_due(warehouse: Warehouse, due_by: datetime) -> list[tuple[str, str, list[str]]]:
    """Book the next retry of some due rows, and return each one's source database, table and key."""
    tables = list(warehouse.pipeline.tables)
    return sorted(warehouse.execute(_sql("take_due"), tables=tables, due_by=due_by, rows=CHUNK_ROWS))


def give_up_on_overdue(warehouse: Warehouse) -> int:
    return warehouse.execute(
        "update cdc.unresolved set exhausted_at = now() where pipeline = %(pipeline)s and exhausted_at is null "
        "and first_seen_at < now() - %(days)s * interval '1 day'",
        days=warehouse.pipeline.settings.unresolved_days,
    ).rowcount


def revive_exhausted(warehouse: Warehouse) -> int:
    return warehouse.execute(
        "update cdc.unresolved set (exhausted_at, first_seen_at, next_retry_at, attempts) = (null, now(), now(), 0) "
        "where pipeline = %(pipeline)s and exhausted_at is not null"
    ).rowcount


def respell_keys(warehouse: Warehouse, table: Table) -> None:
    """Spell the listed keys again, after a key's type changed.

    A `char(n)` as text has no padding, where a varchar kept it.
    """
    parts = (f"key[{number}]::{table.columns[column]}::text" for number, column in enumerate(table.key, 1))
    warehouse.execute(
        f"update cdc.unresolved set key = array[{', '.join(parts)}] "
        "where pipeline = %(pipeline)s and table_name = %(table)s",
        table=table.name,
    )


def forget_table(warehouse: Warehouse, table: str) -> None:
    warehouse.execute(
        "delete from cdc.unresolved where pipeline = %(pipeline)s and table_name = %(table)s", table=table
    )
