"""Stored columns that keep their rows while they become another type, as `text` does when it is declared `inet`."""

from kdscdc.db.bound_rows import CHUNK_ROWS, bind_rows, given
from kdscdc.db.connection import Connection
from kdscdc.db.own_types import can_cast
from kdscdc.db.quoting import name
from kdscdc.declarations.tables import Table
from kdscdc.events.position import Position
from kdscdc.events.types import ColumnType
from kdscdc.staging.rules.cells import Cell, State
from kdscdc.staging.store.layout import TableLayout


def holders(table: Table, stored: TableLayout) -> list[str]:
    """The tables that have its columns, and will keep them."""
    kept = {
        table.staging: True,
        table.history_table: table.history and stored.history,
        table.ledger_table: table.has_ledger and stored.has_ledger,
        table.versions_table: table.versions and stored.has_versions,
    }
    return [holder for holder, is_kept in kept.items() if is_kept]


def possible_casts(connection: Connection, table: Table, stored: TableLayout) -> dict[str, ColumnType]:
    """The columns whose declared type a cast gives to every stored value."""
    return {
        column: new
        for column, new in table.columns.items()
        if column in stored.types
        and new.is_cast_from(ColumnType.parse(stored.types[column]))
        and all(can_cast(connection, "staging", holder, column, new) for holder in holders(table, stored))
    }


def loses_its_text(old: str, new: ColumnType) -> bool:
    """Whether the cast cannot give the source's text. jsonb has sorted a document's keys, and dropped its spacing."""
    return (ColumnType.parse(old).kind, new.kind) == ("jsonb", "json")


def mark_unavailable(connection: Connection, table: Table, column: str) -> None:
    """Have each value of the column count as missing until it is read again. It stays, and no older one replaces it."""
    staging = name("staging", table.staging)
    with connection.cursor("inexact") as rows:
        rows.execute(
            f"select ctid::text, _position, _cells from {staging} where {name(column)} is not null "
            "and _state in ('live', 'hidden')",
            {},
        )
        while chunk := rows.fetchmany(CHUNK_ROWS):
            marked = [(ctid, _marked(cells or {}, column, position)) for ctid, position, cells in chunk]
            connection.execute(
                f"update {staging} as s set _cells = marked.c1, _missing = true "
                f"from {given('m', ['tid', 'jsonb'])} as marked where s.ctid = marked.c0 "
                "and s.ctid = any(%(m0)s::tid[])",
                bind_rows("m", marked),
            )


def _marked(cells: dict[str, str | None], column: str, position: bytes | None) -> dict[str, str | None]:
    cell = (
        Cell.unpack(cells[column]) if column in cells else Cell.known(Position.unpack(position) if position else None)
    )
    return cells | {column: Cell.unavailable(cell.position).pack()} if cell.state is State.KNOWN else cells
