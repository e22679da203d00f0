"""Which targets are kept by steps, or could not be, and the tables that those steps have."""

from collections.abc import Iterable

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.declarations.plans import SCHEMA, prefix_of_steps

StoredTypes = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
"""For each table of terms and each step's view, its columns with their types."""
_sql = Statements(__file__)


class Build(msgspec.Struct, frozen=True):
    """The steps that a target has. These fields are the stored JSON."""

    fingerprint: str
    is_thorough: bool
    types: StoredTypes
    source_databases: tuple[str, ...]
    """Those that the steps hold."""


class StepsState(msgspec.Struct, frozen=True):
    build: Build | None
    failure: str | None
    """Why it has no steps."""
    is_outdated: bool
    """Whether the target was marked stale, or written without its steps. A failure is outdated after an hour."""
    recorded_at: str


def state_query() -> str:
    """The SQL for the state of the bound `target`, as JSON. It is null if the target has never needed steps."""
    return _sql("state")


def decode_state(text: str | None) -> StepsState | None:
    return msgspec.json.decode(text, type=StepsState) if text else None


def state_of(connection: Connection, target: str) -> StepsState | None:
    [(text,)] = connection.execute(f"select {state_query()}", {"target": target})
    return decode_state(text)


def record_build(connection: Connection, target: str, build: Build) -> None:
    """Record the steps as they are now. Like all writes here, it needs the target's lock."""
    connection.execute(
        _sql("record"), {"target": target, "build": msgspec.json.encode(build).decode(), "failure": None}
    )


def record_failure(connection: Connection, target: str, cause: str) -> None:
    drop_steps(connection, target)
    connection.execute(_sql("record"), {"target": target, "build": None, "failure": cause})


def drop_steps(connection: Connection, target: str) -> None:
    """Drop the target's steps, if it has any. Its own SELECT then keeps it."""
    connection.execute("delete from cdc.steps where target = %s", (target,))
    if tables := tables_of(connection, [target]):
        connection.execute(f"drop table {', '.join(name(SCHEMA, each) for each in tables)} cascade", {})


def rename_steps(connection: Connection, old: str, new: str) -> None:
    """Name a target's steps after its new name, which the registry has already."""
    before, after = prefix_of_steps(old), prefix_of_steps(new)
    query = (
        "select relname from pg_class where relnamespace = %s::regnamespace and relkind in ('r', 'v') and relname ^@ %s"
    )
    for (each,) in connection.execute(query, (SCHEMA, before)).fetchall():
        connection.execute(f"alter table {name(SCHEMA, each)} rename to {name(after + each.removeprefix(before))}", {})
    if (state := state_of(connection, new)) and state.build:
        types = tuple((after + table.removeprefix(before), columns) for table, columns in state.build.types)
        record_build(connection, new, msgspec.structs.replace(state.build, types=types))


def tables_of(connection: Connection, targets: Iterable[str]) -> list[str]:
    found = connection.execute(
        "select relname from pg_class where relnamespace = %s::regnamespace and relkind = 'r' "
        "and exists (select from unnest(%s::text[]) as prefix where starts_with(relname, prefix)) order by 1",
        (SCHEMA, list(map(prefix_of_steps, targets))),
    )
    return [table for (table,) in found]


def stored_bytes(connection: Connection, target: str) -> int:
    tables = [name(SCHEMA, each) for each in tables_of(connection, [target])]
    query = "select coalesce(sum(pg_total_relation_size(to_regclass(each))), 0) from unnest(%s::text[]) as each"
    [(size,)] = connection.execute(query, (tables,))
    return int(size)
