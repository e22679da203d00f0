"""The rows that a target's table has, and its destination refused."""

from collections.abc import Sequence

from psycopg.types.json import Jsonb

from kdscdc.curation.writing.set_aside import Values, shown
from kdscdc.db.connection import Connection
from kdscdc.declarations.targets import Target


def rejection(connection: Connection, target: Target, database: str, keys: Sequence[Values]) -> str | None:
    """A sentence about the first of these rows that was refused, if any was."""
    found = connection.execute(
        "select 'Typesense', key, reason from (select array[id] as key, * from cdc.rejected_documents) as r "
        "where target = %(target)s and source_database = %(database)s and to_jsonb(key) = any(%(keys)s) "
        "union all select 'Redshift', key, reason from cdc.redshift_set_aside "
        "where target = %(target)s and source_database = %(database)s and to_jsonb(key) = any(%(keys)s) "
        "order by key limit 1",
        {"target": target.name, "database": database, "keys": [Jsonb(list(key)) for key in keys]},
    )
    for place, key, reason in found:
        return f"{place} cannot hold row {shown(target.masked(target.key, key))}: {reason.rstrip('.')}."
    return None
