"""Running a target's statement for some keys of its scope, and making room for what the table cannot hold yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from psycopg import errors

from kdscdc.curation.scopes.scope import ScopeKey, with_parts_found
from kdscdc.curation.statements.target_sql import TargetSql
from kdscdc.curation.store.long_keys import allow_long_keys
from kdscdc.curation.store.null_keys import allow_null
from kdscdc.curation.store.partitions import make_room
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.store.tampering import blamed
from kdscdc.curation.writing.guard import NULL_VALUE, REPEATED_KEY, TOO_LARGE, RowError, guarded
from kdscdc.curation.writing.journal import Counts
from kdscdc.db.bound_rows import bind_columns, bind_rows
from kdscdc.errors import KdscdcError
from kdscdc.lineage.results import Scope


@dataclass
class ChunkWriter:
    """Writes to one source database. The keys of a chunk have their nulls in the same columns."""

    table: CuratedTable
    scope: Scope
    parameters: dict[str, Any]
    repair: bool
    statements: dict[str, None]

    def write(self, chunk: Sequence[ScopeKey]) -> Counts:
        """Write all of the chunk, or after a RowError nothing."""
        try:
            return self._write(chunk)
        except RowError as error:
            if error.state != REPEATED_KEY or not any(key.parts == () for key in chunk):
                raise
        # Something else, such as a refresh, has written a new row's key already.
        return self._write(with_parts_found(self.table, self.parameters["source_database"], chunk))

    def _write(self, chunk: Sequence[ScopeKey]) -> Counts:
        sql, parameters = self._bind(chunk)
        ranges, take_over = None, False
        if sql.partitioning and None not in [key.parts for key in chunk]:
            placed = [(*key.values, part) for key in chunk for part in key.parts or ()]
            ranges, bounds = sql.partitioning.bounds({str(row[-1]) for row in placed})
            parameters |= bounds | bind_rows("p", placed)
        made_nullable: set[str] = set()
        while True:
            try:
                return self._run(sql.write(ranges, self.repair, take_over=take_over), parameters, len(chunk))
            except errors.CheckViolation:
                if not self._make_partitions(sql, parameters):
                    raise
            except RowError as error:
                if error.state == REPEATED_KEY and sql.rows_can_move and not take_over:
                    take_over = True
                elif (
                    error.state == NULL_VALUE
                    and error.column not in made_nullable
                    and allow_null(self.table, error.column)
                ):
                    made_nullable.add(error.column)
                elif error.state == TOO_LARGE and allow_long_keys(self.table.connection, sql.target, sql.layout.types):
                    continue
                elif take_over and error.state not in (NULL_VALUE, TOO_LARGE, REPEATED_KEY):
                    # These keys' own rows were computed before. It is the scope that holds their key that fails.
                    raise RowError(REPEATED_KEY) from None
                else:
                    raise

    def empty(self, chunk: Sequence[ScopeKey]) -> Counts:
        """Remove the keys' rows, as if the SELECT gave none."""
        sql, parameters = self._bind(chunk)
        try:
            return self._run(sql.write(repair=True, emptied=True), parameters, 0)
        except RowError as error:
            cause = blamed(self.table.connection, sql.target, error)
            raise KdscdcError(
                f"Target {sql.target.name} cannot remove rows that it set aside: {cause}. See to its table's triggers."
            ) from None

    def _bind(self, chunk: Sequence[ScopeKey]) -> tuple[TargetSql, dict[str, Any]]:
        keys, positions = [key.values for key in chunk], [key.position for key in chunk]
        columns = [*zip(*keys, strict=True), *([positions] if self.table.target.collection else [])]
        highest = {"position": max(filter(None, positions), default=None)}
        return self.table.sql_of(self.scope, keys[0]), self.parameters | highest | bind_columns("s", columns)

    def _run(self, statement: str, parameters: dict[str, Any], keys: int) -> Counts:
        self.statements[statement] = None
        with self.table.planning(self.scope):
            [(inserted, updated, deleted, fresh)] = guarded(self.table.connection, statement, parameters)
        return Counts(keys, inserted, updated, deleted, fresh - inserted - updated)

    def _make_partitions(self, sql: TargetSql, parameters: dict[str, Any]) -> bool:
        if not sql.partitioning:
            return False
        needed = [part for (part,) in guarded(self.table.connection, sql.needed_partitions(), parameters)]
        return make_room(self.table.connection, sql.target.name, sql.partitioning, set(needed) - {None})
