"""The figures that say how a pipeline is doing."""

from dataclasses import dataclass
from datetime import datetime

from kdscdc.curation.curate import last_error
from kdscdc.db.connection import Connection
from kdscdc.db.statements import name, render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.intake.landing import ORDINAL_BITS
from kdscdc.search.collections import unpublished
from kdscdc.staging.layout import incomplete_rows, stored_layouts


@dataclass(frozen=True)
class DocumentStatus:
    unpublished: int
    waiting_seconds: float
    rejected: int
    first_rejection: str | None


@dataclass(frozen=True)
class TargetStatus:
    backlog_sets: int
    backlog_keys: int
    backlog_seconds: float
    last_success: datetime | None
    keys_in_last_day: int
    rows_written_last_day: int
    stale_seconds: float | None
    error: str | None
    documents: DocumentStatus | None


@dataclass(frozen=True)
class Unresolved:
    reason: str
    rows: int
    older_than_an_hour: int
    older_than_a_day: int
    oldest_seconds: float


@dataclass(frozen=True)
class Incomplete:
    """Live rows that lack the value of a column: a newly declared one, or one that Debezium never sent."""

    table: str
    rows: int
    beyond_landing: int


@dataclass(frozen=True)
class Status:
    last_landed_at: datetime | None
    source_lag_seconds: float | None
    """From the newest change at the source to its staging, in the last batch."""
    unstaged_messages: int
    unstaged_seconds: float
    targets: dict[str, TargetStatus]
    unresolved: list[Unresolved]
    quarantine: dict[str, int]
    incomplete: list[Incomplete]
    unknown_columns: list[str]

    @property
    def lag_seconds(self) -> float:
        """The age of the oldest work that has landed and is not done."""
        waiting = (each.documents.waiting_seconds for each in self.targets.values() if each.documents)
        return max([self.unstaged_seconds, *(each.backlog_seconds for each in self.targets.values()), *waiting])

    @property
    def tenant_unresolved(self) -> int:
        return sum(each.rows for each in self.unresolved)

    @property
    def quarantined(self) -> int:
        return sum(self.quarantine.values())


def read_status(connection: Connection, pipeline: Pipeline) -> Status:
    chosen = {"pipeline": pipeline.name}
    last = connection.execute(
        "select landed_at, extract(epoch from staged_at - newest_source_time)::float8 from cdc.batches "
        "where pipeline = %(pipeline)s and staged_at is not null order by landed_at desc limit 1",
        chosen,
    )
    last_landed_at, source_lag = last.fetchone() or (None, None)
    [(unstaged, unstaged_seconds)] = connection.execute(
        "select coalesce(sum(message_count), 0), coalesce(extract(epoch from now() - min(landed_at)), 0)::float8 "
        "from cdc.batches where pipeline = %(pipeline)s and staged_at is null",
        chosen,
    )
    unknown = (
        "select table_name || '.' || column_name from cdc.unknown_columns where pipeline = %(pipeline)s order by 1"
    )
    return Status(
        last_landed_at=last_landed_at,
        source_lag_seconds=source_lag,
        unstaged_messages=unstaged,
        unstaged_seconds=unstaged_seconds,
        targets={target.name: _target_status(connection, target) for target in pipeline.targets.values()},
        unresolved=unresolved_by_reason(connection, pipeline),
        quarantine=quarantine_by_reason(connection, pipeline),
        incomplete=_incomplete(connection, pipeline),
        unknown_columns=[column for (column,) in connection.execute(unknown, chosen)],
    )


def unresolved_by_reason(connection: Connection, pipeline: Pipeline) -> list[Unresolved]:
    found = connection.execute(render("operations/sql/unresolved_status.sql"), {"pipeline": pipeline.name})
    return [Unresolved(*row) for row in found]


def quarantine_by_reason(connection: Connection, pipeline: Pipeline) -> dict[str, int]:
    query = "select reason, count(*) from cdc.quarantined where pipeline = %s group by 1 order by 1"
    return dict(connection.execute(query, (pipeline.name,)).fetchall())


def _target_status(connection: Connection, target: Target) -> TargetStatus:
    [row] = connection.execute(render("operations/sql/target_status.sql"), {"target": target.name})
    has_documents = (
        target.collection and connection.execute("select from cdc.targets where name = %s", (target.name,)).rowcount
    )
    return TargetStatus(
        *row,
        error=last_error(connection, target),
        documents=_document_status(connection, target) if has_documents else None,
    )  # type: ignore[misc]


def _document_status(connection: Connection, target: Target) -> DocumentStatus:
    waiting = unpublished(connection, target)
    [(seconds,)] = connection.execute(
        "select extract(epoch from now() - coalesce(min(c.finished_at), min(p.published_at), now()))::float8 "
        "from (select (select published_at from cdc.publications where target = %(target)s)) as p (published_at) "
        "left join cdc.curations as c on c.target = %(target)s and c.inserted + c.updated + c.deleted > 0 "
        "and c.finished_at > coalesce(p.published_at, '-infinity')",
        {"target": target.name},
    )
    [(rejected, first)] = connection.execute(
        "select count(*), min(id || ': ' || reason) from cdc.rejected_documents where target = %s", (target.name,)
    )
    return DocumentStatus(waiting, seconds if waiting else 0, rejected, first)


def _incomplete(connection: Connection, pipeline: Pipeline) -> list[Incomplete]:
    found = []
    for table, layout in stored_layouts(connection, pipeline.name).items():
        if table in pipeline.tables:
            [(rows, beyond)] = connection.execute(
                "select count(*), count(*) filter (where _batch is null) "
                f"from {name('staging', pipeline.tables[table].staging)} "
                f"left join (select id from cdc.batches) as b (_batch) on _batch = _arrival >> {ORDINAL_BITS} "
                f"where {incomplete_rows(layout)}"
            )
            found += [Incomplete(table, rows, beyond)] if rows else []
    return found
