"""Looking at the rows that wait for a tenant. Those whose retries are exhausted are listed with quarantine."""

from dataclasses import asdict, dataclass
from datetime import datetime

from kdscdc.db.connection import Connection
from kdscdc.db.statements import render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.operations.paging import Page, read_page


@dataclass(frozen=True)
class Filter:
    reason: str | None = None
    store: str | None = None
    parent: str | None = None
    """The missing parent's key, with commas between its parts."""
    older_than_seconds: int = 0


@dataclass(frozen=True)
class WaitingStore:
    store: str
    reason: str
    rows: int
    oldest: datetime


@dataclass(frozen=True)
class WaitingRow:
    table: str
    source_database: str
    key: list[str]
    reason: str
    store: str | None
    parent_key: list[str] | None
    first_seen_at: datetime
    attempts: int
    next_retry_at: datetime
    diagnostic: str


def by_store(connection: Connection, pipeline: Pipeline, number: int, size: int) -> Page[WaitingStore]:
    """The store with most rows first. A row whose parent is missing has no store yet."""
    query = render("operations/sql/unresolved_stores.sql")
    found = connection.execute(query, {"pipeline": pipeline.name, "size": size, "number": number}).fetchall()
    return read_page(found[0][0] if found else 0, number, size, lambda *_: (WaitingStore(*row[1:]) for row in found))


def count_rows(connection: Connection, pipeline: Pipeline, chosen: Filter) -> int:
    query = render("operations/sql/unresolved_rows.sql", counting=True)
    [(total,)] = connection.execute(query, {"pipeline": pipeline.name} | asdict(chosen))
    return int(total)


def list_rows(connection: Connection, pipeline: Pipeline, chosen: Filter, number: int, size: int) -> Page[WaitingRow]:
    """Oldest first."""

    def read(limit: int, offset: int) -> list[WaitingRow]:
        parameters = {"pipeline": pipeline.name, "limit": limit, "offset": offset} | asdict(chosen)
        found = connection.execute(render("operations/sql/unresolved_rows.sql", counting=False), parameters)
        return [WaitingRow(*row) for row in found]

    return read_page(count_rows(connection, pipeline, chosen), number, size, read)
