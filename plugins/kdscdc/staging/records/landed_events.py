"""Finding one row in staging, and its events in landing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import has_key, name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, Key, as_text
from kdscdc.events.reader import Reader
from kdscdc.events.refusals import RefusedError
from kdscdc.events.types import RANGES
from kdscdc.intake.landing import read_landed, split_arrival
from kdscdc.intake.sieves import Sieve, spellings_of_name
from kdscdc.staging.records.outcomes import Outcome, batches_with_key
from kdscdc.staging.records.source_databases import open_reader


@dataclass(frozen=True)
class LandedEvent:
    event: Event
    message: bytes
    landed_at: datetime
    outcome: Outcome


def source_databases_with(connection: Connection, table: Table, key: Key) -> list[str]:
    query = f"select source_database from {name('staging', table.staging)} where {has_key(table.key)} order by 1"
    return [source_database for (source_database,) in connection.execute(query, as_text(key))]


def are_one_key(connection: Connection, table: Table, one: Key, other: Key) -> bool:
    """Whether two keys are equal, also where they are spelled differently, which only PostgreSQL can tell."""
    if as_text(one) == as_text(other):
        return True
    types = [table.columns[column] for column in table.key]
    if len(one) != len(other) or not any(column.is_loose or column.kind == "char" for column in types):
        return False
    row = ", ".join(f"%s::{column.definition}" for column in types)
    return bool(connection.execute(f"select where ({row}) = ({row})", (*as_text(one), *as_text(other))).rowcount)


def _as_printed(connection: Connection, table: Table, key: Key) -> Key:
    """The key as PostgreSQL prints it, and so as messages have it: a `char(n)` padded, and a range in its one form."""
    types = [table.columns[column] for column in table.key]
    if not any(column.kind in ("char", *RANGES) for column in types):
        return key
    parts = ", ".join(f"format('%%s', %s::{column.definition})" for column in types)
    [printed] = connection.execute(f"select {parts}", as_text(key))
    return tuple(
        new if kind.kind in ("char", *RANGES) else old for old, new, kind in zip(key, printed, types, strict=True)
    )


def spellings_of_table(table: Table) -> list[str]:
    """The texts of which each message of the table holds one, also if it is from before a rename."""
    return [each for named in table.names_in_messages for each in spellings_of_name(named)]


def landed_events(
    warehouse: Warehouse, table: Table, source_database: str, key: Key, reader: Reader | None = None
) -> Iterator[LandedEvent]:
    """The row's staged events that landing still has, oldest first."""
    reader, wanted = reader or open_reader(warehouse), (table.name, source_database)
    # Rows of other tables, and of other customers' schemas, often have the same key.
    groups = [spellings_of_table(table)]
    if table.per_schema and (claim := reader.places.claims.get(source_database)) and table.name in claim.tables:
        database, schema = claim.tables[table.name]
        groups.append(spellings_of_name(schema or database))
    sieve = Sieve(groups)
    for batch in batches_with_key(warehouse, key, _as_printed(warehouse.connection, table, key)):
        for arrival, message in read_landed(warehouse.connection, batch.id, list(batch.outcomes), sieve):
            with contextlib.suppress(RefusedError):
                event = reader.read(message)
                # Only a hash of the key is stored, and other rows can have the same.
                is_of_table = event and (event.table, event.source_database) == wanted
                if event and is_of_table and are_one_key(warehouse.connection, table, event.key, key):
                    event.arrival = arrival
                    yield LandedEvent(event, message, batch.landed_at, batch.outcomes[split_arrival(arrival)[1]])
