"""Problems with messages: those in quarantine, those whose order is not sure, and those with excluded columns."""

from collections.abc import Iterator

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.events.position import as_datetime
from kdscdc.inspection.commands import ASK, command
from kdscdc.inspection.health.problem import EXAMPLES, Loss, Problem, listed
from kdscdc.inspection.health.snapshots import snapshot_remedy, upgrade_command
from kdscdc.inspection.quarantine import list_quarantined, quarantined_tables
from kdscdc.inspection.status import Status
from kdscdc.intake.exclusions import stored_exclusions
from kdscdc.staging.records.source_databases import source_databases
from kdscdc.staging.rules.doubts import rows_in_doubt


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline = warehouse.pipeline.name
    yield from _quarantined(warehouse, status)
    yield from _in_doubt(warehouse)
    yield from _not_purged(warehouse)
    for name, database in source_databases(warehouse).items():
        if since := database.replay_from:
            replay, dismiss = command("replay", pipeline=pipeline), command("sources dismiss", name, pipeline=pipeline)
            yield Problem(
                True,
                f"The log of {name} restarted after {since.isoformat()}, and its new events lost to old ones.",
                f"Run {replay}, which now orders them rightly, and then {dismiss}.",
            )


def quarantine_remedy(pipeline: Pipeline, reason: str) -> str:
    chosen = {"pipeline": pipeline.name, "reason": reason}
    listing, replay = command("quarantine list", **chosen), command("replay", **chosen)
    if reason == "retries_exhausted":
        awaited = "its parent or its store's mapping" if pipeline.is_mapped else "its parent"
        return f"Each is promoted when {awaited} comes. {listing} says what each waits for, and {replay} retries them."
    if reason == "withheld":
        return (
            f"Only their size and digest were kept, so no replay can apply them. See {listing}, and mend the sender. "
            f"Get their rows again with {command('snapshot', source=ASK, pipeline=pipeline.name)}, or with an "
            f"incremental snapshot of Debezium's. Then run {command('quarantine discard', **chosen)}."
        )
    return (
        f"See {listing}, and mend the cause. If that edits the pipeline's file, run {upgrade_command(pipeline)}. "
        f"Then run {replay}. To give them up instead, run {command('quarantine discard', **chosen)}."
    )


def _quarantined(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline = warehouse.pipeline
    for reason, count in status.quarantine.items():
        if not (newest := list_quarantined(warehouse.connection, [pipeline.name], reason, EXAMPLES)):
            continue
        names = [f"{each.table} {','.join(each.key)}" if each.key else f"message {each.id}" for each in newest]
        text = f"Quarantined as {reason}: {count:,} ({listed(names, count)}). The newest: {newest[0].detail}"
        loss = None
        if reason == "retries_exhausted":
            [(latest,)] = warehouse.execute(
                "select max(exhausted_at) from cdc.unresolved where pipeline = %(pipeline)s"
            )
            loss = Loss("retries-exhausted", latest)
        tables = quarantined_tables(warehouse, reason)
        yield Problem(True, text, quarantine_remedy(pipeline, reason), loss, tables=tables)


def _not_purged(warehouse: Warehouse) -> Iterator[Problem]:
    stored = stored_exclusions(warehouse)
    unfinished = stored.purge.tables if stored.purge and stored.purge.stretches else []
    if tables := sorted({*stored.lacking(warehouse), *unfinished}):
        text = f"Values of the excluded columns of {', '.join(tables)} may still be stored."
        yield Problem(True, text, f"Run {command('db upgrade')}, which removes them.", tables=tables)


def _in_doubt(warehouse: Warehouse) -> Iterator[Problem]:
    pipeline = warehouse.pipeline.name
    for each in rows_in_doubt(warehouse, EXAMPLES):
        rows = f"Rows of {each.table.name} in doubt: {each.rows:,} ({listed(each.examples, each.rows)})."
        snapshot = snapshot_remedy(warehouse, each.table)
        dismiss = f"If the rows are right as they are, run {command('sources dismiss', each.log, pipeline=pipeline)}."
        if each.cause != "restart":
            cause = "Two events of each have no position or time that tells which is newer."
            yield Problem(True, f"{rows} {cause}", f"To be sure, {snapshot} {dismiss}", tables=[each.table.name])
        else:
            cause = (
                f"The log of {each.log} restarted, and an event of each lost by position although it was sent later."
            )
            new_epoch = command(
                "sources new-epoch", each.log, since=as_datetime(each.since).isoformat(), pipeline=pipeline
            )
            remedy = f"If those events are the newer ones, run {new_epoch}. {dismiss}"
            yield Problem(True, f"{rows} {cause}", remedy, tables=[each.table.name])
