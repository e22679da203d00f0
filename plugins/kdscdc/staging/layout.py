"""How each declared table is stored today, as `db upgrade` recorded it."""

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Relation, Table
from kdscdc.errors import KdscdcError


class Layout(msgspec.Struct):
    key: tuple[str, ...]
    route: tuple[str | None, str | None, tuple[str, ...]]
    """The tenant column, the parent and the link."""
    calendar: tuple[str | None, bool]
    """The business date's column, and whether tenants are mapped."""
    relation: Relation | None
    history: bool
    types: dict[str, str]
    versions: dict[str, int]
    """The upgrade that added each column. A row of a lower version has no value for it yet."""

    @property
    def version(self) -> int:
        return max(self.versions.values())


def layout_of(table: Table, stored: Layout | None) -> Layout:
    """The layout that the declaration asks for, given the one that is there."""
    versions, next_version = (stored.versions, stored.version + 1) if stored else ({}, 1)
    return Layout(
        key=table.key,
        route=(table.tenant, table.parent.name if table.parent else None, table.link),
        calendar=(table.business_date, table.mapped),
        relation=table.relation,
        history=table.history,
        types={name: str(column) for name, column in table.columns.items()},
        versions={name: versions.get(name, next_version) for name in table.columns},
    )


def stored_layouts(connection: Connection, pipeline: str) -> dict[str, Layout]:
    found = connection.execute(
        "select table_name, layout::text from cdc.declared_tables where pipeline = %s", (pipeline,)
    )
    return {table: msgspec.json.decode(layout, type=Layout) for table, layout in found}


def current_layouts(connection: Connection, pipeline: Pipeline) -> dict[str, Layout]:
    """The stored layouts, provided that they are what the declarations ask for."""
    layouts = stored_layouts(connection, pipeline.name)
    for name in sorted(layouts.keys() | pipeline.tables.keys()):
        if name not in pipeline.tables or layouts.get(name) != layout_of(pipeline.tables[name], layouts.get(name)):
            raise KdscdcError(
                f"The declaration of {pipeline.name}.{name} differs from the warehouse. Run `kdscdc db upgrade`. "
                "Landed messages wait until then."
            )
    return layouts


def fillable(table: Table) -> list[str]:
    """The columns that can lack a value. The key and the route always come from a row's newest event."""
    return [name for name in table.columns if name not in table.key and name not in table.route_columns]


def incomplete_rows(layout: Layout) -> str:
    """The condition for live rows that lack a value. A partial index has the same one."""
    return f"_state = 'live' and (_missing or _version < {layout.version})"
