"""Daily upkeep: partitions ahead of need, and dropping what is past retention."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from kdscdc.curation.partitions import ensure_partitions, next_month
from kdscdc.curation.tables import open_target
from kdscdc.db.connection import Connection, retry_conflicts, table_exists
from kdscdc.db.locks import locked, pipeline_transaction
from kdscdc.db.statements import name, render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.intake.landing import ensure_partition, partition_name
from kdscdc.operations.replay import oldest_kept_day
from kdscdc.routing.router import CHUNK_ROWS
from kdscdc.staging.layout import fillable
from kdscdc.staging.tables import UNCLEARED_TOMBSTONES

_LOCK_SECONDS = 3
"""While a DROP waits for a table, so does everyone behind it."""


@dataclass
class Retained:
    dropped: list[date] = field(default_factory=list)
    kept: list[date] = field(default_factory=list)
    """Past retention, but with batches that are not staged yet."""
    cleared_tombstones: int = 0

    def __str__(self) -> str:
        kept = f" Kept {', '.join(map(str, self.kept))}: not all is processed." if self.kept else ""
        return f"Dropped {len(self.dropped)} days of landing, and emptied {self.cleared_tombstones} tombstones.{kept}"


def prepare_partitions(connection: Connection, pipeline: Pipeline) -> None:
    """Partitions also appear on demand. Making the next ones now keeps that out of a live run."""
    today = datetime.now(UTC).date()
    for days in range(3):
        ensure_partition(connection, today + timedelta(days=days))
    months = [today.replace(day=1).isoformat(), next_month(today.replace(day=1)).isoformat()]
    for target in pipeline.targets.values():
        if target.partition and target.partition.by == "month":
            stored = open_target(connection, pipeline, target)
            with locked(connection, f"target {target.name}"), connection.transaction():
                connection.execute(f"set local lock_timeout = '{_LOCK_SECONDS}s'")
                ensure_partitions(connection, stored, months)


def apply_retention(connection: Connection, pipeline: Pipeline) -> Retained:
    """Relations, tombstones' keys, history, quarantine and anything unprocessed all stay."""
    cutoff, retained = oldest_kept_day(pipeline), Retained()
    found = connection.execute(
        "select to_date(right(tablename, 8), 'YYYYMMDD') from pg_tables "
        "where schemaname = 'cdc' and tablename ~ '^landing_[0-9]{8}$' order by 1"
    )
    for (day,) in found.fetchall():
        if day < cutoff:
            (retained.dropped if _drop_day(connection, day) else retained.kept).append(day)
    cutoff = min([cutoff, *retained.kept])
    for table in pipeline.tables.values():
        while cleared := _clear_tombstones(connection, pipeline, table, cutoff):
            retained.cleared_tombstones += cleared
    tables = [table.staging for table in pipeline.tables.values()]
    connection.execute(
        render("operations/sql/prune.sql"), {"pipeline": pipeline.name, "cutoff": cutoff, "tables": tables}
    )
    return retained


@retry_conflicts
def _drop_day(connection: Connection, day: date) -> bool:
    """Pipelines share landing, so a day goes once all of them have staged it."""
    partition = name("cdc", partition_name(day))
    with locked(connection, "landing partitions"), connection.transaction():
        if not table_exists(connection, partition):
            return True
        batches = f"cdc.batches as b where exists (select from {partition} where batch_id = b.id)"
        if connection.execute(f"select from {batches} and staged_at is null limit 1").rowcount:
            return False
        connection.execute(f"delete from {batches}")
        connection.execute("insert into cdc.dropped_days values (%s) on conflict do nothing", (day,))
        connection.execute(f"set local lock_timeout = '{_LOCK_SECONDS}s'; drop table {partition}")
    return True


@retry_conflicts
def _clear_tombstones(connection: Connection, pipeline: Pipeline, table: Table, cutoff: date) -> int:
    # The business date still routes the row's children.
    emptied = "".join(f"{name(column)} = null, " for column in fillable(table) if column != table.business_date)
    staging = name("staging", table.staging)
    with pipeline_transaction(connection, pipeline.name):
        return connection.execute(
            f"update {staging} set {emptied}_cells = null, _version = 0 where ctid = any(array("
            f"select ctid from {staging} where {UNCLEARED_TOMBSTONES} and _staged_at < %s limit {CHUNK_ROWS}))",
            (cutoff,),
        ).rowcount
