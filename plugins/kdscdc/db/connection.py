"""Connections to the warehouse, and its errors in words that are safe to log."""

import itertools
import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
import tenacity
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.pq import TransactionStatus

from kdscdc.db.poolers import require_own_session
from kdscdc.errors import BusyError, KdscdcError

logger = logging.getLogger(__name__)

Connection = psycopg.Connection[Any]
CLIENT_DEFAULTS = {
    "connect_timeout": 10,
    # A server that vanishes says nothing. Keepalives end the wait for its reply, and the timeout that for a send.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
"""libpq's parameters, where the URL or Airflow's connection does not set them."""
SERVERS_LIMITS = (errors.QueryCanceled, errors.ConfigurationLimitExceeded, errors.DiskFull, errors.OutOfMemory)
"""Such as `statement_timeout` and `temp_file_limit`, which small transactions may well keep to."""
_OLDEST_SERVER = 150000
_PLAN_SECONDS = 5
_cursor_numbers = itertools.count()
_planned_at: WeakKeyDictionary[Connection, float] = WeakKeyDictionary()


def connect(url: str) -> Connection:
    try:
        defaults = CLIENT_DEFAULTS | {"application_name": "kdscdc"}
        return prepare(psycopg.connect(**(defaults | psycopg.conninfo.conninfo_to_dict(url))))  # type: ignore[arg-type]
    except psycopg.ProgrammingError:
        raise KdscdcError("KDSCDC_DATABASE_URL is not a URL like postgresql://user:password@host/database.") from None
    except psycopg.OperationalError as error:
        raise KdscdcError(f"The warehouse cannot be reached: {str(error).splitlines()[0]}") from None


def prepare(connection: Connection) -> Connection:
    """Set a connection up as the stages expect it, wherever it came from."""
    connection.autocommit = True
    connection.row_factory = psycopg.rows.tuple_row
    require_own_session(connection, "warehouse")
    connection.prepare_threshold = 1
    connection.execute(
        "set client_encoding = 'UTF8'; set timezone = 'UTC'; set datestyle = 'ISO, MDY'; set jit = off; "
        # A target's casts and formats must give the same text in every session.
        "set intervalstyle = postgres; set extra_float_digits = 1; set bytea_output = hex; set lc_time = 'C'; "
        "set lc_numeric = 'C'; set lc_monetary = 'C'; set default_text_search_config = 'pg_catalog.english'; "
        "set standard_conforming_strings = on; set transform_null_equals = off; "
        "set work_mem = '32MB'; set default_transaction_isolation = 'read committed'; "
        # The server's log must not get the rows of a statement that fails.
        "set log_parameter_max_length_on_error = 0; "
        # A worker whose machine is lost would otherwise keep its locks for two hours.
        "set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3"
    )
    if connection.info.server_version < _OLDEST_SERVER or connection.info.parameter_status("server_encoding") != "UTF8":
        connection.close()
        raise KdscdcError("The warehouse must be a UTF8 database on PostgreSQL 15 or newer.")
    return connection


@contextmanager
def in_time_zone(connection: Connection, zone: str) -> Iterator[None]:
    """Give the session this zone for a while. A target's statements run in its zone, and all else in UTC."""
    before, setting = connection.info.parameter_status("TimeZone"), "select set_config('timezone', %s, false)"
    if before == zone:
        yield
        return
    connection.execute(setting, (zone,))
    try:
        yield
    finally:
        # A transaction that failed takes the setting back by itself.
        if connection.info.transaction_status in (TransactionStatus.IDLE, TransactionStatus.INTRANS):
            connection.execute(setting, (before,))


def use_indexes(connection: Connection, first: str = "") -> None:
    """For this transaction, reach rows by index even where statistics lag behind a table's growth.

    `first` is more SQL for the same round trip.
    """
    now = time.monotonic()
    # A plan made while a table was small must not outlive its growth, and autovacuum would notice too late.
    if expired := now - _planned_at.setdefault(connection, now) > _PLAN_SECONDS:
        _planned_at[connection] = now
    settings = "set local enable_seqscan = off; set local max_parallel_workers_per_gather = 0"
    connection.execute(f"{first}; {settings}{'; discard plans' if expired else ''}", {}, prepare=False)


@contextmanager
def scanning(connection: Connection) -> Iterator[None]:
    """A pause in `use_indexes`, for a statement that may have to read whole tables."""
    connection.execute("set local enable_seqscan = on")
    try:
        yield
    finally:
        if connection.info.transaction_status == TransactionStatus.INTRANS:
            connection.execute("set local enable_seqscan = off")


@contextmanager
def planning_once(connection: Connection) -> Iterator[None]:
    """Have each prepared statement planned once, for a block in a transaction.

    PostgreSQL would plan it anew for its first five uses.
    """
    connection.execute("set local plan_cache_mode = force_generic_plan")
    yield
    connection.execute("set local plan_cache_mode to default")


def copy_blocks(connection: Connection, statement: str, blocks: Iterable[Buffer]) -> int:
    """Run a COPY FROM STDIN on blocks that are in its format already. Returns the number of rows."""
    with connection.cursor() as cursor:
        with cursor.copy(statement) as copy:
            for block in blocks:
                copy.write(block)
        return cursor.rowcount


def cursor_name(purpose: str) -> str:
    """A name for a cursor that may be opened while another for the same purpose is."""
    return f"{purpose}_{next(_cursor_numbers)}"


def table_exists(connection: Connection, quoted_name: str) -> bool:
    return bool(connection.execute("select where to_regclass(%s) is not null", (quoted_name,)).rowcount)


def is_passing(error: psycopg.Error) -> bool:
    """Whether it is no statement's own fault, but a lost connection, a deadlock, a lock or a full disk."""
    return not error.sqlstate or error.sqlstate.startswith(("08", "25", "40", "53", "55P03", "57", "58"))


def describe(error: psycopg.Error) -> str:
    """What went wrong. PostgreSQL quotes values in data errors and in details, so those parts are left out."""
    found = error.diag
    if isinstance(error, psycopg.DataError) and error.sqlstate:
        return f"a value could not be computed or stored ({type(error).__name__}, SQLSTATE {error.sqlstate})"
    text = found.message_primary or str(error).strip().partition("\n")[0]
    is_own_schema = isinstance(error, errors.InvalidSchemaName) and re.search(r"\b(cdc|curated|staging|steps)\b", text)
    if isinstance(error, errors.UndefinedTable) or is_own_schema:
        return f"{text}. Run `kdscdc db upgrade`"
    return text


@contextmanager
def translated_errors(subject: str = "The warehouse") -> Iterator[None]:
    try:
        yield
    except errors.LockNotAvailable:
        raise BusyError(f"{subject} is locked by another process. The work stays pending.") from None
    except psycopg.Error as error:
        raise KdscdcError(f"{subject} failed: {describe(error)}.") from None


CONFLICTS = (errors.DeadlockDetected, errors.SerializationFailure)
retry_conflicts = tenacity.retry(
    retry=tenacity.retry_if_exception_type(CONFLICTS),
    stop=tenacity.stop_after_attempt(6),
    wait=tenacity.wait_random_exponential(0.05, max=1),
    before_sleep=lambda attempt: logger.info("Retrying after a conflict with another transaction"),
    reraise=True,
)
"""For a function that is one whole transaction."""
