"""Fitting the warehouse to this release and to the declarations."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from kdscdc.curation.changed_keys import recording
from kdscdc.curation.tables import sync_targets
from kdscdc.db.connection import Connection, connect, table_exists
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.losses import Losses
from kdscdc.db.runs import Run
from kdscdc.db.statements import name
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.intake.landing import ensure_partition
from kdscdc.routing.mappings import reroute_store
from kdscdc.routing.router import Router, source_databases
from kdscdc.staging.tables import sync_tables


def upgrade(url: str, pipelines: Sequence[Pipeline], discard: Iterable[str] = ()) -> None:
    """Migrate the engine's own tables, then derive the rest."""
    from kdscdc.db.migrate import migrated  # Alembic is slow to import, and no task needs it.

    connection = connect(url)
    with migrated(connection):
        ensure_partition(connection, datetime.now(UTC).date())
        derive_tables(connection, pipelines, discard)


def derive_tables(
    connection: Connection, pipelines: Sequence[Pipeline], discard: Iterable[str] = (), *, reroute: bool = True
) -> None:
    """Add what the declarations add, in one transaction. Data is dropped only for what `discard` names."""
    losses = Losses(discard)
    with ExitStack() as transactions:
        for pipeline in pipelines:
            transactions.enter_context(pipeline_transaction(connection, pipeline.name))
        recalendared = [pipeline for pipeline in pipelines if sync_tables(connection, pipeline, losses)]
        losses.raise_if_refused()
        for pipeline in pipelines:
            sync_targets(connection, pipeline, losses)
        losses.raise_if_refused()
        for pipeline in recalendared if reroute else ():
            with recording(connection, pipeline.name, Run()) as set_id:
                for source in source_databases(connection, pipeline.name):
                    reroute_store(Router(connection, pipeline, source, set_id), None)


def rows_at_stake(connection: Connection, pipelines: Sequence[Pipeline], discarded: str) -> int:
    """How many rows the target or table has that `--discard` names, or whose column it names."""
    table = discarded.partition(".")[0]
    holders = [name("curated", table), *(name("staging", f"{pipeline.name}_{table}") for pipeline in pipelines)]
    return sum(
        rows
        for holder in holders
        if table_exists(connection, holder)
        for (rows,) in connection.execute(f"select count(*) from {holder}")
    )
