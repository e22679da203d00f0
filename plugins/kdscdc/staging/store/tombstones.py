"""A deleted row keeps its key and its route for good, and its content until retention ends.

A bag's goes altogether: no late event needs it, and its key is a digest of its content.
"""

from datetime import date

from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table

WITH_CONTENT = "_state = 'deleted' and _version > 0"
"""A partial index has the same condition."""


@retry_conflicts
def empty_some(warehouse: Warehouse, table: Table, cutoff: date) -> int:
    content = (column for place, column in enumerate(table.columns) if place not in table.kept_for_children)
    emptied = "".join(f"{name(column)} = null, " for column in content)
    staging = name("staging", table.staging)
    emptying = (
        f"delete from {staging}" if table.is_bag else f"update {staging} set {emptied}_cells = null, _version = 0"
    )
    with warehouse.pipeline_transaction():
        return warehouse.execute(
            f"{emptying} where ctid = any(array("
            f"select ctid from {staging} where {WITH_CONTENT} and _staged_at < %(cutoff)s limit {CHUNK_ROWS}))",
            cutoff=cutoff,
        ).rowcount
