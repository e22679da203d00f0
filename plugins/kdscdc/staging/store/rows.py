"""Reading and writing the staged rows of one table and source database."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from more_itertools import chunked

from kdscdc.changes.sets import Recording
from kdscdc.db.bound_rows import BYTES, JSON_BYTES, bind_columns, bind_rows
from kdscdc.db.connection import Connection
from kdscdc.db.own_types import exactly
from kdscdc.db.quoting import has_key, name
from kdscdc.db.statements import Statements
from kdscdc.db.write_queue import Send, at_once
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Key, TextKey
from kdscdc.events.position import Position
from kdscdc.routing.route_statement import old_columns, route_columns, route_statement
from kdscdc.routing.router import write_routed
from kdscdc.staging.rules.cells import ABSENT, Cell
from kdscdc.staging.rules.fold import StagedRow
from kdscdc.staging.store.layout import TableLayout, fillable

_STORED = {
    "_state": "text",
    "_position": BYTES,
    "_delete_position": BYTES,
    "_arrival": "bigint",
    "_cells": "jsonb",
    "_missing": "boolean",
    "_lsn": "bigint",
}
_BOOKKEEPING = {"_row": "tid", "_keep": "varbit", **_STORED, "_coordinates": JSON_BYTES}
"""What is sent with a row's values, in the order of `_bookkeeping`."""
PART_ROWS = 2000
"""How many rows one statement writes. The next ones are made ready meanwhile."""
_sql = Statements(__file__)


@dataclass(frozen=True)
class StagedRows:
    recording: Recording
    table: Table
    layout: TableLayout

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(self.table.columns)

    def read(self, keys: Iterable[Key]) -> dict[Key, StagedRow]:
        """A row for each key, in their order. One that staging lacks is an empty tombstone."""
        rows = [StagedRow(key) for key in keys]
        if not rows:
            return {}
        parameters = bind_rows("k", [row.key for row in rows], self.table.columns.values())
        found = self.recording.execute(_read_statement(self.table), parameters, binary=True).fetchall()
        current, unpack = self.layout.version, Position.unpack
        for number, ctid, state, position, delete_position, arrival, cells, version in found:
            row = rows[number - 1]
            row.ctid, row.state, row.arrival = ctid, state, arrival
            row.position = position and unpack(position)
            row.delete_position = delete_position and unpack(delete_position)
            if cells or version < current:
                row.cells = self._cells(cells or {}, version)
        return {row.key: row for row in rows}

    def stored_value(self, row: StagedRow, column: str) -> str | None:
        query = f"select {name(column)}::text from {name('staging', self.table.staging)} where ctid = %s::tid"
        [(value,)] = self.recording.connection.execute(query, (row.ctid,))
        return None if value is None else str(value)

    def write(self, rows: Iterable[StagedRow], send: Send = at_once) -> None:
        """Store the rows, with their relations and routes, and route their descendants."""
        statement, parts = write_statement(self.recording.pipeline, self.table), chunked(rows, PART_ROWS)
        write_routed(self.recording, self.table, statement, map(self._bound, parts), send)

    def _bound(self, rows: Sequence[StagedRow]) -> dict[str, Any]:
        columns = [*zip(*map(self._values, rows), strict=True), *self._bookkeeping(rows)]
        return {**bind_columns("v", columns, self.table.columns.values()), "version": self.layout.version}

    def _cells(self, stored: dict[str, str | None], version: int) -> dict[int, Cell]:
        cells = {}
        for column in fillable(self.table):
            if self.layout.versions[column] > version:
                cells[self.columns.index(column)] = ABSENT
            elif column in stored:
                cells[self.columns.index(column)] = Cell.unpack(stored[column])
        return cells

    def _values(self, row: StagedRow) -> Sequence[Any]:
        if row.whole and not row.edits:
            return row.whole
        return list(map(row.new_values().get, range(len(self.columns))))

    def _keep(self, row: StagedRow) -> str:
        """A bit for each column, which says whether it keeps its stored value."""
        new = row.new_values()
        return "".join("0" if index in new else "1" for index in range(len(self.columns)))

    def _bookkeeping(self, rows: Sequence[StagedRow]) -> list[list[Any]]:
        columns, deciding = self.columns, [row.deciding_position for row in rows]
        return [
            [row.ctid for row in rows],
            [None if row.whole and not row.edits else self._keep(row) for row in rows],
            [row.state for row in rows],
            [row.position and row.position.pack() for row in rows],
            [row.delete_position and row.delete_position.pack() for row in rows],
            [row.arrival for row in rows],
            [{columns[n]: cell.pack() for n, cell in row.cells.items()} if row.cells else None for row in rows],
            [row.missing if row.cells else False for row in rows],
            [position.as_number() if position else 0 for position in deciding],
            [row.newest and row.newest.coordinates for row in rows] if self.table.relation else [None] * len(rows),
        ]


@functools.lru_cache(256)
def _read_statement(table: Table) -> str:
    return _sql("read", table=table, types=[table.columns[column] for column in table.key])


@functools.lru_cache(256)
def write_statement(pipeline: Pipeline, table: Table) -> str:
    sent = {**table.columns, **_BOOKKEEPING}
    merged = _sql(
        "merge",
        table=table,
        sent=sent,
        changed=_sql("changed", table=table, exactly=exactly),
        old_columns=old_columns(pipeline, table),
    )
    return statement_writing(pipeline, table, merged, are_bounded=True)


def statement_writing(pipeline: Pipeline, table: Table, merged: str, are_bounded: bool = False) -> str:
    """The statement that writes and routes staged rows.

    `merged` selects the rows, with the columns that merge.sql gives. They `are_bounded` if it is given them.
    """
    writes = _sql("write", table=table, written=[*table.columns, *_STORED, *route_columns(table)])
    return route_statement(pipeline, table, merged=merged, writes=writes, new_events=True, are_bounded=are_bounded)


class Tombstone(NamedTuple):
    last_seen: Position | None
    """Of the newest event that is not a delete."""
    deleted: Position
    """Of the newest delete. That may be a truncate or a read of the source, which came after the row's own."""


def tombstone_of(connection: Connection, table: Table, source_database: str, key: TextKey) -> Tombstone | None:
    """How a row ended, if it is deleted."""
    found = connection.execute(
        f"select _position, _delete_position from {name('staging', table.staging)} "
        f"where {has_key(table.key)} and source_database = %s and _state = 'deleted'",
        (*key, source_database),
    )
    unpack = Position.unpack
    return next((Tombstone(seen and unpack(seen), unpack(deleted)) for seen, deleted in found if deleted), None)
