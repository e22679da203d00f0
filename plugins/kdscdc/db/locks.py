"""Advisory locks: one a pipeline for staging and routing, one a target, one a collection."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import errors

from kdscdc.db.connection import Connection, use_indexes
from kdscdc.db.statements import literal
from kdscdc.errors import BusyError


@contextmanager
def locked(connection: Connection, name: str, wait: float | None = None) -> Iterator[None]:
    """Hold the session's lock of this name. Raises BusyError after `wait` seconds; None waits for good.

    A session lock, unlike a transaction's, can be taken before the snapshot that it protects.
    """
    with _taking("pg_advisory_lock", name, wait) as statement:
        connection.execute(statement, {}, prepare=False)
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute(f"select pg_advisory_unlock({_key(name)})", {})


@contextmanager
def pipeline_transaction(connection: Connection, pipeline: str, wait: float | None = None) -> Iterator[None]:
    """The transaction for any write to a pipeline's staging, relations, routes or mappings."""
    with connection.transaction():
        with _taking("pg_advisory_xact_lock", f"pipeline {pipeline}", wait) as statement:
            use_indexes(connection, statement)
        yield


@contextmanager
def _taking(function: str, name: str, wait: float | None) -> Iterator[str]:
    """Yields the SQL that takes the lock. Its timeout lasts for the transaction, so it bounds other waits too."""
    timeout = 0 if wait is None else max(1, round(wait * 1000))
    try:
        yield f"set local lock_timeout = {timeout}; select {function}({_key(name)})"
    except errors.LockNotAvailable:
        raise BusyError(f"Another process holds the lock of {name}. The work stays pending.") from None


@functools.lru_cache(256)
def _key(name: str) -> str:
    return f"hashtextextended({literal(f'kdscdc {name}')}, 0)"
