"""One table of one source database in staging: read the bookkeeping, fold events in, write what changed."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kdscdc.db.connection import execute_rows
from kdscdc.db.statements import columnar, render
from kdscdc.debezium.encoding import Gap
from kdscdc.debezium.position import TAIL_BYTES, as_number
from kdscdc.debezium.reader import Key
from kdscdc.declarations.tables import Table
from kdscdc.routing.router import Router, route_statement
from kdscdc.staging.fold import Row
from kdscdc.staging.layout import Layout, fillable

_UNCHANGED = Gap.UNCHANGED


@functools.lru_cache(256)
def _read_statement(table: Table) -> str:
    return render("staging/sql/read_rows.sql", table=table, types=[table.columns[name] for name in table.key])


@dataclass(frozen=True)
class Mirror:
    router: Router
    table: Table
    layout: Layout

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(self.table.columns)

    def read(self, keys: Iterable[Key]) -> dict[Key, Row]:
        """A row for each key. One that staging lacks is an empty tombstone."""
        rows = [Row(key) for key in keys]
        if not rows:
            return {}
        parameters = self.router.parameters | columnar("k", zip(*(row.key for row in rows), strict=True))
        found = execute_rows(self.router.connection, _read_statement(self.table), parameters, binary=True).fetchall()
        current = self.layout.version
        for number, ctid, state, position, delete_position, arrival, cells, version in found:
            row = rows[number - 1]
            row.ctid, row.state, row.arrival = ctid, state, arrival
            row.position, row.delete_position = position, delete_position
            if cells or version < current:
                row.cells = self._cells(cells or {}, version)
        return {row.key: row for row in rows}

    def _cells(self, stored: dict[str, str | None], version: int) -> dict[int, bytes | None]:
        cells: dict[int, bytes | None] = {}
        for name in fillable(self.table):
            if self.layout.versions[name] > version:
                cells[self.columns.index(name)] = None
            elif name in stored:
                cells[self.columns.index(name)] = None if (cell := stored[name]) is None else bytes.fromhex(cell)
        return cells

    def write(self, rows: Sequence[Row]) -> None:
        """Store the rows, with their relations and routes, and route their descendants."""
        if rows:
            statement = route_statement("staging/sql/write_rows.sql", self.router.pipeline, self.table)
            values, bookkeeping = zip(*map(self._record, rows), strict=True)
            columns = itertools.chain(zip(*values, strict=True), zip(*bookkeeping, strict=True))
            constants: dict[str, Any] = {"version": self.layout.version, "tail_bytes": TAIL_BYTES}
            self.router.write(self.table, statement, columnar("v", columns) | constants)

    def _record(self, row: Row) -> tuple[list[Any], tuple[Any, ...]]:
        values, keep, cells, missing = row.values, None, None, False
        if values is None or row.cells or not row.newest:
            values = [*row.key, *(values or [_UNCHANGED] * len(self.columns))[len(row.key) :]]
            keep = "".join("1" if value is _UNCHANGED else "0" for value in values)
            values = [None if value is _UNCHANGED else value for value in values]
        if row.cells:
            cells = {self.columns[index]: cell if cell is None else cell.hex() for index, cell in row.cells.items()}
            missing = row.missing
        newest = row.delete_position if row.state == "deleted" else row.position
        return values, (
            row.ctid,
            keep,
            row.state,
            row.position,
            row.delete_position,
            row.arrival,
            cells,
            missing,
            as_number(newest) if newest else 0,
            row.newest.source if row.newest and self.table.relation else None,
        )
