"""Fitting the warehouse to this release and to the declarations."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from kdscdc.changes.sets import open_set
from kdscdc.curation.steps.mending import split_if_large
from kdscdc.curation.store import registry
from kdscdc.curation.store.null_keys import mark_stale_if_lacking
from kdscdc.curation.store.tables import CuratedTable, open_table, sync_targets
from kdscdc.db.connection import Connection, connect, table_exists
from kdscdc.db.editions import editions_of
from kdscdc.db.losses import Losses
from kdscdc.db.quoting import name
from kdscdc.db.replica_identity import identify_all_tables
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import staging_name
from kdscdc.intake.landing import ensure_day
from kdscdc.intake.polls import declare_queues
from kdscdc.publishing.destinations import forget_unpublished
from kdscdc.routing import sweeps
from kdscdc.routing.router import reroute_all
from kdscdc.schema.excluding import Excluding
from kdscdc.schema.purge import purge_excluded
from kdscdc.schema.unfit_targets import stopping_unfit
from kdscdc.staging.store.enums import add_labels
from kdscdc.staging.store.layout import stored_layouts
from kdscdc.staging.store.tables import sync_tables
from kdscdc.staging.versions.tables import catch_up_versions


def upgrade(url: str, pipelines: Sequence[Pipeline], discard: Iterable[str] = ()) -> list[Pipeline]:
    """Migrate the engine's own tables, derive the rest, purge newly excluded columns, and split large targets.

    Returns the pipelines, with unfit targets stopped.
    """
    from kdscdc.db.migrate import migrated  # Alembic is slow to import, and no task needs it.

    connection = connect(url)
    for pipeline in pipelines:
        add_labels(connection, pipeline)
    with migrated(connection):
        ensure_day(connection, datetime.now(UTC).date())
        warehouses = [Warehouse(connection, pipeline) for pipeline in pipelines]
        warehouses = stopping_unfit(warehouses, partial(derive_tables, discard=tuple(discard)))
        identify_all_tables(connection)
        for warehouse in warehouses:
            declare_queues(warehouse)
            for table in unedited_tables(warehouse):
                mark_stale_if_lacking(table)
    with connect(url) as connection:
        for warehouse in warehouses:
            purge_excluded(there := Warehouse(connection, warehouse.pipeline))
            for table in unedited_tables(there):
                split_if_large(table, Run())
    return [each.pipeline for each in warehouses]


def unedited_tables(warehouse: Warehouse) -> list[CuratedTable]:
    edited = editions_of(warehouse).edited
    return [open_table(warehouse, each) for name, each in warehouse.pipeline.targets.items() if name not in edited]


def derive_tables(warehouses: Sequence[Warehouse], discard: Iterable[str] = (), *, reroute: bool = True) -> None:
    """Add what the declarations add, in one transaction. Data is dropped only if excluded or in `discard`."""
    with ExitStack() as transactions:
        for warehouse in warehouses:
            transactions.enter_context(warehouse.pipeline_transaction())
        # Already here, because fitting may update and delete rows of tables that an earlier release made.
        if warehouses:
            identify_all_tables(warehouses[0].connection)
        # What an edited target's old SELECT needs stays, until the edit is applied.
        warehouses = [replace(each, pipeline=editions_of(each).both) for each in warehouses]
        excluding = [Excluding.find(warehouse) for warehouse in warehouses]
        losses = Losses(discard, implied=[thing for each in excluding for thing in each.losses])
        layouts = {warehouse: stored_layouts(warehouse) for warehouse in warehouses}
        synced = {warehouse: sync_tables(warehouse, losses) for warehouse in warehouses}
        losses.raise_if_refused()
        for warehouse in warehouses:
            if synced[warehouse].stale_targets:
                tables = [*registry.registered_names(warehouse), *registry.shadow_names(warehouse)]
                registry.mark_stale(warehouse.connection, tables)
                sweeps.start_over(warehouse)
            forget_unpublished(warehouse, dropped=sync_targets(warehouse, losses))
        losses.raise_if_refused()
        for each in excluding:
            each.record()
        for warehouse in warehouses:
            if reroute:
                catch_up_versions(warehouse, layouts[warehouse])
            if reroute and synced[warehouse].stale_routes:
                with open_set(warehouse, Run()) as changes:
                    for source_database in warehouse.source_databases():
                        reroute_all(changes.recording(source_database))


def rows_at_stake(connection: Connection, pipelines: Sequence[Pipeline], discarded: str) -> int:
    """How many rows the target or table has that `--discard` names, or whose column it names."""
    table = discarded.partition(".")[0]
    holders = [name("curated", table), *(name("staging", staging_name(each.name, table)) for each in pipelines)]
    return sum(
        rows
        for holder in holders
        if table_exists(connection, holder)
        for (rows,) in connection.execute(f"select count(*) from {holder}")
    )
