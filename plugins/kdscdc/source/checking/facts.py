"""What the source's catalog says of a table, as far as a change of it can alter rows and send no event."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec
import psycopg
from psycopg.rows import dict_row

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.events.position import as_microseconds
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.scanned_tables import SourceTableName

_COUNTS_FOR_SLOTS = 140000
_PUBLISHES_SCHEMAS = 150000
_CANNOT_LOOK = (psycopg.errors.InsufficientPrivilege, psycopg.errors.QueryCanceled, psycopg.errors.LockNotAvailable)
_sql = Statements(__file__)


class TransactionStep(NamedTuple):
    """A step of a transaction at the source, as `xmin` and `cmin` name it."""

    xid: str
    number: int


class Part(msgspec.Struct, frozen=True):
    """A table itself, or one of its partitions."""

    name: str
    file: int
    """It changes with a truncate or a rewrite, and is 0 for one that only has partitions."""
    filed: TransactionStep
    """The command that gave it that file, or a later one."""
    parent: int | None
    link: TransactionStep | None
    """The command that made it a partition."""
    was_made_in_place: bool
    """Whether it was created as a partition, and not attached."""
    was_rewritten_in_place: bool
    """Whether it got its file after it became a partition."""


class ColumnFacts(msgspec.Struct, frozen=True):
    number: int
    type: int
    labels: dict[str, str]
    """Those of its enum, by their oids."""


class SlotFacts(msgspec.Struct, frozen=True):
    """A slot has no identity, but the count of what it has decoded starts again with a new one."""

    decoded_bytes: int
    counted_since: str
    """It changes whenever the count may have started again for another cause."""


class Facts(msgspec.Struct, frozen=True):
    """One table's facts. They are stored as JSON, so a new field needs a default."""

    server: str
    """Its system identifier, or empty if the role may not ask."""
    timeline: int | None
    oid: int
    parts: dict[int, Part]
    """By oid."""
    columns: dict[str, ColumnFacts]
    """The undeclared ones too, so that the facts hold whatever is declared later."""
    publications: dict[str, str]
    """Those that have it. A value changes when the publication is altered, or the table is added to it again."""
    read_at: int
    """By the source's clock, in microseconds since 1970."""
    slots: dict[str, SlotFacts] | None = None
    """Those that keep the database's changes. None if unknown, as on a standby."""
    unlinked: int | None = None
    """The server's count of the partitions, of any table, that were dropped or detached."""
    name: str = ""
    """With its schema."""
    usurpers: tuple[int, ...] = ()
    """The oids of the tables that have one of its former names. Until they are declared, their changes pass for its."""
    writes: int | None = None
    """For a table that is not streamed, the server's count of the rows that were written, if it counts them."""


def read_facts(source: Connection, server: str, tables: Collection[SourceTableName]) -> dict[int, Facts]:
    """The facts of those tables that still exist, by oid."""
    wanted = {"tables": [each.oid for each in tables]}
    parts = defaultdict[int, dict[int, Part]](dict)
    columns = defaultdict[int, dict[str, ColumnFacts]](dict)
    publications = defaultdict[int, dict[str, str]](dict)
    with source_errors():
        [(now, is_standby, unlinked)] = source.execute(
            "select clock_timestamp(), pg_is_in_recovery(), pg_stat_get_tuples_deleted('pg_inherits'::regclass)"
        )
        slots = None if is_standby else _slots(source)
        timeline = _timeline(source)
        with source.transaction(), source.cursor(row_factory=dict_row) as cursor:
            source.execute("set transaction isolation level repeatable read, read only")
            for row in cursor.execute(_sql("parts"), wanted).fetchall():
                parts[row["root"]][row["oid"]] = Part(
                    name=row["name"],
                    file=row["file"],
                    filed=TransactionStep(row["filed"], row["filed_command"]),
                    parent=row["parent"],
                    link=TransactionStep(row["link"], row["link_command"]) if row["link"] else None,
                    was_made_in_place=bool(row["was_made_in_place"]),
                    was_rewritten_in_place=bool(row["was_rewritten_in_place"]),
                )
            for oid, name, *facts in source.execute(_sql("columns"), wanted):
                columns[oid][name] = ColumnFacts(*facts)
            has_schemas = source.info.server_version >= _PUBLISHES_SCHEMAS
            for oid, name, version in source.execute(_sql("publications", has_schemas=has_schemas), wanted):
                publications[oid][name] = version
    read_at, names = as_microseconds(now), {each.oid: f"{each.schema}.{each.name}" for each in tables}
    return {
        oid: Facts(
            server, timeline, oid, parts[oid], columns[oid], publications[oid], read_at, slots, unlinked, names[oid]
        )
        for oid in parts
    }


def count_writes(source: Connection, facts: Facts) -> int | None:
    """How many rows were inserted, updated or deleted. A session reports its own within some ten seconds."""
    with source_errors():
        [(writes,)] = source.execute(_sql("writes"), {"parts": list(facts.parts)})
    return None if writes is None else int(writes)


def _slots(source: Connection) -> dict[str, SlotFacts]:
    found = source.execute(_sql("slots", has_statistics=source.info.server_version >= _COUNTS_FOR_SLOTS))
    return {name: SlotFacts(*facts) for name, *facts in found}


def _timeline(source: Connection) -> int | None:
    """A number that each failover or restore raises. None if the server, as some managed ones, does not tell."""
    # The last checkpoint's is out of date for minutes after a promotion.
    of_primary = "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int"
    of_standby = (
        "select greatest(timeline_id, min_recovery_end_timeline) from pg_control_checkpoint(), pg_control_recovery()"
    )
    try:
        [(timeline,)] = source.execute(
            f"select case when pg_is_in_recovery() then ({of_standby}) else {of_primary} end"
        )
    except psycopg.Error:
        if source.broken:
            raise
        return None
    return int(timeline)


def arrival_of(source: Connection, table: SourceTableName) -> TransactionStep | None:
    """The command since which the table's changes are sent under its present name. None if it is gone."""
    with source_errors():
        found = source.execute(_sql("arrival"), {"table": table.oid}).fetchone()
    return TransactionStep(*found) if found else None


def may_have_older_rows(
    source: Connection, table: SourceTableName, command: TransactionStep, partition: int | None = None
) -> bool:
    """Whether the table, or one partition, has a row that was not written after the command.

    It is true too where the rows cannot be read, or not soon.
    """
    with source_errors():
        try:
            with source.transaction():
                source.execute("set local lock_timeout = '5s'; set local statement_timeout = '30s'")
                # The role may have no right to the partition itself, so its bounds choose it.
                [(is_empty, bounds)] = source.execute(
                    "select relkind = 'r' and pg_relation_size(oid) = 0, pg_get_partition_constraintdef(oid) "
                    "from pg_class where oid = %s",
                    (partition or table.oid,),
                ).fetchall() or [(False, None)]
                query = _sql("older_row", relation=table.relation, within=bounds or "true")
                return not is_empty and bool(source.execute(query, command._asdict(), prepare=False).rowcount)
        except _CANNOT_LOOK:
            return True
