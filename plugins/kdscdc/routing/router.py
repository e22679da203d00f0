"""Routing rows to their tenant, and carrying a changed route down to their descendants."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg

from kdscdc.db.connection import Connection, execute_rows
from kdscdc.db.statements import columnar, render
from kdscdc.debezium.reader import Key
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.declarations.targets import Columns

log = logging.getLogger(__name__)

CHUNK_ROWS = 10_000
Item = TypeVar("Item")


def chunks(items: Iterable[Item], size: int = CHUNK_ROWS) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


@functools.lru_cache(256)
def route_statement(template: str, pipeline: Pipeline, table: Table, by: tuple[str, ...] = ()) -> str:
    carried = pipeline.carried(pipeline.inputs[table.name])
    # Documents record the position of what changed them.
    position = ("_lsn",) if pipeline.collections else ()
    return render(
        template,
        table=table,
        carried=carried.names + position,
        stored=carried.stored + position,
        by=by,
        # A link is compared in its parent's type, which may be the wider one.
        types=[str(table.parent.columns[name]) for name in table.parent.key]
        if table.parent and by == table.link
        else [str(table.columns[name]) for name in by],
    )


def warn_of_move(table: Table, key: Key, old_store: object, new_store: object) -> None:
    log.warning("%s %s changed store, from %s to %s", table.name, ",".join(map(str, key)), old_store, new_store)


@dataclass(frozen=True)
class Router:
    """Writes to one source database's rows, inside the pipeline's transaction, into one changed-key set."""

    connection: Connection
    pipeline: Pipeline
    source_database: str
    set_id: int
    meanwhile: Callable[[], None] = lambda: None
    """Work for this process while PostgreSQL runs a write."""

    @property
    def parameters(self) -> dict[str, Any]:
        return {"pipeline": self.pipeline.name, "source_database": self.source_database, "set_id": self.set_id}

    def write(self, table: Table, statement: str, rows: dict[str, str]) -> None:
        """Run a statement built on route.sql, and route the descendants of the rows that it moved."""
        with self.connection.pipeline():
            written = self._run(statement, rows, touch=False, cascade=False)
            self.meanwhile()
        moved = written.fetchall()
        for stores, *key in moved:
            if stores:
                warn_of_move(table, tuple(key), *stores)
        self._follow(table, moved, cascade=False)

    def reroute(
        self, table: Table, by: tuple[str, ...], values: Iterable[Key], *, touch: bool = False, cascade: bool = False
    ) -> None:
        """Route again the rows whose `by` columns hold one of `values`.

        `touch` puts them in the changed-key set even if their route stays; `cascade` touches all descendants too.
        """
        statement = route_statement("routing/sql/reroute.sql", self.pipeline, table, by)
        for chunk in chunks(values):
            moved = self._run(statement, columnar("k", zip(*chunk, strict=True)), touch or cascade, cascade).fetchall()
            self._follow(table, moved, cascade)

    def touch_log(self, table: Table, by: tuple[str, ...], values: Sequence[Key]) -> None:
        """Put logged events in the changed-key set as ones that history targets must repair or remove."""
        if table.history and values:
            source = self.pipeline.inputs[f"{table.name}_history"]
            statement = render(
                "routing/sql/touch_log.sql", by=Columns(source, by), carried=self.pipeline.carried(source)
            )
            execute_rows(self.connection, statement, self.parameters | columnar("k", zip(*values, strict=True)))

    def _run(self, statement: str, rows: dict[str, str], touch: bool, cascade: bool) -> psycopg.Cursor[Any]:
        flags = {"touch": touch, "cascade": cascade}
        return execute_rows(self.connection, statement, self.parameters | rows | flags)

    def _follow(self, table: Table, moved: list[Any], cascade: bool) -> None:
        for child in self.pipeline.tables.values():
            if child.parent is table:
                self.reroute(child, child.link, (row[1:] for row in moved), cascade=cascade)


def source_databases(connection: Connection, pipeline: str) -> list[str]:
    query = "select source_database from cdc.sources where pipeline = %s order by 1"
    return [source for (source,) in connection.execute(query, (pipeline,))]
