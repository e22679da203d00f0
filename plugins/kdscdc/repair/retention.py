"""Dropping what is past retention. Relations, tombstones' keys, history, quarantine and unprocessed work all stay."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from kdscdc.changes import sets
from kdscdc.curation.refreshing import refresh_progress
from kdscdc.curation.writing import journal
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.intake.landing import drop_day, landed_days
from kdscdc.publishing.destinations import forget_unpublished, remove_left_files
from kdscdc.repair.erase import remove_traces
from kdscdc.schema.purge import purge_excluded
from kdscdc.staging.records import erasures
from kdscdc.staging.rules import doubts, key_changes, tallies
from kdscdc.staging.store import tombstones


@dataclass
class Retained:
    dropped: list[date] = field(default_factory=list)
    kept: list[date] = field(default_factory=list)
    """Past retention, but with batches that are not staged yet."""
    cleared_tombstones: int = 0

    def __str__(self) -> str:
        kept = f" Kept {', '.join(map(str, self.kept))}: not all is processed." if self.kept else ""
        return f"Dropped {len(self.dropped)} days of landing, and emptied {self.cleared_tombstones} tombstones.{kept}"


def oldest_kept_day(pipeline: Pipeline) -> date:
    return datetime.now(UTC).date() - timedelta(days=pipeline.settings.retention_days)


def is_past_retention(warehouse: Warehouse, run: Run, started: datetime) -> bool:
    """Whether a run's batches and keys may be gone: it is too old, or landing no longer reaches back to it."""
    if started.astimezone(UTC).date() < oldest_kept_day(warehouse.pipeline):
        return True
    query = (
        "select from cdc.dropped_days where not exists "
        "(select from cdc.batches where landed_at <= %(started)s or run_id = %(run_id)s) limit 1"
    )
    return bool(warehouse.execute(query, started=started, run_id=run.run_id).rowcount)


def apply_retention(warehouse: Warehouse) -> Retained:
    connection, cutoff, retained = warehouse.connection, oldest_kept_day(warehouse.pipeline), Retained()
    for day in landed_days(connection):
        if day < cutoff:
            (retained.dropped if drop_day(connection, day) else retained.kept).append(day)
    cutoff = min([cutoff, *retained.kept])
    for table in warehouse.pipeline.tables.values():
        while cleared := tombstones.empty_some(warehouse, table, cutoff):
            retained.cleared_tombstones += cleared
    sets.prune(warehouse, cutoff)
    journal.prune(warehouse, cutoff)
    refresh_progress.prune(connection, cutoff)
    key_changes.prune(warehouse, cutoff)
    tallies.prune(warehouse, cutoff)
    doubts.prune(warehouse, cutoff)
    erasures.prune(warehouse, cutoff)
    forget_unpublished(warehouse)
    remove_left_files(warehouse)
    if erased_from := erasures.tables_since(warehouse, cutoff):
        # Targets may have been behind when a row was erased, and staging erases later keys by itself.
        remove_traces(warehouse, erased_from)
    purge_excluded(warehouse)
    return retained
