"""Recomputing a scope and writing the rows that differ."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from psycopg import errors

from kdscdc.curation.layout import Stored
from kdscdc.curation.partitions import bounds, ensure_partitions
from kdscdc.curation.scope import Seeds, scope_chunks
from kdscdc.db.connection import Connection, execute_rows, use_indexes
from kdscdc.db.locks import locked
from kdscdc.db.runs import Run
from kdscdc.db.statements import columnar
from kdscdc.errors import KdscdcError


@dataclass(frozen=True)
class Counts:
    keys_in: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0

    @property
    def written(self) -> int:
        return self.inserted + self.updated + self.deleted

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.keys_in} keys in; rows: {self.inserted} inserted, {self.updated} updated, "
            f"{self.deleted} deleted, {self.unchanged} unchanged"
        )


@dataclass
class Writer:
    connection: Connection
    stored: Stored
    counts: Counts = Counts()
    statements: dict[str, None] = field(default_factory=dict)
    """The distinct statements that ran, in order."""
    prunes: bool = True
    """Whether a key is looked up only in the partitions where it is known to be."""
    left: set[int] = field(default_factory=set)
    """The sets that were pending, and still are."""

    def apply(self, seeds: Seeds) -> None:
        if seeds.incomplete:
            statement = "update cdc.targets set stale_since = now() where name = %s"
            self.connection.execute(statement, (self.stored.target.name,))
        for chunk in scope_chunks(self.connection, self.stored, seeds, self.prunes):
            self._write(seeds, chunk)

    def _write(self, seeds: Seeds, chunk: list[Any]) -> None:
        target = self.stored.target
        *keys, positions, located = zip(*chunk, strict=True)
        parameters: dict[str, Any] = {"source_database": seeds.source_database}
        parameters |= columnar("s", [*keys, positions] if target.collection else keys)
        partitions = None
        if located[0] and None not in (parts := {part for found in located for part in found}):
            partitions, ranges = bounds(self.stored, parts)
            pairs = ((*row[:-2], part) for row in chunk for part in row[-1])
            parameters |= ranges | columnar("p", zip(*pairs, strict=True))
        statement = self.stored.strategy_statement(partitions, seeds.repair)
        self.statements[statement] = None
        try:
            *counts, repeated = self._execute(statement, parameters)
        except errors.UniqueViolation:
            counts, repeated = [], 1
        except errors.NotNullViolation as error:
            column = error.diag.column_name
            raise KdscdcError(
                f"The SELECT of {target.name} gives a null {column}. Filter such rows out, or coalesce it."
            ) from None
        if repeated:
            raise KdscdcError(f"The SELECT of {target.name} gives several rows for one key ({', '.join(target.key)}).")
        self.counts += Counts(len(chunk), *counts)

    def _execute(self, statement: str, parameters: dict[str, Any]) -> Any:
        if self.stored.target.partition:
            try:
                with self.connection.transaction():
                    return execute_rows(self.connection, statement, parameters).fetchone()
            except errors.CheckViolation:
                needed = self.connection.execute(
                    self.stored.statement("curation/sql/needed_partitions.sql"), parameters
                )
                if not ensure_partitions(
                    self.connection, self.stored, [part for (part,) in needed if part is not None]
                ):
                    raise
        return execute_rows(self.connection, statement, parameters).fetchone()


@contextmanager
def writing(connection: Connection, stored: Stored, run: Run, wait: float | None) -> Iterator[Writer]:
    """One transaction under the target's lock. It sees staging and the pending sets as of one moment."""
    with locked(connection, f"target {stored.target.name}", wait), connection.transaction():
        lock_timeout = round((wait or 0) * 1000)
        use_indexes(
            connection, f"set transaction isolation level repeatable read; set local lock_timeout = {lock_timeout}"
        )
        writer = Writer(connection, stored)
        yield writer
        connection.execute(
            "insert into cdc.curations (target, dag_id, run_id, keys_in, inserted, updated, deleted, unchanged) "
            "values (%s, %s, %s, %s, %s, %s, %s, %s)",
            (stored.target.name, run.dag_id, run.run_id, *vars(writer.counts).values()),
        )
