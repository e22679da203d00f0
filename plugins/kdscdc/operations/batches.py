"""What has landed: batch by batch, and over time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kdscdc.db.connection import Connection
from kdscdc.db.statements import render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.operations.paging import Page, read_page
from kdscdc.staging.outcomes import NAMES


@dataclass(frozen=True)
class Batch:
    id: int
    queue: str
    dag_id: str
    run_id: str
    landed_at: datetime
    messages: int
    bytes: int
    staging_seconds: float | None
    """From landing to staging. None until it is staged."""
    outcomes: dict[str, int]


@dataclass(frozen=True)
class Interval:
    start: datetime
    messages: int
    mean_lag_seconds: float | None
    """From a batch's newest change at the source to its staging."""
    worst_lag_seconds: float | None


def list_batches(
    connection: Connection, pipeline: Pipeline, number: int, size: int, batch_id: int | None = None
) -> Page[Batch]:
    """Newest first."""
    chosen = {"pipeline": pipeline.name, "id": batch_id}
    [(total,)] = connection.execute(
        "select count(*) from cdc.batches where pipeline = %(pipeline)s and (%(id)s::bigint is null or id = %(id)s)",
        chosen,
    )

    def read(limit: int, offset: int) -> list[Batch]:
        parameters = chosen | {"limit": limit, "offset": offset, "letters": list(NAMES), "names": list(NAMES.values())}
        return [Batch(*row) for row in connection.execute(render("operations/sql/list_batches.sql"), parameters)]

    return read_page(total, number, size, read)


def read_traffic(connection: Connection, pipeline: Pipeline, step: timedelta, intervals: int) -> list[Interval]:
    """The latest intervals, oldest first, with the idle ones. The last is still going on."""
    parameters = {"pipeline": pipeline.name, "step": step, "intervals": intervals}
    return [Interval(*row) for row in connection.execute(render("operations/sql/traffic.sql"), parameters)]
