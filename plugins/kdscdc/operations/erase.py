"""Erasure: one row's content leaves the warehouse, and a mark on its key keeps it from coming back."""

from collections.abc import Iterator
from dataclasses import dataclass

from kdscdc.curation.changed_keys import recording
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.db.statements import name, render
from kdscdc.debezium.encoding import Gap
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.position import token_of
from kdscdc.debezium.reader import Key
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.intake.landing import blank, split_arrival
from kdscdc.operations.rows import has_key, landed_events, sources_with_row
from kdscdc.routing.router import Router, source_databases
from kdscdc.staging.key_changes import as_text
from kdscdc.staging.layout import current_layouts, fillable
from kdscdc.staging.mirror import Mirror
from kdscdc.staging.outcomes import may_be_about


@dataclass(frozen=True)
class Erasure:
    """What there is to erase."""

    sources: list[str]
    landed: set[int]
    quarantined: set[int]
    logged: int

    def __str__(self) -> str:
        return (
            f"the row in {', '.join(self.sources) or 'no source database'}, {len(self.landed)} landed messages, "
            f"{len(self.quarantined)} quarantined messages, {self.logged} history events, and its curated rows"
        )


def find(connection: Connection, pipeline: Pipeline, table: Table, key: Key, source: str | None) -> Erasure:
    """Stage what has landed first: only staged messages can be found by key."""
    text = as_text(key)
    sources = [each for each in sources_with_row(connection, table, key) if source in (None, each)]
    if len(sources) > 1:
        raise KdscdcError(f"{' and '.join(sources)} each have this key. Choose one with --source-database.")
    refused = list(_refused_messages(connection, pipeline, table, text, sources))
    if not sources and not refused:
        raise KdscdcError(f"{table.name} has no row {','.join(text)}. `kdscdc trace` looks in every table.")
    landed = {
        message.arrival
        for message, event in landed_events(connection, pipeline, key)
        if event.table == table.name and event.source_database in sources
    }
    logged = 0
    if table.history:
        query = f"select from {name('staging', table.log)} where {has_key(table.key)} and source_database = any(%s)"
        logged = connection.execute(query, (*text, sources)).rowcount
    return Erasure(
        sources or ([source] if source else source_databases(connection, pipeline.name)),
        landed | {arrival for arrival, is_quarantine in refused if not is_quarantine},
        {arrival for arrival, is_quarantine in refused if is_quarantine},
        logged,
    )


def former_keys(connection: Connection, pipeline: Pipeline, table: Table, key: Key, source: str) -> list[Key]:
    """The keys that the row had before primary key updates that landing still shows, unless they are in use again."""
    keys = [key]
    for known in keys:
        tokens = [
            token_of(event.position)
            for _, event in landed_events(connection, pipeline, known)
            if event.position and (event.table, event.source_database, event.op) == (table.name, source, "c")
        ]
        for token, old_key in connection.execute(
            "select token, old_key from cdc.key_changes "
            "where token = any(%s) and staging_table = %s and source_database = %s and old_key is not null",
            (tokens, table.staging, source),
        ).fetchall():
            [(deleted_at,)] = connection.execute(
                f"select case when _state = 'deleted' then _delete_position end from {name('staging', table.staging)} "
                f"where {has_key(table.key)} and source_database = %s",
                (*old_key, source),
            )
            if deleted_at and token_of(deleted_at) == token and tuple(old_key) not in map(as_text, keys):
                keys.append(tuple(old_key))
    return keys[1:]


def _refused_messages(
    connection: Connection, pipeline: Pipeline, table: Table, key: tuple[str, ...], sources: list[str]
) -> Iterator[tuple[int, bool]]:
    """The arrival of each, and whether it is in quarantine or in landing."""
    parameters = {"pipeline": pipeline.name, "table": table.name, "sources": sources, "key": list(key)}
    reader = pipeline.reader({})
    with connection.transaction(), connection.cursor("refused", binary=True) as found:
        found.execute(render("operations/sql/refused_messages.sql"), parameters)
        for arrival, in_quarantine, keyed, body in found:
            try:
                # One that was refused under other settings may be readable by now.
                event = reader.read(body)
                about = bool(
                    event
                    and (event.table, as_text(event.key)) == (table.name, key)
                    and (not sources or event.source_database in sources)
                )
            except RefusedError as refusal:
                about = len(key) == 1 and may_be_about(body, refusal, table.name, key[0])
            if keyed or about:
                yield arrival, in_quarantine


@retry_conflicts
def erase(connection: Connection, pipeline: Pipeline, table: Table, key: Key, source: str | None, run: Run) -> Erasure:
    """Erase everywhere but in the outputs, which follow by the changed-key set."""
    with pipeline_transaction(connection, pipeline.name), recording(connection, pipeline.name, run) as set_id:
        connection.execute("set local enable_seqscan = on")
        found = find(connection, pipeline, table, key, source)
        connection.execute("set local enable_seqscan = off")
        blank(connection, found.landed)
        connection.cursor().executemany(
            "update cdc.batch_outcomes set outcomes = overlay(outcomes placing 'e' from %s + 1) where batch_id = %s",
            [split_arrival(arrival)[::-1] for arrival in found.landed],
        )
        connection.execute("delete from cdc.quarantine where arrival = any(%s)", (list(found.quarantined),))
        layout = current_layouts(connection, pipeline)[table.name]
        for each in found.sources:
            _erase_row(Mirror(Router(connection, pipeline, each, set_id), table, layout), key)
        for each in found.sources or [""]:
            connection.execute(
                "insert into cdc.erasures values (%s, %s, %s, %s) on conflict do nothing",
                (pipeline.name, table.name, each, list(as_text(key))),
            )
    return found


def _erase_row(mirror: Mirror, key: Key) -> None:
    """The key and the link to the tenant stay, as they do in a relation."""
    router, table = mirror.router, mirror.table
    [row] = mirror.read([key]).values()
    row.state, row.cells = "erased", {}
    row.values = [None if column in fillable(table) else Gap.UNCHANGED for column in table.columns]
    mirror.write([row])
    if table.history:
        router.touch_log(table, table.key, [key])
        statement = f"delete from {name('staging', table.log)} where {has_key(table.key)} and source_database = %s"
        router.connection.execute(statement, (*as_text(key), router.source_database))
