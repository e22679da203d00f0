"""Finding one source row, and the messages about it."""

import contextlib
from collections.abc import Iterator

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name, names
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.reader import Event, Key
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.intake.landing import Landed, messages_with_key
from kdscdc.staging.key_changes import as_text
from kdscdc.staging.sources import read_epochs


def has_key(columns: tuple[str, ...]) -> str:
    """A condition whose parameters are a key's values as text."""
    return f"({names(columns)}) = ({', '.join(['%s'] * len(columns))})"


def sources_with_row(connection: Connection, table: Table, key: Key) -> list[str]:
    query = f"select source_database from {name('staging', table.staging)} where {has_key(table.key)} order by 1"
    return [source for (source,) in connection.execute(query, as_text(key))]


def landed_events(connection: Connection, pipeline: Pipeline, key: Key) -> Iterator[tuple[Landed, Event]]:
    """The staged messages that landing still has about this key, in any table and source database."""
    reader = pipeline.reader(read_epochs(connection, pipeline.name))
    for landed in messages_with_key(connection, pipeline.name, key):
        with contextlib.suppress(RefusedError):
            if (event := reader.read(landed.body)) and as_text(event.key) == as_text(key):
                yield landed, event
