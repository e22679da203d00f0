"""The errors that the last look at each source database found, and why the health DAG's last look failed."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.source.checking.findings import Finding

_sql = Statements(__file__)


@dataclass(frozen=True)
class StoredFinding:
    source_database: str
    subject: str
    problem: str
    found_at: datetime
    """When it was first found."""


@dataclass(frozen=True)
class FailedLooks:
    cause: str
    """That of the last one."""
    seconds: float
    """Since the first."""


def replace_findings(warehouse: Warehouse, source_database: str, findings: Iterable[Finding]) -> None:
    """Store the errors among them, in place of those of the last look."""
    errors = {(each.subject, each.problem) for each in findings if each.is_error}
    warehouse.execute(
        _sql("replace"),
        source_database=source_database,
        subjects=[subject for subject, _ in errors],
        problems=[problem for _, problem in errors],
    )


def stored_findings(warehouse: Warehouse) -> list[StoredFinding]:
    return [StoredFinding(*row) for row in warehouse.execute(_sql("list"))]


def record_look(warehouse: Warehouse, failure: str | None) -> None:
    """Note how a look through the pipeline's `source_connection` went."""
    if failure is None:
        warehouse.execute("delete from cdc.failed_looks where pipeline = %(pipeline)s")
        return
    warehouse.execute(
        "insert into cdc.failed_looks (pipeline, cause) values (%(pipeline)s, %(cause)s) "
        "on conflict (pipeline) do update set cause = excluded.cause",
        cause=failure,
    )


def failed_looks(warehouse: Warehouse) -> FailedLooks | None:
    found = warehouse.execute(
        "select cause, extract(epoch from now() - since)::float8 from cdc.failed_looks where pipeline = %(pipeline)s"
    ).fetchone()
    return FailedLooks(*found) if found and warehouse.pipeline.file.source_connection else None
