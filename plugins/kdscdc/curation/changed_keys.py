"""The changed-key set: stored with the change, pending for each target, and carried between tasks as an XCom."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.statements import render

MAX_KEYS_IN_XCOM = 1000


class Change(msgspec.Struct):
    """Rows of one table that changed alike."""

    source_database: str
    table: str
    side: str
    """`after`, or `before` for rows that went away or whose links or slice changed."""
    changed_columns: list[str] | None
    """None if the whole row came, went or changed tenant."""
    keys: dict[str, list[str | None]]
    """Parallel lists, by `table.column`."""

    @property
    def size(self) -> int:
        return len(next(iter(self.keys.values())))


class ChangedKeys(msgspec.Struct):
    """The scope of one run."""

    batch_ids: list[int] = []
    set_ids: list[int] = []
    counts: dict[str, int] = {}
    changes: list[Change] | None = None
    """None past MAX_KEYS_IN_XCOM: the ids then stand for the keys."""

    def to_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, value: object) -> "ChangedKeys":
        return msgspec.convert(value, cls)


@contextmanager
def recording(
    connection: Connection, pipeline: str, run: Run, batch_ids: Sequence[int] = (), *, pending: bool = True
) -> Iterator[int]:
    """Open a set inside the pipeline's transaction. At the end it is pending for the targets that it concerns."""
    [(set_id,)] = connection.execute(
        "insert into cdc.changed_key_sets (pipeline, dag_id, run_id, batch_ids) values (%s, %s, %s, %s) returning id",
        (pipeline, run.dag_id, run.run_id, list(batch_ids)),
    )
    yield set_id
    connection.execute(render("curation/sql/close_set.sql"), {"id": set_id, "pipeline": pipeline, "pending": pending})


def of_run(connection: Connection, run: Run, batch_ids: Sequence[int] = ()) -> ChangedKeys:
    """What a run changed, and what its batches changed if another run staged them."""
    found = connection.execute(
        "select id from cdc.changed_key_sets where (run_id = %s and dag_id = %s) or batch_ids && %s::bigint[] "
        "order by id",
        (run.run_id, run.dag_id, list(batch_ids)),
    )
    set_ids = [set_id for (set_id,) in found]
    counts = dict(
        connection.execute(
            "select table_name, sum(key_count) from cdc.changed_keys where set_id = any(%s) group by 1 order by 1",
            (set_ids,),
        ).fetchall()
    )
    changes = None
    if sum(counts.values()) <= MAX_KEYS_IN_XCOM:
        changes = list(read_changes(connection, set_ids, list(counts), few=True))
    return ChangedKeys(sorted(batch_ids), set_ids, counts, changes)


def read_changes(
    connection: Connection,
    set_ids: Sequence[int],
    tables: Sequence[str],
    sides: Sequence[str] = ("before", "after"),
    *,
    few: bool = False,
) -> Iterator[Change]:
    """The stored changes of some tables. Unless they are known to be `few`, they stream, which needs a transaction."""
    if not set_ids:
        return
    with connection.cursor() if few else connection.cursor("changed_keys") as cursor:
        cursor.execute(
            "select source_database, table_name, side, changed_columns, keys::text from cdc.changed_keys "
            "where set_id = any(%s) and table_name = any(%s) and side = any(%s)",
            (list(set_ids), list(tables), list(sides)),
        )
        while rows := cursor.fetchmany(32):
            for source_database, table, side, columns, keys in rows:
                yield Change(source_database, table, side, columns, msgspec.json.decode(keys))
