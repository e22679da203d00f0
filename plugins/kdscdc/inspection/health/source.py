"""What is wrong at the source, and the rows that differ from it, may differ, or that a snapshot did not confirm."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from kdscdc.db import locks
from kdscdc.db.warehouse import Warehouse
from kdscdc.events.position import as_datetime
from kdscdc.inspection.commands import ASK, command
from kdscdc.inspection.health.problem import Loss, Problem, duration, listed
from kdscdc.inspection.health.snapshots import log_to_name, read_remedy
from kdscdc.inspection.status import Status
from kdscdc.source.checking.silent_changes import UNREAD, WRITTEN
from kdscdc.staging.evidence.watched_tables import SuspectTable
from kdscdc.staging.rules.read_floors import stored_floors

UNWATCHED = "Nothing compares this pipeline with its source: it has no source_connection."
_BLIND_SECONDS = 9 * 60
"""Looks that have failed for this long, which is three health runs in a row, wake someone."""
_READING_TIME = timedelta(hours=1)
"""How long a change of a table that is not streamed may wait to be read."""


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline = warehouse.pipeline
    if failed := status.failed_looks:
        yield Problem(
            failed.seconds > _BLIND_SECONDS,
            f"Looks at the source have failed for {duration(failed.seconds)}, so a change that sends no event would "
            f"go unnoticed. {failed.cause}",
            f"See to that, or to the Airflow connection {pipeline.file.source_connection}. "
            f"The next run of {pipeline.dag_prefix}_health looks again.",
        )
    yield from _findings(warehouse, status)
    yield from suspect_problems(warehouse, status.suspect_tables, has_findings=bool(status.source_findings))
    for proof in status.proofs:
        if proof.differing and proof.table in pipeline.tables:
            check = command("check", source=ASK, pipeline=pipeline.name)
            yield Problem(
                not proof.being_repaired,
                f"Rows of {proof.table} in {proof.source_database} that differed from the source at "
                f"{proof.compared_at:%Y-%m-%d %H:%M}Z: {proof.differing:,} "
                f"({listed(proof.examples, proof.differing)}).",
                "The reconcile DAG is repairing them."
                if proof.being_repaired
                else f"To repair them, {read_remedy(warehouse, pipeline.tables[proof.table], proof.source_database)} "
                f"If a row stays hidden, {check} shows which declaration it does not fit.",
                tables=[proof.table],
            )
    yield from _unfinished(warehouse)
    for each in status.unconfirmed:
        yield Problem(
            True,
            f"Rows of {each.table} that are unconfirmed: {each.rows:,} ({listed(each.examples, each.rows)}). "
            "A full snapshot of their table lacked them, so the source has probably deleted them.",
            f"Unless that snapshot was filtered, remove them: {command('unconfirmed', pipeline=pipeline.name)}.",
            Loss(f"unconfirmed-rows:{each.table}", each.newest),
            tables=[each.table],
        )


def _findings(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    for each in status.source_findings:
        log = log_to_name(warehouse, each.source_database)
        check = command("check", source=ASK, source_database=log, pipeline=warehouse.pipeline.name)
        yield Problem(
            True,
            f"At the source {each.source_database}: {each.subject}: {each.problem}",
            f"Run {check}, which asks for the source's URL and shows what mends this. Run it again once that is done.",
            Loss(f"source:{each.subject}", each.found_at),
        )


def suspect_problems(
    warehouse: Warehouse, suspects: Sequence[SuspectTable], *, has_findings: bool
) -> Iterator[Problem]:
    """One problem for all the tables of a source to which the same has happened, as in a failover.

    While a check of the source `has_findings`, a table may not be readable as declared, and nothing compares it.
    """
    pipeline, alike = warehouse.pipeline, defaultdict[tuple[str | None, str], list[SuspectTable]](list)
    if waiting := [each for each in suspects if _awaits_its_turn(each)]:
        tables = list(dict.fromkeys(each.table for each in waiting))
        yield Problem(
            False,
            f"These are not streamed, and have changed since they were last read: {listed(tables, len(tables))}.",
            f"The health DAG has {pipeline.dag_prefix}_reconcile read them again.",
            tables=tables,
        )
    yield from unread_problems(warehouse, suspects)
    for each in (each for each in suspects if each not in waiting and UNREAD not in each.changes):
        alike[log_to_name(warehouse, each.source_database), listed(each.changes, len(each.changes))].append(each)
    is_automatic = pipeline.file.source_connection and pipeline.file.reconcile_schedule
    for (log, changes), group in alike.items():
        names = [f"{each.table} of {each.source_database}" for each in group]
        tables = list(dict.fromkeys(each.table for each in group))
        chosen = tables if len(tables) < len(pipeline.tables) else None
        snapshot = command("snapshot", source=ASK, source_database=log, table=chosen, pipeline=pipeline.name)
        by_hand = f"{snapshot}, which asks for the source's URL."
        if has_findings:
            remedy = f"First mend what is wrong at the source. If this stays, run {by_hand}"
        elif is_automatic:
            remedy = f"The health DAG has {pipeline.dag_prefix}_reconcile repair them. If this stays, run {by_hand}"
        else:
            remedy = f"To compare and repair them, run {by_hand}"
        yield Problem(
            True,
            f"Rows of {listed(names, len(names))} may be wrong, after a change that sends no event: {changes}.",
            remedy,
            tables=tables,
        )


def unread_problems(warehouse: Warehouse, suspects: Sequence[SuspectTable]) -> Iterator[Problem]:
    """One problem for the new tables of each source. A snapshot is no remedy: they may not be published yet."""
    by_log = defaultdict[str | None, set[str]](set)
    for each in (each for each in suspects if UNREAD in each.changes):
        by_log[log_to_name(warehouse, each.source_database)].add(each.table)
    for log, tables in by_log.items():
        upgrade = command("db upgrade", source=ASK, source_database=log, pipeline=warehouse.pipeline.name)
        yield Problem(
            True,
            f"New tables whose earlier rows were not read{f' from {log}' if log else ''}: "
            f"{listed(sorted(tables), len(tables))}.",
            f"Run {upgrade}, which asks for the source's URL, and publishes and loads them.",
            tables=sorted(tables),
        )


def _awaits_its_turn(suspect: SuspectTable) -> bool:
    return suspect.changes == [WRITTEN] and datetime.now(UTC) - suspect.found_at < _READING_TIME


def _unfinished(warehouse: Warehouse) -> Iterator[Problem]:
    pending = {place: floor.pending for place, floor in stored_floors(warehouse).items() if floor.pending}
    if pending and not locks.is_held(warehouse.connection, locks.snapshot_lock(warehouse.pipeline.name)):
        names = sorted(f"{table} of {database}" for database, table in pending)
        logs = dict.fromkeys(log_to_name(warehouse, database) for database, _ in pending)
        again = (command("snapshot", source=ASK, source_database=log, pipeline=warehouse.pipeline.name) for log in logs)
        text = f"A snapshot stopped before it had read all of {listed(names, len(names))}, so rows may be missing."
        bags = {table.name for table in warehouse.pipeline.tables.values() if table.is_bag}
        if any(table in bags for _, table in pending):
            text += " Or none has begun: a table with no key needs one after its columns have changed."
        yield Problem(
            True,
            text,
            f"Run {' and '.join(again)}, which asks for the source's URL, and writes only what is left.",
            Loss("unfinished-snapshot", as_datetime(max(each.source_time for each in pending.values()))),
            tables=[table for _, table in pending],
        )
