"""A column that is declared under a new name keeps its stored values."""

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import name
from kdscdc.declarations.tables import Table
from kdscdc.routing.relations import drop_relation
from kdscdc.staging.store.layout import StoredCalendar, StoredRoute, TableLayout


def rename_columns(connection: Connection, table: Table, stored: TableLayout) -> TableLayout:
    """Rename each stored column that has one of a declared column's former names. Returns the layout after that."""
    new_names = {
        old: column
        for column, former in table.former_names.items()
        if column not in stored.types and (old := next((each for each in former if each in stored.types), None))
    }
    exist = {
        table.staging: True,
        table.history_table: stored.history,
        table.ledger_table: stored.has_ledger,
        table.versions_table: stored.has_versions,
    }
    for old, new in new_names.items():
        for holder in (name("staging", each) for each, exists in exist.items() if exists):
            connection.execute(f"alter table {holder} rename column {name(old)} to {name(new)}", {})
            connection.execute(
                f"update {holder} set _cells = _cells - %(old)s "
                "|| jsonb_build_object(%(new)s::text, _cells -> %(old)s) where _cells ? %(old)s",
                {"old": old, "new": new},
            )
    relation = stored.relation
    if relation and new_names.keys() & {*stored.key, *stored.route.link}:
        # It has columns of those names too, and is made again from staging.
        drop_relation(connection, relation.name)
        relation = None

    def renamed(column: str) -> str:
        return new_names.get(column, column)

    route, calendar = stored.route, stored.calendar
    return msgspec.structs.replace(
        stored,
        key=tuple(map(renamed, stored.key)),
        route=StoredRoute(route.tenant and renamed(route.tenant), route.parent, tuple(map(renamed, route.link))),
        calendar=StoredCalendar(calendar.business_date and renamed(calendar.business_date), calendar.mapped),
        relation=relation,
        types={renamed(column): kind for column, kind in stored.types.items()},
        versions={renamed(column): version for column, version in stored.versions.items()},
    )
