"""Staged rows that are hidden, or that lack a value."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kdscdc.db.quoting import literal, name, names
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.intake.landing import batch_id_in_sql
from kdscdc.staging.rules.cells import Cell, State
from kdscdc.staging.store.layout import HIDDEN_ROWS, TableLayout, fillable, incomplete_rows, stored_layouts

_SAMPLED_ROWS = 100
_sql = Statements(__file__)


@dataclass(frozen=True)
class Flawed:
    """The hidden or incomplete rows of one table."""

    table: str
    rows: int
    beyond_landing: int
    """How many of them were last written by a message that landing no longer has."""
    oldest_seconds: float
    newest: datetime
    examples: list[str]
    columns: list[str]
    """What some of them lack."""
    were_jsonb: list[str]
    """Those of the columns that still have the text which jsonb made of their values."""
    refused: list[str]
    """The columns whose values could not be stored. If there are any, only targets that read one lose the row."""


def hidden_rows(warehouse: Warehouse) -> list[Flawed]:
    """The rows that no target shows, and those that the readers of a refused value leave out."""
    found = (
        _flawed(warehouse, table, layout, condition)
        for table, layout in _stored(warehouse)
        for condition in (HIDDEN_ROWS, f"{incomplete_rows(layout)} and {_has_refused(layout)}")
    )
    return list(filter(None, found))


def hidden_null_routes(warehouse: Warehouse, table: Table) -> tuple[int, int]:
    """How many hidden rows have null in a route that has no `when_null`, and how many of those a message brought."""
    stored = stored_layouts(warehouse)[table.name].types.keys()
    if table.when_null or not table.routed or not stored >= set(table.route_columns):
        return 0, 0
    [(rows, from_messages)] = warehouse.execute(
        "select count(*), count(*) filter (where _arrival in (select arrival from cdc.quarantine)) "
        f"from {name('staging', table.staging)} where {HIDDEN_ROWS} and num_nulls({names(table.route_columns)}) > 0"
    )
    return rows, from_messages


def rows_lacking_values(warehouse: Warehouse) -> list[Flawed]:
    found = (
        _flawed(warehouse, table, layout, f"{incomplete_rows(layout)} and {_has_refused(layout)} is not true")
        for table, layout in _stored(warehouse)
    )
    return list(filter(None, found))


def columns_refused(cells: dict[str, Any] | None) -> list[str]:
    """The columns of one row whose values could not be stored, from its `_cells`."""
    return [column for column, stored in (cells or {}).items() if Cell.unpack(stored).state is State.REFUSED]


def columns_lacking(warehouse: Warehouse, table: Table, cells: dict[str, Any] | None, version: int) -> list[str]:
    """The columns for which one row has no value yet, from its `_cells` and `_version`."""
    layout = stored_layouts(warehouse).get(table.name)
    return _lacking(table, layout, cells or {}, version) if layout else []


def _has_refused(layout: TableLayout) -> str:
    return f"cdc.has_refused(_cells, {literal(list(layout.types))})"


def _stored(warehouse: Warehouse) -> list[tuple[Table, TableLayout]]:
    """The tables whose key is still as declared, so that their rows can be named."""
    layouts, tables = stored_layouts(warehouse), warehouse.pipeline.tables.values()
    return [
        (table, layouts[table.name])
        for table in tables
        if table.name in layouts and layouts[table.name].key == table.key
    ]


def _flawed(warehouse: Warehouse, table: Table, layout: TableLayout, condition: str) -> Flawed | None:
    [(rows, *figures)] = warehouse.execute(
        _sql("count", table=table, condition=condition, batch=batch_id_in_sql("_arrival"))
    )
    if not rows:
        return None
    sample = warehouse.execute(_sql("sample", table=table, condition=condition), rows=_SAMPLED_ROWS).fetchall()
    lacking = {column for _, cells, version in sample for column in _lacking(table, layout, cells or {}, version)}
    examples, columns = sorted(key for key, _, _ in sample), [each for each in table.columns if each in lacking]
    were_jsonb = [each for each in columns if _holds_json_from_jsonb(warehouse, table, layout, each)]
    refused = [] if condition == HIDDEN_ROWS else sorted({c for _, cells, _ in sample for c in columns_refused(cells)})
    return Flawed(table.name, rows, *figures, examples[:10], columns, were_jsonb, refused)  # type: ignore[call-arg]


def _holds_json_from_jsonb(warehouse: Warehouse, table: Table, layout: TableLayout, column: str) -> bool:
    """Whether a row still has the text that jsonb made of this column. Any other value that a row lacks is null."""
    query = (
        f"select from {name('staging', table.staging)} "
        f"where {incomplete_rows(layout)} and _cells ? %(column)s and {name(column)} is not null limit 1"
    )
    return layout.types.get(column) in ("json", "json[]") and bool(warehouse.execute(query, column=column).rowcount)


def _lacking(table: Table, layout: TableLayout, cells: dict[str, Any], version: int) -> list[str]:
    return [
        column
        for column in fillable(table)
        if layout.versions.get(column, 0) > version
        or (column in cells and Cell.unpack(cells[column]).state in (State.UNAVAILABLE, State.ABSENT))
    ]
