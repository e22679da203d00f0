"""Source databases: their epochs, and noticing when a log restarts."""

import logging
from collections.abc import Iterable, Set
from datetime import UTC, datetime, timedelta

from kdscdc.db.connection import Connection
from kdscdc.debezium.position import Position, as_number, follows_the_log, is_mysql, source_time_of, token_of

log = logging.getLogger(__name__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Source time is only roughly in log order: commits race, and MySQL may stamp a change when its statement starts.
_SLACK = 5_000_000
_MYSQL_SLACK = 600_000_000
_MYSQL_ROW_SLACK = 60_000_000


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def read_epochs(connection: Connection, pipeline: str) -> dict[str, list[int]]:
    """The source times, in order, at which each source's log restarted."""
    query = "select source_database, epochs from cdc.sources where pipeline = %s and epochs <> '{}'"
    return {
        source: sorted((since - _EPOCH) // _MICROSECOND for since in epochs)
        for source, epochs in connection.execute(query, (pipeline,))
    }


def contradicts(position: Position, stored: Position) -> bool:
    """Whether a row's event lost by position although it happened later."""
    return source_time_of(position) > source_time_of(stored) and follows_the_log(position) and follows_the_log(stored)


def _slack(position: Position, high: Position, suspect: bool) -> int:
    if not is_mysql(position):
        return 0 if suspect else _SLACK
    # A long transaction can span one rotation of the log, but hardly two.
    if (as_number(high) >> 32) - (as_number(position) >> 32) > 1:
        return _SLACK
    return _MYSQL_ROW_SLACK if suspect else _MYSQL_SLACK


def watch_log(
    connection: Connection, pipeline: str, source: str, positions: Iterable[Position], suspects: Set[Position]
) -> None:
    """Raise the source's high-water mark, and record it if positions fell while source time moved on."""
    found = connection.execute(
        "select high_water, restarted_after from cdc.sources where pipeline = %s and source_database = %s",
        (pipeline, source),
    )
    stored, known_restart = found.fetchone() or (None, None)
    streamed = sorted(filter(follows_the_log, [*([stored] if stored else []), *positions]), key=source_time_of)
    high, high_token, restarted_after = None, b"", None
    for position in streamed:
        if (token := token_of(position)) >= high_token:
            high, high_token = position, token
        elif high and source_time_of(position) - source_time_of(high) > _slack(position, high, position in suspects):
            restarted_after = as_datetime(source_time_of(high))
    connection.execute(
        "insert into cdc.sources (pipeline, source_database, high_water) values (%s, %s, %s) "
        "on conflict (pipeline, source_database) do update set high_water = excluded.high_water",
        (pipeline, source, high),
    )
    if restarted_after:
        connection.execute(
            "update cdc.sources set restarted_after = greatest(restarted_after, %s), alarmed_at = clock_timestamp() "
            "where pipeline = %s and source_database = %s",
            (restarted_after, pipeline, source),
        )
        if not known_restart:
            log.error("The log of %s restarted after %s. `kdscdc status` says what to do.", source, restarted_after)
