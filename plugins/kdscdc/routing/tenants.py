"""The mappings that staging is routed by. They follow the tenant mapping at once, and the stored rows in a sweep."""

import functools
import logging
from collections.abc import Sequence
from datetime import time
from typing import NamedTuple

from more_itertools import chunked

from kdscdc.changes.sets import Recording
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.events.event import TextKey
from kdscdc.routing import sweeps
from kdscdc.routing.mappings import canonical_store, source_type, store_in_sql
from kdscdc.routing.router import children_of, reroute_alone, touch_past
from kdscdc.routing.sweeps import Sweep

logger = logging.getLogger(__name__)

_STORES_A_TRANSACTION = 500
"""Few, so that staging gets its turn during a large import."""
_sql = functools.cache(Statements(__file__))


class MappingChange(NamedTuple):
    """What should now hold for a store."""

    store: str
    mapped: bool
    ambiguous: bool | None
    company_id: str | None
    timezone: str | None
    day_starts_at: time | None


def mapping_changes(warehouse: Warehouse) -> list[MappingChange]:
    """The changes of the tenant mapping that are not applied yet."""
    pipeline = warehouse.pipeline
    if not pipeline.is_mapped:
        return []
    found = warehouse.execute(_sql("changed_mappings", store=store_in_sql(pipeline)), source_type=source_type(pipeline))
    return [MappingChange(*row) for row in found]


def apply_mapping_changes(warehouse: Warehouse, wait: float | None = None) -> None:
    """Put in force each mapping that changed, by command or by hand, and start the sweep of its store's rows.

    Whatever is routed or recomputed from then on has the new mapping, whether or not the sweep has come to it.
    """
    for stores in chunked((change.store for change in mapping_changes(warehouse)), _STORES_A_TRANSACTION):
        _apply(warehouse, set(stores), wait)


@retry_conflicts
def _apply(warehouse: Warehouse, stores: set[str], wait: float | None) -> None:
    pipeline, among = warehouse.pipeline, []
    with warehouse.pipeline_transaction(wait):
        for change in (each for each in mapping_changes(warehouse) if each.store in stores):
            _store(warehouse, change)
            try:
                among.append((canonical_store(pipeline, change.store),))
            except KdscdcError as error:
                logger.warning("A mapping can match no row: %s", error)
        for source_database in warehouse.source_databases() if among else ():
            for input_ in (each for each in pipeline.inputs.values() if each.is_found_by_tenant):
                sweeps.add(warehouse, Sweep(source_database, input_, "stores", among))


def remap_page(recording: Recording, sweep: Sweep, keys: Sequence[TextKey]) -> None:
    """Route these rows again, and have the targets recompute them. Their children get a sweep of their own.

    A mapping moves no row to another store, so a child that is late is never under another tenant than its parent.
    """
    table = sweep.input.table
    if sweep.input.is_past:
        touch_past(recording, sweep.input, sweep.input.key, keys)
        return
    reroute_alone(recording, table, keys)
    for child, database in children_of(recording, table):
        input_ = recording.pipeline.inputs[child.name]
        sweeps.add(recording.warehouse, Sweep(database, input_, "parents", keys, started_at=sweep.started_at))


def _store(warehouse: Warehouse, change: MappingChange) -> None:
    warehouse.execute("delete from cdc.tenants where store = %(store)s and pipeline = %(pipeline)s", store=change.store)
    if change.mapped:
        warehouse.execute(
            "insert into cdc.tenants "
            "values (%(store)s, %(pipeline)s, %(ambiguous)s, %(company_id)s, %(timezone)s, %(day_starts_at)s)",
            **change._asdict(),
        )
