"""The facts of each source table for which its staged rows are known to be right, and what has changed since."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.source.checking.facts import Facts
from kdscdc.source.checking.silent_changes import UNREAD
from kdscdc.staging.evidence.unread_tables import unread_tables

TableAt = tuple[str, str]
"""A declared table, and a source database."""
_THIS_ONE = "pipeline = %(pipeline)s and table_name = %(table)s and source_database = %(source_database)s"
_sql = Statements(__file__)


@dataclass(frozen=True)
class WatchedTable:
    facts: Facts
    changes: list[str]
    """Those that make it suspect."""
    version: datetime
    """When it was last written."""


@dataclass(frozen=True)
class SuspectTable:
    table: str
    source_database: str
    changes: list[str]
    """What happened at the source without an event, as clauses."""
    found_at: datetime
    """When the newest of them was found."""


def watched_tables(warehouse: Warehouse) -> dict[TableAt, WatchedTable]:
    found = warehouse.execute(
        "select table_name, source_database, facts::text, changes, written_at from cdc.watched_tables "
        "where pipeline = %(pipeline)s"
    )
    return {
        (table, database): WatchedTable(msgspec.json.decode(facts, type=Facts), changes, version)
        for table, database, facts, changes, version in found
    }


def stamp_look(warehouse: Warehouse, source_database: str) -> None:
    """Note that all declared tables have just been looked at."""
    warehouse.execute(_sql("stamp"), source_database=source_database)


def last_look(warehouse: Warehouse) -> datetime | None:
    [(moment,)] = warehouse.execute("select max(looked_at) from cdc.source_looks where pipeline = %(pipeline)s")
    return moment if isinstance(moment, datetime) else None


def suspect_tables(warehouse: Warehouse) -> list[SuspectTable]:
    found = warehouse.execute(
        "select table_name, source_database, changes, found_at from cdc.watched_tables "
        "where pipeline = %(pipeline)s and table_name = any(%(tables)s) and changes <> '{}' order by 1, 2",
        tables=list(warehouse.pipeline.tables),
    )
    return [SuspectTable(*row) for row in found] + [
        SuspectTable(each.table, each.source_database, [UNREAD], each.declared_at)
        for each in unread_tables(warehouse)
        if not each.is_absent
    ]


def store(warehouse: Warehouse, at: TableAt, facts: Facts, changes: Sequence[str], seen: WatchedTable | None) -> None:
    """Store what a look found, unless another look or a comparison has written since it read `seen`."""
    _write(warehouse, at, facts, changes, seen.version if seen else None, always=False)


def clear(warehouse: Warehouse, at: TableAt, facts: Facts | None) -> None:
    """Keep the facts from just before the whole table was compared. It has none if the source no longer has it."""
    if facts:
        _write(warehouse, at, facts, [], None, always=True)
    else:
        warehouse.execute(f"delete from cdc.watched_tables where {_THIS_ONE}", table=at[0], source_database=at[1])


def _write(
    warehouse: Warehouse, at: TableAt, facts: Facts, changes: Sequence[str], version: datetime | None, *, always: bool
) -> None:
    stored = {"facts": msgspec.json.encode(facts).decode(), "changes": list(changes)}
    warehouse.execute(_sql("write"), table=at[0], source_database=at[1], version=version, always=always, **stored)


def forget_table(warehouse: Warehouse, table: str) -> None:
    statement = "delete from cdc.watched_tables where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(statement, table=table)
