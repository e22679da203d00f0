"""Whether a target has yet to get its first rows."""

from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.statements.target_inputs import place_of
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.db.quoting import name

_ROWS_A_PENDING_KEY = 2


def is_cheap_to_build(table: CuratedTable, pending_keys: int) -> bool:
    """Whether the target is empty, and most rows of its inputs are among its pending changes anyway."""
    if has_rows(table) or awaits_remapping(table.warehouse, table.target):
        return False
    most_rows = _ROWS_A_PENDING_KEY * pending_keys
    probes = (
        f"select from {place_of(each, table.target).table} offset %(rows)s limit 1" for each in table.target.reads
    )
    return not any(table.warehouse.execute(probe, rows=most_rows).rowcount for probe in probes)


def has_rows(table: CuratedTable) -> bool:
    query = f"select from {name('curated', table.target.name)} limit 1"
    return bool(table.connection.execute(query, {}, prepare=False).rowcount)
