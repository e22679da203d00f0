"""All that waits for one target. It is read in one round trip, of which a small change mostly consists."""

import functools
from typing import NamedTuple

from kdscdc.curation.store.steps import StepsState, decode_state, state_query
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.declarations.targets import Target

_sql = Statements(__file__)


class Waiting(NamedTuple):
    sets: dict[int, int]
    """The pending ones, with their sizes."""
    pages: list[int]
    """Of deferred scopes, oldest first."""
    with_set_aside: set[str]
    """The source databases in which it has set something aside."""
    steps: StepsState | None
    rows_read: int | None
    """How many rows the session has read so far of the tables that were to be measured."""
    fingerprint: str | None
    """That of the edition which the target's table follows."""


@functools.cache
def _query() -> str:
    return _sql("read", steps=state_query())


def waiting_for(connection: Connection, target: Target, measured: list[str] | None = None) -> Waiting:
    parameters = {"target": target.name, "measured": measured}
    [(sets, pages, source_databases, steps, rows_read, fingerprint)] = connection.execute(_query(), parameters)
    return Waiting(dict(sets), pages, set(source_databases), decode_state(steps), rows_read, fingerprint)
