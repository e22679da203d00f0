"""Working off the sweeps, in transactions of bounded size, between which staging goes on."""

from kdscdc.changes.sets import OpenSet, open_set
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.routing import sweeps
from kdscdc.routing.tenants import remap_page
from kdscdc.staging.rules.truncates import truncate_page
from kdscdc.staging.store.layout import current_layouts
from kdscdc.staging.store.rows import StagedRows
from kdscdc.staging.versions.keeper import VersionKeeper

_PAGES_A_STEP = 200
"""A page with few rows, or none, costs its statements all the same."""


def sweep(warehouse: Warehouse, run: Run, steps: int | None = None, wait: float | None = None) -> bool:
    """Take so many steps, or all. Returns whether that finished the sweeps."""
    taken = 0
    while sweeps.unfinished(warehouse):
        if taken == steps:
            return False
        _step(warehouse, run, wait)
        taken += 1
    return True


def truncate_moved_rows(changes: OpenSet) -> None:
    """Delete, ahead of their sweep, the truncated rows that have just followed a parent.

    After a truncate, another tenant may use the parent's key again, and must never see the rows that it had before.
    """
    warehouse = changes.warehouse
    for each in sweeps.of_truncates(warehouse) if changes.moved_parents else ():
        assert each.truncate
        recording, table = changes.recording(each.source_database), each.input.table
        if parents := changes.moved_parents.get((each.source_database, table.name)):
            staged = StagedRows(recording, table, current_layouts(warehouse)[table.name])
            for keys in sweeps.pages_under(recording, each.input, parents):
                truncate_page(staged, each.truncate, keys)


@retry_conflicts
def _step(warehouse: Warehouse, run: Run, wait: float | None) -> None:
    with warehouse.pipeline_transaction(wait), open_set(warehouse, run) as changes:
        layouts, room = current_layouts(warehouse), sweeps.STEP_ROWS
        for _ in range(_PAGES_A_STEP):
            if not (room and (next_ := sweeps.newest(warehouse))):
                return
            recording, table = changes.recording(next_.source_database), next_.input.table
            keys = sweeps.take_page(recording, next_, room)
            room -= len(keys)
            if next_.truncate and next_.input.is_versions:
                VersionKeeper(recording, table).truncate_page(next_.truncate, keys)
            elif next_.truncate:
                truncate_page(StagedRows(recording, table, layouts[table.name]), next_.truncate, keys)
            elif keys:
                remap_page(recording, next_, keys)
