"""How each declared table is stored today, as `db upgrade` recorded it. These structs are the stored JSON."""

import json

import msgspec

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.collations import Collation

HIDDEN_ROWS = "_state = 'hidden'"
"""A partial index has the same condition."""


class StoredRoute(msgspec.Struct, array_like=True):
    tenant: str | None
    parent: str | None
    link: tuple[str, ...]


class StoredCalendar(msgspec.Struct, array_like=True):
    """What a row's business date and tenant depend on, besides its route."""

    business_date: str | None
    mapped: bool


class StoredRelation(msgspec.Struct):
    name: str
    key: tuple[str, ...]
    tenant: str


class TableLayout(msgspec.Struct, omit_defaults=True):
    key: tuple[str, ...]
    route: StoredRoute
    calendar: StoredCalendar
    relation: StoredRelation | None
    history: bool
    types: dict[str, str]
    versions: dict[str, int]
    """The upgrade that added each column. A row of a lower version has no value for it yet."""
    per_schema: bool = False
    dropped_version: int = 0
    """The highest version of a column that is gone. Rows may still have it, so no new column can."""
    has_versions: bool = False
    has_ledger: bool = False
    null_choices: dict[str, str] = {}

    @property
    def version(self) -> int:
        return max(self.versions.values())

    @property
    def next_version(self) -> int:
        return max(self.version, self.dropped_version) + 1


def layout_of(table: Table, stored: TableLayout | None) -> TableLayout:
    """The layout that the declaration asks for, given the one that is there."""
    versions, next_version = (stored.versions, stored.next_version) if stored else ({}, 1)
    dropped = [version for name, version in versions.items() if name not in table.columns]
    relation = table.relation
    return TableLayout(
        key=table.key,
        route=StoredRoute(table.tenant, table.parent.name if table.parent else None, table.link),
        calendar=StoredCalendar(table.business_date, table.mapped),
        relation=StoredRelation(relation.name, relation.key, relation.tenant) if relation else None,
        history=table.history,
        types={name: column.definition for name, column in table.columns.items()},
        versions={name: versions.get(name, next_version) for name in table.columns},
        per_schema=table.per_schema,
        has_versions=table.versions,
        has_ledger=table.has_ledger,
        null_choices=table.null_choices,
        dropped_version=max([stored.dropped_version if stored else 0, *dropped]),
    )


def rename_collation(warehouse: Warehouse, old: Collation, new: Collation) -> None:
    """Record a collation's new name, in every pipeline. Its columns then differ from their declarations."""
    warehouse.execute(
        "update cdc.declared_tables set layout = replace(layout::text, %(old)s, %(new)s)::jsonb",
        old=json.dumps(old.in_sql)[1:-1],
        new=json.dumps(new.in_sql)[1:-1],
    )


def stored_layouts(warehouse: Warehouse) -> dict[str, TableLayout]:
    found = warehouse.execute("select table_name, layout::text from cdc.declared_tables where pipeline = %(pipeline)s")
    return {table: msgspec.json.decode(layout, type=TableLayout) for table, layout in found}


def current_layouts(warehouse: Warehouse) -> dict[str, TableLayout]:
    """The stored layouts, provided that they are what the declarations ask for."""
    layouts, pipeline = stored_layouts(warehouse), warehouse.pipeline
    for name in sorted(layouts.keys() | pipeline.tables.keys()):
        if name not in pipeline.tables or layouts.get(name) != layout_of(pipeline.tables[name], layouts.get(name)):
            raise KdscdcError(
                f"The declaration of {pipeline.name}.{name} differs from the warehouse. Run `kdscdc db upgrade`. "
                "Landed messages wait until then."
            )
    return layouts


def store_layout(warehouse: Warehouse, table: str, layout: TableLayout) -> None:
    warehouse.execute(
        "insert into cdc.declared_tables values (%(pipeline)s, %(table)s, %(layout)s) "
        "on conflict (pipeline, table_name) do update set layout = excluded.layout",
        table=table,
        layout=msgspec.json.encode(layout).decode(),
    )


def forget_layout(warehouse: Warehouse, table: str) -> None:
    statement = "delete from cdc.declared_tables where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(statement, table=table)


def fillable(table: Table) -> list[str]:
    """The columns that can lack a value. The key and the route always come from a row's newest event."""
    return [name for name in table.columns if name not in table.key and name not in table.route_columns]


def missing_values_loss(table: str) -> str:
    """The name by which `kdscdc accept` knows a table's missing values."""
    return f"missing-values:{table}"


def incomplete_rows(layout: TableLayout) -> str:
    """The condition for live rows that lack a value. A partial index has the same one."""
    return f"_state = 'live' and (_missing or _version < {layout.version})"
