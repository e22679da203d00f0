"""The indexes of a derived table, kept equal to what its declaration needs."""

import hashlib
from collections.abc import Iterable

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name

_PREFIX = "kdscdc_"


def sync_indexes(connection: Connection, schema: str, table: str, definitions: Iterable[str]) -> None:
    """Each definition is what follows the table in CREATE INDEX. Indexes that users added stay."""
    wanted = {_PREFIX + hashlib.sha256(f"{table} {each}".encode()).hexdigest()[:16]: each for each in definitions}
    found = connection.execute(
        "select indexname from pg_indexes where schemaname = %s and tablename = %s and starts_with(indexname, %s)",
        (schema, table, _PREFIX),
    )
    existing = {index for (index,) in found}
    for index in wanted.keys() - existing:
        connection.execute(f"create index {name(index)} on {name(schema, table)} {wanted[index]}", {})
    for index in existing - wanted.keys():
        connection.execute(f"drop index {name(schema, index)}", {})
