"""Comparing the outputs with a recompute."""

from collections.abc import Iterator

from kdscdc.curation.refreshing import known_drift
from kdscdc.curation.refreshing.drift import Drift, find_drift
from kdscdc.curation.refreshing.selection import Portion, Selection, portions, tenants_of
from kdscdc.curation.steps.damage import damage_of
from kdscdc.curation.store.registry import stale_tables
from kdscdc.curation.store.tables import comparable_table
from kdscdc.curation.store.tampering import tampered_tables
from kdscdc.db.connection import in_time_zone, translated_errors
from kdscdc.db.read_only import read_only
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.progress import Track, untracked
from kdscdc.publishing.destinations import destination_of


def verify(
    warehouse: Warehouse, target: Target, selection: Selection, track: Track = untracked, *, remember: bool = False
) -> Iterator[Drift]:
    """Compare a target with a recompute: one result for each tenant, drifted or not, and one for its destination.

    It writes nothing, unless it is to `remember` for `status` the rows that differ.
    """
    connection, compared = warehouse.connection, list[Drift]()
    with translated_errors(f"Target {target.name}"), read_only(connection):
        for altered in tampered_tables(connection, [target.name, *target.upstream]).values():
            yield Drift(target.name, Portion(""), obstacle=f"not compared. {altered} `kdscdc db upgrade` restores it.")
            return
        if not (table := comparable_table(warehouse, target)):
            obstacle = "not compared, because its table is not yet as declared. `kdscdc db upgrade` fits and fills it."
            yield Drift(target.name, Portion(""), obstacle=obstacle)
            return
        chosen = portions(warehouse, target, selection)
        for portion in track(chosen, target.name):
            with in_time_zone(connection, table.target.timezone):
                found = find_drift(table, portion, selection)
            compared.append(found)
            yield found
            if found.obstacle:
                return
        with in_time_zone(connection, table.target.timezone):
            damage = damage_of(table, only_if_hidden=selection != Selection())
        if damage:
            yield Drift(target.name, Portion(""), obstacle=f"{damage}. `kdscdc refresh` builds its steps anew.")
        tenants = tenants_of(chosen, selection)
        if in_copy := destination_of(warehouse, target).compare(tenants) if target.is_published else None:
            yield in_copy
    if remember:
        with translated_errors(f"Target {target.name}"):
            known_drift.remember(warehouse, target, compared, selection)
            if in_copy:
                known_drift.remember_copy(connection, target, in_copy, is_whole=tenants is None)


def stale_targets(warehouse: Warehouse) -> list[Target]:
    """The targets to rebuild: their SELECT is new or edited, or their collection has other fields than they declare."""
    tables = stale_tables(warehouse)
    return [
        target
        for target in warehouse.pipeline.targets.values()
        if target in tables or (target.is_published and destination_of(warehouse, target).is_stale())
    ]
