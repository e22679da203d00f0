"""Routing stored rows again, and carrying a changed route down to their descendants."""

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import psycopg
from more_itertools import chunked

from kdscdc.changes.sets import Recording, record_images
from kdscdc.db.bound_rows import CHUNK_ROWS, bind_rows
from kdscdc.db.quoting import name, names_as_text
from kdscdc.db.statements import Statements
from kdscdc.db.write_queue import Send, at_once
from kdscdc.declarations.inputs import Columns
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Input, Table
from kdscdc.events.event import TextKey
from kdscdc.routing.route_statement import old_columns, route_columns, route_statement

logger = logging.getLogger(__name__)

_FAMILIES_AT_ONCE = 2000
_NEW_EVENTS = {"touch": False, "cascade": False}
_sql = Statements(__file__)


def warn_of_move(table: Table, key: Sequence[Any], old_store: object, new_store: object) -> None:
    logger.warning("%s %s changed store, from %s to %s", table.name, ",".join(map(str, key)), old_store, new_store)


class Moved(msgspec.Struct, array_like=True, gc=False):
    """A row whose children must be routed again."""

    stores: tuple[str, str] | None
    """The old and the new one, if it changed."""
    key: TextKey
    is_new: bool


def _moved(cursor: psycopg.Cursor[Any]) -> list[Moved]:
    [(text,)] = cursor.fetchall()
    return msgspec.json.decode(text, type=list[Moved])


def write_routed(
    recording: Recording, table: Table, statement: str, parts: Iterable[Mapping[str, Any]], send: Send = at_once
) -> None:
    """Run a route statement that writes new events, for each part's parameters. Then route the moved rows' children."""
    moved: list[Moved] = []

    def write(part: Mapping[str, Any]) -> None:
        moved.extend(_moved(recording.execute(statement, {**part, **_NEW_EVENTS}, by_key=True)))

    def follow_moves() -> None:
        for row in moved:
            if row.stores:
                warn_of_move(table, row.key, *row.stores)
        _reroute_children(recording, table, moved, cascade=False)

    for part in parts:
        send(functools.partial(write, part))
    send(follow_moves)


def reroute(
    recording: Recording,
    table: Table,
    by: tuple[str, ...],
    values: Iterable[Sequence[Any]],
    *,
    touch: bool = False,
    cascade: bool = False,
) -> None:
    """Route again the rows whose `by` columns hold one of `values`.

    `touch` puts them in the changed-key set even if their route stays; `cascade` touches all descendants too.
    """
    statement = _reroute_statement(recording.pipeline, table, by)
    for chunk in chunked(values, CHUNK_ROWS):
        moved = recording.execute(statement, {**bind_rows("k", chunk), "touch": touch or cascade, "cascade": cascade})
        _reroute_children(recording, table, _moved(moved), cascade)


def reroute_alone(recording: Recording, table: Table, keys: Sequence[Sequence[Any]]) -> None:
    """Route some rows again, and put them in the changed-key set. Their children are left to the caller."""
    statement = _reroute_statement(recording.pipeline, table, table.key)
    recording.execute(statement, {**bind_rows("k", keys), "touch": True, "cascade": False})


def reroute_all(recording: Recording) -> None:
    """Route every row again, and put it in the changed-key set. Stores may change, so this is one transaction."""
    for table in recording.pipeline.roots:
        with recording.connection.cursor("all_rows") as keys:
            keys.itersize = _FAMILIES_AT_ONCE
            keys.execute(
                f"select {names_as_text(table.key)} from {name('staging', table.staging)} where source_database = %s",
                (recording.source_database,),
            )
            for chunk in chunked(keys, _FAMILIES_AT_ONCE):
                reroute(recording, table, table.key, chunk, cascade=True)
                touch_history(recording, table, table.key, chunk)


def touch_history(recording: Recording, table: Table, by: tuple[str, ...], values: Sequence[Sequence[Any]]) -> None:
    """Put events of the table's history in the changed-key set, as ones that targets must repair or remove."""
    if table.history:
        touch_past(recording, recording.pipeline.history_of(table), by, values)


def touch_past(recording: Recording, input_: Input, by: tuple[str, ...], values: Sequence[Sequence[Any]]) -> None:
    """Put rows of a history, or versions, in the changed-key set."""
    if values:
        carried = recording.pipeline.carried(input_)
        record = record_images(input_.name, carried.names)
        statement = _sql("touch_history", by=Columns(input_, by), carried=carried, record=record)
        recording.execute(statement, bind_rows("k", values))


def children_of(recording: Recording, table: Table) -> Iterator[tuple[Table, str]]:
    """Each table that has this one as its parent, with each source database in which it does."""
    for child in recording.pipeline.tables.values():
        if child.parent is table:
            databases = [recording.source_database]
            if child.per_schema and table.is_common:
                databases = recording.warehouse.schemas_sharing(recording.source_database)
            yield from ((child, database) for database in databases)


def _reroute_children(recording: Recording, table: Table, moved: Sequence[Moved], cascade: bool) -> None:
    for child, database in children_of(recording, table) if moved else ():
        there = replace(recording, source_database=database)
        reroute(there, child, child.link, (row.key for row in moved if not row.is_new), cascade=cascade)
        # Targets rely on finding a new row's children in its set, even those that had their route already.
        reroute(there, child, child.link, (row.key for row in moved if row.is_new), touch=True, cascade=cascade)
        if not cascade:
            recording.moved_parents.setdefault((database, child.name), []).extend(row.key for row in moved)


@functools.lru_cache(256)
def _reroute_statement(pipeline: Pipeline, table: Table, by: tuple[str, ...]) -> str:
    types = [table.columns[column] for column in by]
    if table.parent and by == table.link:
        # A link is compared in its parent's type, which may be the wider one.
        types = [table.parent.columns[column] for column in table.parent.key]
    merged = _sql("stored_rows", table=table, by=by, types=types, old_columns=old_columns(pipeline, table))
    writes = _sql("reroute", table=table, route_columns=route_columns(table))
    return route_statement(pipeline, table, merged=merged, writes=writes, new_events=False)
