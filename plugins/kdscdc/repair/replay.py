"""Staging messages again, from landing or from quarantine. The queue is never read."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from kdscdc import flow
from kdscdc.changes.sets import keys_of_run
from kdscdc.curation.curate import curate_replay
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.intake.batches import Batch, batches_landed_between, grouped
from kdscdc.intake.landing import has_dropped_day, split_arrival
from kdscdc.progress import Track, untracked
from kdscdc.repair.misread import withdraw_misread_rows
from kdscdc.repair.retention import oldest_kept_day
from kdscdc.routing.retries import retry_due
from kdscdc.routing.unresolved import revive_exhausted
from kdscdc.staging.apply import Pass
from kdscdc.staging.messages import stage_batches, stage_quarantined
from kdscdc.staging.records import quarantine


class Replayed(NamedTuple):
    messages: int
    failed: int
    """How many of them could not be applied this time either."""


def batches_between(warehouse: Warehouse, since: datetime | None, until: datetime | None) -> list[Batch]:
    """What landed from `since` up to but not including `until`. With no `since`, all that landing still has."""
    if since and until and since >= until:
        raise KdscdcError(f"The start, {since}, is not before the end, {until}.")
    if since and _is_past_retention(warehouse, since, until):
        raise KdscdcError(
            f"The interval from {since:%Y-%m-%d %H:%M %Z} is past retention: landing is kept for "
            f"{warehouse.pipeline.settings.retention_days} days (KDSCDC_RETENTION_DAYS). Start later, or trigger the "
            "full refresh, which needs no landing."
        )
    return batches_landed_between(warehouse, since, until)


def _is_past_retention(warehouse: Warehouse, since: datetime, until: datetime | None) -> bool:
    if has_dropped_day(warehouse.connection, since, until):
        return True
    kept_from = oldest_kept_day(warehouse.pipeline)
    if not until or since.astimezone(UTC).date() >= kept_from or until.astimezone(UTC).date() > kept_from:
        return False
    query = "select from cdc.batches where landed_at >= %(since)s and landed_at < %(until)s limit 1"
    return not warehouse.execute(query, since=since, until=until).rowcount


def replay_batches(
    warehouse: Warehouse, batches: Sequence[Batch], run: Run, track: Track = untracked, why: Pass = Pass.REPLAY
) -> int:
    """Stage these batches again. Returns the number of messages."""
    if why is Pass.REREAD:
        withdraw_misread_rows(warehouse, [batch.id for batch in batches], run)
    groups = track(list(grouped(batches)), f"Replaying {warehouse.pipeline.name}")
    return sum(stage_batches(warehouse, group, run, why) for group in groups)


def quarantined_of(warehouse: Warehouse, batches: Sequence[Batch]) -> int:
    """How many messages of these batches are in quarantine."""
    ids = {batch.id for batch in batches}
    arrivals = warehouse.execute("select arrival from cdc.quarantine where pipeline = %(pipeline)s")
    return sum(split_arrival(arrival)[0] in ids for (arrival,) in arrivals)


def replay_quarantined(
    warehouse: Warehouse, reason: str, run: Run, track: Track = untracked, why: Pass = Pass.REPLAY
) -> Replayed:
    """Stage quarantine's own copies again. Those that fail again stay."""
    if reason == "retries_exhausted":
        return _retry_exhausted(warehouse, run)
    groups = quarantine.ids_by_batch(warehouse, reason)
    for ids in track(groups, f"Replaying {warehouse.pipeline.name}"):
        stage_quarantined(warehouse, ids, run, why)
    tried = list(itertools.chain(*groups))
    [(failed,)] = warehouse.execute("select count(*) from cdc.quarantine where id = any(%(ids)s)", ids=tried)
    return Replayed(len(tried), failed)


def _retry_exhausted(warehouse: Warehouse, run: Run) -> Replayed:
    with warehouse.pipeline_transaction():
        revived = revive_exhausted(warehouse)
        [(revived_at,)] = warehouse.execute("select now()")
    retry_due(warehouse, run)
    still = "select count(*) from cdc.unresolved where pipeline = %(pipeline)s and first_seen_at = %(at)s"
    [(failed,)] = warehouse.execute(still, at=revived_at)
    return Replayed(revived, failed)


def curate_replayed(warehouse: Warehouse, run: Run, track: Track = untracked) -> flow.Report:
    """Recompute every key that the run replayed, then finish whatever else is pending."""
    report, changed, pipeline = flow.Report(), keys_of_run(warehouse, run), warehouse.pipeline
    for target in track(list(pipeline.targets.values()), f"Curating {pipeline.name}") if changed.set_ids else ():
        with report.attempt(warehouse.connection, target):
            report.counts[target.name] = curate_replay(warehouse, target, changed, run).counts
    return flow.finish(warehouse, run, report)
