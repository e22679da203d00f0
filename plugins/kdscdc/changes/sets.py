"""Stored changed-key sets. Each is written with its change, and is pending for a target until that applies it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

import msgspec
import psycopg

from kdscdc.changes import bookmarks
from kdscdc.changes.changed_keys import POSITION, Change, ChangedKeys, Side, recorded_name
from kdscdc.db.arrays import array_of
from kdscdc.db.bound_rows import execute_rows
from kdscdc.db.connection import Connection
from kdscdc.db.editions import FINGERPRINTS, editions_with
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import SHADOW_MARK
from kdscdc.declarations.pipeline import Pipeline, harmless_columns
from kdscdc.declarations.targets import Target

MAX_KEYS_IN_XCOM = 1000
_UNSTARTED = (
    "cdc.targets as t join cdc.sources as s "
    "on s.pipeline = t.pipeline and t.started_in is not null and s.source_database <> all(t.started_in)"
)
_sql = Statements(__file__)
MovedParents = dict[tuple[str, str], list[tuple[str, ...]]]
"""By source database and child table, the keys of the parents that its rows have followed to another route."""


@dataclass(frozen=True)
class Recording:
    """Writes to the rows of one source database, whose keys go into one open set."""

    connection: Connection
    pipeline: Pipeline
    source_database: str
    set_id: int
    moved_parents: MovedParents

    @property
    def warehouse(self) -> Warehouse:
        return Warehouse(self.connection, self.pipeline)

    def execute(
        self, statement: str, parameters: Mapping[str, Any], binary: bool = False, by_key: bool = False
    ) -> psycopg.Cursor[Any]:
        """Run a statement, with `pipeline`, `source_database` and `set_id` bound."""
        own = {"pipeline": self.pipeline.name, "source_database": self.source_database, "set_id": self.set_id}
        return execute_rows(self.connection, statement, {**own, **parameters}, binary, by_key)


@dataclass(frozen=True)
class OpenSet:
    warehouse: Warehouse
    id: int
    moved_parents: MovedParents = field(default_factory=dict)
    """The writes add to it, so it is whole only once none of them is queued."""

    def recording(self, source_database: str) -> Recording:
        warehouse = self.warehouse
        return Recording(warehouse.connection, warehouse.pipeline, source_database, self.id, self.moved_parents)


@contextmanager
def open_set(
    warehouse: Warehouse,
    run: Run,
    batch_ids: Sequence[int] = (),
    *,
    pending: bool = True,
    of_target: str | None = None,
    only_for: Target | None = None,
) -> Iterator[OpenSet]:
    """Open a set inside the transaction that writes. At the end it is pending for the targets that it concerns.

    Its keys carry what both editions of an edited target need. A table that is opened has such a pipeline already.
    """
    has_editions = of_target or only_for
    [(set_id, fingerprints)] = warehouse.execute(
        "insert into cdc.changed_key_sets (pipeline, dag_id, run_id, batch_ids) "
        "values (%(pipeline)s, %(dag_id)s, %(run_id)s, %(batch_ids)s) "
        f"returning id, {'null' if has_editions else FINGERPRINTS}",
        batch_ids=list(batch_ids),
        **vars(run),
    )
    if not has_editions:
        warehouse = replace(warehouse, pipeline=editions_with(warehouse, fingerprints).both)
    yield OpenSet(warehouse, set_id)
    warehouse.execute(_sql("close"), id=set_id, pending=pending and not only_for, writer=of_target, mark=SHADOW_MARK)
    if only_for:
        statement = "insert into cdc.pending_sets select %(target)s, id from cdc.changed_key_sets where id = %(id)s"
        warehouse.execute(statement, target=only_for.name, id=set_id)


def record_images(table: str, columns: Sequence[str], are_bounded: bool = False) -> str:
    """The part of a writer's statement that records the keys of its `images`: see record.sql.

    They `are_bounded` if the statement is given its rows, a limited number at a time.
    """
    recorded = [recorded_name(table, column) for column in columns]
    return _sql("record", table=table, recorded=recorded, are_bounded=are_bounded)


def keys_of_run(warehouse: Warehouse, run: Run, batch_ids: Sequence[int] = ()) -> ChangedKeys:
    """What a run changed, and what its batches changed if another run staged them."""
    [(set_ids, counts, fingerprints)] = warehouse.execute(_of_run(), batch_ids=array_of(batch_ids), **vars(run))
    with_content, changes = editions_with(warehouse, fingerprints).both.carrying_content, None
    if sum(counts.values()) <= MAX_KEYS_IN_XCOM and counts.keys().isdisjoint(with_content):
        changes = list(read_changes(warehouse.connection, set_ids, list(counts), few=True))
    return ChangedKeys(sorted(batch_ids), set_ids, counts, changes)


@functools.cache
def _of_run() -> str:
    return _sql("of_run", fingerprints=FINGERPRINTS)


def read_changes(
    connection: Connection,
    set_ids: Sequence[int],
    tables: Sequence[str],
    sides: Sequence[Side] = ("before", "after"),
    *,
    few: bool = False,
) -> Iterator[Change]:
    """The stored changes of some tables. Unless they are known to be `few`, they stream, which needs a transaction."""
    if not set_ids:
        return
    with connection.cursor() if few else connection.cursor("changed_keys") as cursor:
        cursor.execute(
            "select source_database, table_name, side, changed_columns, keys::text, are_new from cdc.changed_keys "
            # With the lists' lengths hidden, PostgreSQL keeps one plan for all.
            "where set_id = any((select %s::bigint[])::bigint[]) and table_name = any((select %s::text[])::text[]) "
            "and side = any((select %s::text[])::text[])",
            (array_of(set_ids), array_of(tables), array_of(sides)),
        )
        while rows := cursor.fetchmany(32):
            for source_database, table, side, columns, keys, are_new in rows:
                yield Change(source_database, table, side, columns, msgspec.json.decode(keys), are_new)


def pending_changes_of(connection: Connection, target: Target, table: str, key: Mapping[str, str]) -> list[Change]:
    """The changes of one row that the target has not applied. `key` has its values as text, by column."""
    column, value = next(iter(key.items()))
    found = connection.execute(
        "select source_database, side, changed_columns, keys::text from cdc.changed_keys "
        "where set_id in (select set_id from cdc.pending_sets where target = %s) and table_name = %s "
        "and (keys -> %s)::jsonb ? %s",
        (target.name, table, recorded_name(table, column), value),
    )
    changes = []
    for source_database, side, columns, text in found:
        keys = msgspec.json.decode(text)
        rows = zip(*(keys[recorded_name(table, column)] for column in key), strict=True)
        if places := [place for place, row in enumerate(rows) if row == tuple(key.values())]:
            own = {name: [values[place] for place in places] for name, values in keys.items()}
            changes.append(Change(source_database, table, side, columns, own))
    return changes


def count_keys(connection: Connection, set_ids: Sequence[int], table: str, side: Side) -> int:
    [(count,)] = connection.execute(
        "select coalesce(sum(key_count), 0) from cdc.changed_keys "
        "where set_id = any(%s) and table_name = %s and side = %s",
        (list(set_ids), table, side),
    )
    return int(count)


def made_since(warehouse: Warehouse, time: datetime) -> list[int]:
    query = "select id from cdc.changed_key_sets where pipeline = %(pipeline)s and created_at >= %(time)s"
    return [set_id for (set_id,) in warehouse.execute(query, time=time)]


def are_kept(connection: Connection, set_ids: Sequence[int]) -> bool:
    if not set_ids:
        return True
    found = connection.execute("select from cdc.changed_key_sets where id = any(%s)", (list(set_ids),))
    return found.rowcount == len(set(set_ids))


def pending_sets(connection: Connection, target: Target) -> dict[int, int]:
    """The sets that the target has not applied, oldest first, with their sizes."""
    found = connection.execute(
        "select set_id, (select key_count from cdc.changed_key_sets where id = set_id) "
        "from cdc.pending_sets where target = %s order by set_id",
        (target.name,),
    )
    return dict(found.fetchall())


def pending_sets_of_run(connection: Connection, target: Target, run: Run) -> list[int]:
    found = connection.execute(
        "select id from cdc.changed_key_sets join cdc.pending_sets on set_id = id "
        "where target = %s and run_id = %s and dag_id = %s",
        (target.name, run.run_id, run.dag_id),
    )
    return [set_id for (set_id,) in found]


def unstarted_databases(warehouse: Warehouse, target: Target) -> list[str]:
    """The source databases in which the target may lack rows to which no change leads."""
    found = warehouse.execute(f"select s.source_database from {_UNSTARTED} where t.name = %(name)s", name=target.name)
    return [source_database for (source_database,) in found]


def targets_behind(warehouse: Warehouse) -> list[Target]:
    """The targets that have a pending set or deferred scopes, or have yet to start in a source database."""
    found = warehouse.execute(
        "select name from unnest(%(targets)s::text[]) as name "
        "where (select true from cdc.pending_sets where target = name limit 1) "
        "or (select true from cdc.deferred_scopes where target = name limit 1) "
        f"or name in (select t.name from {_UNSTARTED})",
        targets=list(warehouse.pipeline.targets),
    )
    return [warehouse.pipeline.targets[name] for (name,) in found]


def mark_applied(connection: Connection, target: Target, set_ids: Sequence[int]) -> None:
    """Note that the target has applied these sets. Call it in the transaction that writes the target."""
    statement = "delete from cdc.pending_sets where target = %s and set_id = any(%s)"
    connection.execute(statement, (target.name, array_of(set_ids)))


def forget_target(connection: Connection, target: str) -> None:
    connection.execute("delete from cdc.pending_sets where target = %s", (target,))


def rename_target(connection: Connection, old: str, new: str) -> None:
    connection.execute("update cdc.pending_sets set target = %s where target = %s", (new, old))


def forget_recorded(connection: Connection, set_ids: Sequence[int], recorded_names: Sequence[str]) -> None:
    """Take the values of columns that no target reads any more out of these sets."""
    connection.execute(
        "update cdc.changed_keys set keys = (keys::jsonb - %(names)s::text[])::json "
        "where set_id = any(%(ids)s) and keys::jsonb ?| %(names)s",
        {"ids": list(set_ids), "names": list(recorded_names)},
    )


def drop_content(warehouse: Warehouse) -> None:
    """Drop the applied sets that may hold content. A task that is cleared then refreshes.

    It goes by what each set holds: the reader, the edition or the target for which that was recorded may be gone.
    """
    inputs = warehouse.pipeline.inputs.values()
    harmless = [recorded_name(each.name, name) for each in inputs for name in (*harmless_columns(each), POSITION)]
    warehouse.execute(_sql("drop_content"), harmless=harmless)
    bookmarks.forget(warehouse)


def drop_keys_of(warehouse: Warehouse, inputs: Sequence[str]) -> None:
    """Drop the applied sets that hold keys of these inputs."""
    warehouse.execute(
        "delete from cdc.changed_key_sets as s where pipeline = %(pipeline)s "
        "and id not in (select set_id from cdc.pending_sets) "
        "and exists (select from cdc.changed_keys where set_id = s.id and table_name = any(%(tables)s))",
        tables=list(inputs),
    )
    bookmarks.forget(warehouse)


def prune(warehouse: Warehouse, cutoff: date) -> None:
    """What a target has yet to apply stays."""
    warehouse.execute(
        "delete from cdc.changed_key_sets where pipeline = %(pipeline)s and created_at < %(cutoff)s "
        "and id not in (select set_id from cdc.pending_sets)",
        cutoff=cutoff,
    )
