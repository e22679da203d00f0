"""Mending a source whose log restarted."""

from dataclasses import dataclass
from datetime import datetime

from kdscdc.curation.changed_keys import recording
from kdscdc.curation.refresh import Track, untracked
from kdscdc.db.connection import Connection
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.db.statements import render
from kdscdc.debezium.position import source_time_of
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.operations.replay import batches_since_source_time, replay_batches
from kdscdc.routing.router import Router
from kdscdc.staging.sources import as_datetime

MAX_EPOCHS = 127


@dataclass(frozen=True)
class Source:
    name: str
    epochs: list[datetime]
    high_water_at: datetime | None
    """The source time of the highest position."""
    restarted_after: datetime | None


def list_sources(connection: Connection, pipeline: Pipeline) -> list[Source]:
    found = connection.execute(
        "select source_database, epochs, high_water, restarted_after from cdc.sources where pipeline = %s order by 1",
        (pipeline.name,),
    )
    return [
        Source(name, sorted(epochs), high and as_datetime(source_time_of(high)), restarted)
        for name, epochs, high, restarted in found
    ]


def start_epoch(
    connection: Connection, pipeline: Pipeline, source: str, since: datetime, run: Run, track: Track = untracked
) -> int:
    """Make events from this source time on outrank earlier ones, and replay them. Returns how many were replayed."""
    with pipeline_transaction(connection, pipeline.name), recording(connection, pipeline.name, run) as set_id:
        [(started,)] = connection.execute("select clock_timestamp()")
        [known] = (each for each in list_sources(connection, pipeline) if each.name == source)
        epochs = sorted({*known.epochs, since})
        if len(epochs) > MAX_EPOCHS:
            raise KdscdcError(f"{source} already has {MAX_EPOCHS} epochs, which is the limit.")
        # The mark stays if it is from before both the new epoch and the restart, so that a late `since` is noticed.
        start = min(since, known.restarted_after or since)
        keep = bool(known.high_water_at and known.high_water_at < since and known.high_water_at <= start)
        connection.execute(
            "update cdc.sources set epochs = %s, high_water = case when %s then high_water end "
            "where pipeline = %s and source_database = %s",
            (epochs, keep, pipeline.name, source),
        )
        parameters = Router(connection, pipeline, source, set_id).parameters | {"since": since, "epochs": epochs}
        for log in (each for each in pipeline.inputs.values() if each.is_log):
            connection.execute(render("operations/sql/renumber_log.sql", carried=pipeline.carried(log)), parameters)
    messages = replay_batches(connection, pipeline, batches_since_source_time(connection, pipeline, start), run, track)
    # If `since` was too late, the replay has found the log still falling, and the alarm must stay.
    connection.execute(
        "update cdc.sources set restarted_after = null where pipeline = %s and source_database = %s "
        "and alarmed_at < %s",
        (pipeline.name, source, started),
    )
    return messages


def dismiss_alarm(connection: Connection, pipeline: Pipeline, source: str) -> None:
    """For a source whose clock jumped while its log went on."""
    with pipeline_transaction(connection, pipeline.name):
        connection.execute(
            "update cdc.sources set restarted_after = null, high_water = null "
            "where pipeline = %s and source_database = %s",
            (pipeline.name, source),
        )
