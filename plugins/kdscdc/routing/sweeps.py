"""Sweeps: the stored rows that a truncate or a changed mapping has yet to reach, handed out a page at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from more_itertools import chunked
from psycopg.types.json import Json

from kdscdc.changes.sets import Recording
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import Columns
from kdscdc.declarations.tables import Input, Table, input_names
from kdscdc.events.event import TextKey

STEP_ROWS = 10_000
"""How many rows one transaction takes."""
Finds = Literal["all", "stores", "parents", "keys"]
"""A truncate's sweep finds all rows. A mapping's finds those of some stores, under some parents, or with some keys."""
_sql = Statements(__file__)


class Truncate(NamedTuple):
    log: str
    position: bytes | None
    arrival: int


@dataclass(frozen=True)
class Sweep:
    """A sweep of one table, or of its history or versions, in one source database."""

    source_database: str
    input: Input
    finds: Finds
    among: Sequence[Sequence[str]] = ((),)
    """The stores, parents or keys that are left."""
    after_key: Sequence[str] | None = None
    """How far it is within the first of them, if that has more rows than a page."""
    truncate: Truncate | None = None
    started_at: datetime | None = None
    """Of the change that caused it. None is now."""
    id: int | None = None
    """None until it is stored."""

    @property
    def columns(self) -> Columns:
        """The columns that `among` has values of."""
        table = self.input.table
        by_finds = {"all": (), "stores": ("tenant_id",), "parents": table.link, "keys": table.key}
        return Columns(self.input, by_finds[self.finds])


def add(warehouse: Warehouse, sweep: Sweep) -> None:
    """Store a sweep. Like all writes here, it belongs in the pipeline's transaction."""
    truncate = sweep.truncate._asdict() if sweep.truncate else dict.fromkeys(Truncate._fields)
    own = {"source_database": sweep.source_database, "input": sweep.input.name, "finds": sweep.finds}
    warehouse.execute(_sql("add"), started_at=sweep.started_at, **own, **_progress(sweep), **truncate)


def _progress(sweep: Sweep) -> dict[str, object]:
    return {"among": Json(sweep.among), "after_key": sweep.after_key and list(sweep.after_key)}


def newest(warehouse: Warehouse) -> Sweep | None:
    """The newest sweep, if there is any.

    It goes first: a small change then waits for no large one, and the sweeps of children never pile up.
    """
    for id_, database, input_, finds, among, after_key, started_at, *truncate in warehouse.execute(
        _sql("newest"), inputs=list(warehouse.pipeline.inputs)
    ):
        cause = Truncate(*truncate) if finds == "all" else None
        return Sweep(database, warehouse.pipeline.inputs[input_], finds, among, after_key, cause, started_at, id_)
    return None


def of_truncates(warehouse: Warehouse) -> list[Sweep]:
    """The unfinished sweeps of truncates over staged rows."""
    inputs = warehouse.pipeline.inputs
    found = warehouse.execute(
        "select source_database, input, log, event_position, arrival from cdc.sweeps "
        "where pipeline = %(pipeline)s and finds = 'all' and input = any(%(inputs)s) order by id",
        inputs=list(warehouse.pipeline.tables),
    )
    return [Sweep(database, inputs[input_], "all", truncate=Truncate(*cause)) for database, input_, *cause in found]


def pages_under(recording: Recording, input_: Input, parents: Sequence[TextKey]) -> Iterator[list[TextKey]]:
    """The keys of these parents' rows, for work that cannot wait for its turn."""
    for some in chunked(dict.fromkeys(parents), STEP_ROWS):
        rest = Sweep(recording.source_database, input_, "parents", some)
        while rest.among:
            keys, rest = _page(recording, rest, STEP_ROWS)
            yield keys


def take_page(recording: Recording, sweep: Sweep, size: int) -> list[TextKey]:
    """The next keys, `size` at most. What is left of the sweep is stored, so deal with them in this transaction."""
    keys, rest = _page(recording, sweep, size)
    warehouse, this_one = recording.warehouse, "where pipeline = %(pipeline)s and id = %(id)s"
    if sweep.id is None:
        if rest.among:
            add(warehouse, rest)
    elif rest.among:
        statement = f"update cdc.sweeps set among = %(among)s, after_key = %(after_key)s {this_one}"
        warehouse.execute(statement, id=sweep.id, **_progress(rest))
    else:
        warehouse.execute(f"delete from cdc.sweeps {this_one}", id=sweep.id)
    return keys


def _page(recording: Recording, sweep: Sweep, size: int) -> tuple[list[TextKey], Sweep]:
    """A sweep's next keys, and the sweep that is left after them.

    No index has one value's rows in key order. So values go whole, and only one that fills a page alone by key.
    """
    table, key = sweep.input.table, Columns(sweep.input, sweep.input.key)
    types = sweep.columns.types
    if table.parent and sweep.finds == "parents":
        # A link is compared in its parent's type, which may be the wider one.
        types = tuple(str(table.parent.columns[column]) for column in table.parent.key)
    inputs = {"table": name("staging", sweep.input.stored_in), "key": key, "by": sweep.columns.stored, "types": types}
    if sweep.columns.names and not sweep.after_key:
        parameters = {**bind_rows("k", sweep.among), "rows": size + 1}
        found = recording.execute(_sql("by_values", **inputs), parameters).fetchall()
        whole = len(sweep.among) if len(found) <= size else found[-1][0] - 1
        if whole:
            return [row[1:] for row in found if row[0] <= whole], replace(sweep, among=sweep.among[whole:])
    given = {f"value{n}": each for n, each in enumerate(sweep.among[0])}
    given |= {f"after{n}": each for n, each in enumerate(sweep.after_key or ())}
    # Which index serves best depends on how common the value is, so the plan is not reused.
    keys = recording.connection.execute(
        _sql("by_key", resumes=bool(sweep.after_key), **inputs),
        {**given, "source_database": sweep.source_database, "rows": size + 1},
        prepare=False,
    ).fetchall()
    if len(keys) > size:
        return keys[:size], replace(sweep, after_key=keys[size - 1])
    return keys, replace(sweep, among=sweep.among[1:], after_key=None)


def sweep_steps(table: Table, new_events: bool) -> list[str]:
    """The part of a route statement that keeps a row from slipping past a mapping's sweep, by changing its parent."""
    return [_sql("relinked", table=table)] if new_events and table.parent and table.mapped else []


@dataclass(frozen=True)
class Unfinished:
    cause: Literal["truncate", "mapping"]
    table: str
    """The one that it has come to."""
    seconds: float

    def __str__(self) -> str:
        what = "A truncate" if self.cause == "truncate" else "A change of the tenant mapping"
        return f"{what} has yet to reach all rows of {self.table}"


def unfinished(warehouse: Warehouse) -> list[Unfinished]:
    found = warehouse.execute(_sql("unfinished"), inputs=list(warehouse.pipeline.inputs))
    return [Unfinished(*row) for row in found]


def start_over(warehouse: Warehouse) -> None:
    """Send each sweep back to its first key. After a change of the tables, keys may sort otherwise."""
    warehouse.execute("update cdc.sweeps set after_key = null where pipeline = %(pipeline)s")


def forget_table(warehouse: Warehouse, table: str) -> None:
    statement = "delete from cdc.sweeps where pipeline = %(pipeline)s and input = any(%(inputs)s)"
    warehouse.execute(statement, inputs=list(input_names(table)))
