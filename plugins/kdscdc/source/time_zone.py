"""The time zone in which the source's own SELECTs run."""

from typing import NamedTuple

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.declarations.times import UTC, time_zone
from kdscdc.source.connection import source_errors

_sql = Statements(__file__)


class SourceZone(NamedTuple):
    name: str
    doubt: str | None
    """Why a person must check it."""


def read_zone(source: Connection) -> SourceZone:
    """The database's own setting, or else the server's. That of the role or the client does not count."""
    with source_errors(), source.transaction():
        source.execute("set local timezone to default")
        [(own, of_logs)] = source.execute(_sql("setting"), {})
    try:
        name = time_zone(own or of_logs)
    except ValueError:
        return SourceZone(
            UTC, f"The source's time zone is {own or of_logs}, which is no zone's name. Fill in `timezone`."
        )
    doubt = f"This role's own time zone hides the server's, so `timezone` is that of its log, {name}. See that it fits."
    return SourceZone(name, None if own else doubt)
