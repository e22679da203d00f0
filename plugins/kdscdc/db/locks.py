"""Advisory locks. Two releases can run side by side during a deployment, so a lock's name never changes."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NewType

from psycopg import errors
from psycopg.pq import TransactionStatus

from kdscdc.db.connection import Connection, use_indexes
from kdscdc.db.poolers import require_same_session
from kdscdc.db.quoting import literal
from kdscdc.errors import BusyError

Lock = NewType("Lock", str)

MIGRATION = Lock("migration")
LANDING_PARTITIONS = Lock("landing partitions")


def pipeline_lock(pipeline: str) -> Lock:
    return Lock(f"pipeline {pipeline}")


def snapshot_lock(pipeline: str) -> Lock:
    return Lock(f"snapshot {pipeline}")


def judging_lock(pipeline: str) -> Lock:
    """The lock of the search for unconfirmed rows."""
    return Lock(f"judging {pipeline}")


def edit_lock(pipeline: str) -> Lock:
    """The lock of whoever builds shadows. Any that exist without it were left by a process that was killed."""
    return Lock(f"edit {pipeline}")


def target_lock(target: str) -> Lock:
    return Lock(f"target {target}")


def collection_lock(target: str) -> Lock:
    """Typesense has no conditional write, so a collection has one writer at a time."""
    return Lock(f"collection {target}")


def redshift_lock(target: str) -> Lock:
    return Lock(f"redshift {target}")


def reindex_lock(target: str) -> Lock:
    return Lock(f"reindex {target}")


@functools.lru_cache(256)
def lock_key(lock: Lock) -> str:
    """The SQL for the number that PostgreSQL knows the lock by."""
    return f"hashtextextended({literal(f'kdscdc {lock}')}, 0)"


@contextmanager
def locked(connection: Connection, lock: Lock, wait: float | None = None) -> Iterator[None]:
    """Hold the lock on the connection. Raises BusyError after `wait` seconds; None waits for good.

    Such a lock, unlike a transaction's, can be taken before the snapshot that it protects.
    """
    with _taking(connection, "pg_advisory_lock", lock, wait) as statement:
        connection.execute(statement, {}, prepare=False)
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute(f"select pg_advisory_unlock({lock_key(lock)})", {})


def is_held(connection: Connection, lock: Lock) -> bool:
    """Whether another connection holds the lock."""
    return bool(connection.execute(f"select where not pg_try_advisory_xact_lock_shared({lock_key(lock)})", {}).rowcount)


@contextmanager
def locked_transaction(
    connection: Connection, lock: Lock, wait: float | None = None, *, shared: bool = False
) -> Iterator[None]:
    """A transaction that holds the lock, and reaches rows by index. Those that are `shared` can run together."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with connection.transaction():
        with _taking(connection, function, lock, wait) as statement:
            use_indexes(connection, statement)
        yield


@contextmanager
def locked_snapshot(connection: Connection, lock: Lock, wait: float | None = None) -> Iterator[None]:
    """A `locked_transaction` that sees everything as of one moment, which comes after it has the lock."""
    assert connection.info.transaction_status != TransactionStatus.INTRANS, "It would commit the open transaction."
    key, is_the_transactions = lock_key(lock), False
    try:
        with _taking(connection, "pg_advisory_lock", lock, wait) as taking:
            # The connection waits for the lock. A new transaction then takes it over, so that its end frees it.
            use_indexes(
                connection,
                f"begin; {taking}; commit; begin isolation level repeatable read; "
                f"set local lock_timeout = {round((wait or 0) * 1000)}; "
                f"select pg_advisory_xact_lock({key}), pg_advisory_unlock({key})",
            )
        is_the_transactions = True
        yield
        connection.commit()
    except BaseException as error:
        # A connection that is lost has freed the lock.
        with suppress(errors.OperationalError):
            connection.rollback()
            if not (is_the_transactions or isinstance(error, BusyError)):
                connection.execute(f"select pg_advisory_unlock({key})", {})
        raise


def hold(connection: Connection, lock: Lock) -> None:
    """Hold the lock too, until the open transaction ends."""
    connection.execute(f"select pg_advisory_xact_lock({lock_key(lock)})", {})


@contextmanager
def _taking(connection: Connection, function: str, lock: Lock, wait: float | None) -> Iterator[str]:
    """Yields the SQL that takes the lock. Its timeout lasts for the transaction, so it bounds other waits too."""
    require_same_session(connection)
    timeout = 0 if wait is None else max(1, round(wait * 1000))
    try:
        yield f"set local lock_timeout = {timeout}; select {function}({lock_key(lock)})"
    except errors.LockNotAvailable:
        raise BusyError(f"Another process holds the lock of {lock}. The work stays pending.") from None
