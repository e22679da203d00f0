"""Processing messages again, from landing or from quarantine. The queue is never read."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from kdscdc import flow
from kdscdc.curation import changed_keys
from kdscdc.curation.curate import curate
from kdscdc.curation.refresh import Track, untracked
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.routing.unresolved import retry_due
from kdscdc.staging.stage import Batch, grouped, stage_batches, stage_messages

_BATCHES = "select id, message_count, byte_count from cdc.batches where pipeline = %(pipeline)s and {} order by id"


def oldest_kept_day(pipeline: Pipeline) -> date:
    return datetime.now(UTC).date() - timedelta(days=pipeline.settings.retention_days)


def batches_between(
    connection: Connection, pipeline: Pipeline, since: datetime | None, until: datetime | None
) -> list[Batch]:
    """What landed from `since` up to but not including `until`. With no `since`, all that landing still has."""
    if since and until and since >= until:
        raise KdscdcError(f"The start, {since}, is not before the end, {until}.")
    parameters = {"pipeline": pipeline.name, "since": since or "-infinity", "until": until or "infinity"}
    found = connection.execute(_BATCHES.format("landed_at >= %(since)s and landed_at < %(until)s"), parameters)
    batches = [Batch(*row) for row in found]
    if since:
        dropped = connection.execute(
            "select from cdc.dropped_days where day + 1 > %(since)s::timestamptz and day < %(until)s::timestamptz",
            parameters,
        )
        ends_before_retention = until and until.astimezone(UTC).date() <= oldest_kept_day(pipeline)
        too_old = since.astimezone(UTC).date() < oldest_kept_day(pipeline) and ends_before_retention
        kept = "select from cdc.batches where landed_at >= %(since)s and landed_at < %(until)s limit 1"
        if dropped.rowcount or (too_old and not connection.execute(kept, parameters).rowcount):
            raise KdscdcError(
                f"The interval from {since:%Y-%m-%d %H:%M %Z} is past retention: landing is kept for "
                f"{pipeline.settings.retention_days} days (KDSCDC_RETENTION_DAYS). Start later, or trigger the "
                "full refresh, which needs no landing."
            )
    return batches


def batches_with_ids(connection: Connection, pipeline: Pipeline, ids: Sequence[int]) -> list[Batch]:
    found = connection.execute(_BATCHES.format("id = any(%(ids)s)"), {"pipeline": pipeline.name, "ids": list(ids)})
    return [Batch(*row) for row in found]


def batches_since_source_time(connection: Connection, pipeline: Pipeline, since: datetime) -> list[Batch]:
    found = connection.execute(
        _BATCHES.format("newest_source_time >= %(since)s"), {"pipeline": pipeline.name, "since": since}
    )
    return [Batch(*row) for row in found]


def replay_batches(
    connection: Connection, pipeline: Pipeline, batches: Sequence[Batch], run: Run, track: Track = untracked
) -> int:
    """Stage them again. Returns the number of messages."""
    groups = track(list(grouped(batches)), f"Replaying {pipeline.name}")
    return sum(stage_batches(connection, pipeline, group, run, replay=True) for group in groups)


def replay_quarantined(
    connection: Connection, pipeline: Pipeline, reason: str, run: Run, track: Track = untracked
) -> int:
    """Try quarantined records again, from quarantine's own copy. Those that fail again stay. Returns how many."""
    if reason == "retries_exhausted":
        with pipeline_transaction(connection, pipeline.name):
            revived = connection.execute(
                "update cdc.unresolved set (exhausted_at, first_seen_at, next_retry_at, attempts) = "
                "(null, now(), now(), 0) where pipeline = %s and exhausted_at is not null",
                (pipeline.name,),
            ).rowcount
        retry_due(connection, pipeline, run)
        return revived
    query = "select id, 1, length(body) from cdc.quarantine where pipeline = %s and reason = %s order by arrival"
    records = [Batch(*row) for row in connection.execute(query, (pipeline.name, reason))]
    for ids in track(list(grouped(records)), f"Replaying {pipeline.name}"):
        _stage_quarantined(connection, pipeline, ids, run)
    return len(records)


@retry_conflicts
def _stage_quarantined(connection: Connection, pipeline: Pipeline, ids: list[int], run: Run) -> None:
    with pipeline_transaction(connection, pipeline.name):
        query = "select arrival, body from cdc.quarantine where id = any(%s) order by arrival"
        stage_messages(
            connection, pipeline, connection.execute(query, (ids,), binary=True).fetchall(), run, replay=True
        )


def curate_replayed(connection: Connection, pipeline: Pipeline, run: Run, track: Track = untracked) -> flow.Outcome:
    """Recompute every key that the run replayed, then finish whatever else is pending."""
    outcome, scope = flow.Outcome(), changed_keys.of_run(connection, run)
    for target in track(list(pipeline.targets.values()), f"Curating {pipeline.name}") if scope.set_ids else ():
        with outcome.attempt(target):
            outcome.counts[target.name] = curate(connection, pipeline, target, scope, run, with_backlog=False).counts
    return flow.finish(connection, pipeline, run, outcome)
