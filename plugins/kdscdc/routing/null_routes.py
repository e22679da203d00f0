"""Stored rows whose route has a null. `_null_in` names the table where that is, whose `when_null` they follow."""

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import name, names
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError


def fit_to_choices(connection: Connection, table: Table) -> None:
    """Let the table's rows follow a `when_null` on its route that is new or changed. They must be routed again."""
    if table.null_choices:
        holders = [("staging", table.staging), *([("cdc", table.relation.name)] if table.relation else [])]
        for holder in holders:
            connection.execute(f"alter table if exists {name(*holder)} add column if not exists _null_in text", {})
    if table.when_null and table.history:
        connection.execute(f"alter table {name('staging', table.history_table)} alter _store drop not null", {})


def refuse_to_unchoose(connection: Connection, table: Table) -> None:
    """Refuse a route that has lost its `when_null`, while rows depend on that."""
    has_null = f"_state = 'live' and num_nulls({names(table.route_columns)}) > 0"
    if connection.execute(f"select from {name('staging', table.staging)} where {has_null} limit 1", {}).rowcount:
        raise KdscdcError(
            f"Table {table.name} has rows with null in {', '.join(table.route_columns)}, so its route still needs "
            "`when_null`, and nothing was changed. To keep those rows out of all targets, say `ignored`."
        )
