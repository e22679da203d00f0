"""Where a target differs from a recompute of its SELECT, a tenant at a time."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from psycopg import ServerCursor

from kdscdc.curation.changed_keys import read_changes
from kdscdc.curation.curate import pending_sets
from kdscdc.curation.layout import Stored
from kdscdc.curation.scope import CHUNK_KEYS, bundles, scope_chunks
from kdscdc.db.connection import Connection
from kdscdc.db.statements import name
from kdscdc.declarations.keys import parse_value
from kdscdc.errors import KdscdcError

EXAMPLES = 10


@dataclass(frozen=True)
class Selection:
    """Which rows to look at. A target with no tenant or no date ignores that part."""

    tenants: Sequence[str] = ()
    first_date: date | None = None
    last_date: date | None = None
    sample: int | None = None
    """So many tenants, at random."""

    def __post_init__(self) -> None:
        if self.first_date and self.last_date and self.first_date > self.last_date:
            raise KdscdcError(f"The first date, {self.first_date}, is after the last, {self.last_date}.")


@dataclass(frozen=True, order=True)
class Portion:
    """One tenant of one source database, or all of it for a target that has no tenants."""

    source_database: str
    tenant: str = ""


@dataclass
class Drift:
    target: str
    portion: Portion
    counts: Counter[str] = field(default_factory=Counter)
    """By kind: missing, extra or different."""
    examples: list[str] = field(default_factory=list)
    waiting: int = 0
    """Rows that differ only because their change is still pending. They are no drift."""

    def add(self, kind: str, key: str) -> None:
        self.counts[kind] += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(key)

    def __str__(self) -> str:
        tenant = f", tenant {self.portion.tenant}" if self.portion.tenant else ""
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(self.counts.items()))
        more = " and more" if self.counts.total() > len(self.examples) else ""
        return (
            f"{self.target} ({self.portion.source_database}{tenant}): {counts}. Keys: {' '.join(self.examples)}{more}"
        )


def portions(connection: Connection, stored: Stored, selection: Selection) -> list[Portion]:
    pipeline, target = stored.pipeline, stored.target
    sources = "select source_database from cdc.sources where pipeline = %(pipeline)s"
    curated = name("curated", target.name)
    tenants: list[str] = []
    if not target.has_tenant:
        queries = [sources, f"select source_database from {curated}"]
    elif selection.tenants and pipeline.roots:
        tenants = [str(parse_value(pipeline.roots[0].tenant_type, tenant)) for tenant in selection.tenants]
        queries = [f"select distinct source_database, unnest(%(tenants)s::text[]) from ({sources}) as sources"]
    else:
        holders = {
            source.stored_in if source.is_log else source.table.root.staging
            for source in target.select.reads
            if source.table.routed
        }
        places = [("_store", name("staging", holder)) for holder in sorted(holders)]
        # Rows added by hand may sit under a tenant that staging has never seen.
        places += [] if selection.sample and places else [("tenant_id", curated)]
        queries = [
            f"select source_database, tenant::text from (select distinct source_database, {column} as tenant "
            f"from {table} where {column} is not null) as found"
            for column, table in places
        ]
    found = connection.execute(" union ".join(queries), {"pipeline": pipeline.name, "tenants": tenants})
    chosen = [Portion(*row) for row in found]
    return sorted(random.sample(chosen, min(selection.sample, len(chosen))) if selection.sample else chosen)


@contextmanager
def differing_rows(
    connection: Connection, stored: Stored, portion: Portion, selection: Selection
) -> Iterator[ServerCursor[Any]]:
    """A cursor over drift.sql. Outside a transaction the server keeps its rows, and no snapshot stays open."""
    target = stored.target
    by_month = target.partition.column if target.partition and target.partition.by == "month" else None
    date_column = "business_date" if "business_date" in target.columns else by_month
    statement = stored.statement(
        "curation/sql/drift.sql",
        date_column=date_column,
        first_date=bool(date_column and selection.first_date),
        last_date=bool(date_column and selection.last_date),
    )
    with connection.cursor("drift", withhold=True) as cursor:
        cursor.itersize = CHUNK_KEYS
        with connection.transaction():
            connection.execute("set local cursor_tuple_fraction = 1")
            cursor.execute(
                statement, vars(portion) | {"first_date": selection.first_date, "last_date": selection.last_date}
            )
        yield cursor


def find_drift(connection: Connection, stored: Stored, portion: Portion, selection: Selection) -> Drift:
    """Compare, as of one moment, and write nothing. It is safe beside live runs."""
    drift = Drift(stored.target.name, portion)
    with connection.transaction():
        connection.execute("set transaction isolation level repeatable read")
        pending = None
        with differing_rows(connection, stored, portion, selection) as rows:
            for kind, key, scope, _ in rows:
                if pending is None:
                    pending = _pending_scope(connection, stored, portion.source_database)
                if hash(tuple(scope)) in pending:
                    drift.waiting += 1
                else:
                    drift.add(kind, ",".join(key))
    return drift


def _pending_scope(connection: Connection, stored: Stored, source_database: str) -> set[int]:
    """Hashes, which keep a long backlog small."""
    tables = [source.name for source in stored.target.select.reads]
    changes = read_changes(connection, list(pending_sets(connection, stored.target)), tables)
    return {
        hash(row[:-2])
        for seeds in bundles(stored, (change for change in changes if change.source_database == source_database))
        for chunk in scope_chunks(connection, stored, seeds)
        for row in chunk
    }
