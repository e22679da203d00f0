"""A read-only connection to the source database. Its password reaches no message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from kdscdc.db.connection import CLIENT_DEFAULTS, Connection, describe
from kdscdc.db.poolers import require_own_session
from kdscdc.errors import KdscdcError, UnreachableError

_SCHEMES = ("postgresql", "postgres")
_AMBIGUOUS = re.compile(r"\w+://(?:[^@/]*@[^?]*@|[^@/]*:[^@/]*/[^?]*@)")


@contextmanager
def open_source(url: str) -> Iterator[Connection]:
    scheme, separator, _ = url.partition("://")
    if separator and scheme.isalnum() and scheme not in _SCHEMES:
        raise not_read_yet(scheme)
    if _AMBIGUOUS.match(url):
        # libpq would take a part of the password for the host or the port, and quote it in its error.
        raise KdscdcError("The source's URL is ambiguous. In a password, write @ as %40 and / as %2F.")
    # libpq would send it, and so hide the source's own time zone. Every connection of kdscdc sets its own anyway.
    os.environ.pop("PGTZ", None)
    try:
        parameters = CLIENT_DEFAULTS | {"application_name": "kdscdc"} | psycopg.conninfo.conninfo_to_dict(url)
        connection = psycopg.connect(**parameters)  # type: ignore[arg-type]
    except psycopg.ProgrammingError:
        raise KdscdcError("The source is not a URL like postgresql://user:password@host/database.") from None
    except psycopg.OperationalError as error:
        raise unreachable(error) from None
    with connection:
        yield prepare_source(connection)


def not_read_yet(kind: str) -> KdscdcError:
    return KdscdcError(f"A {kind} source is not read yet: only PostgreSQL is. Its stream works without --source.")


def unreachable(error: psycopg.OperationalError) -> UnreachableError:
    return UnreachableError(f"The source cannot be reached: {str(error).splitlines()[0]}")


def prepare_source(connection: Connection) -> Connection:
    """Set a connection up for reading, wherever it came from."""
    connection.autocommit = True
    connection.row_factory = psycopg.rows.tuple_row
    with source_errors():
        require_own_session(connection, "source")
        connection.execute(
            "set default_transaction_read_only = on; set client_encoding = 'UTF8'; set timezone = 'UTC'; "
            "set datestyle = 'ISO'; set jit = off; set default_transaction_isolation = 'read committed'; "
            # A policy then fails a statement, where it would hide rows. And no read queues for long behind DDL.
            "set row_security = off; set lock_timeout = '1min'"
        )
    return connection


@contextmanager
def source_errors() -> Iterator[None]:
    """Report the block's database errors as the source's, so that they are not taken for the warehouse's."""
    try:
        yield
    except psycopg.Error as error:
        cause = describe(error).removesuffix(". Run `kdscdc db upgrade`")
        raise KdscdcError(f"The source failed: {cause}.") from None
