"""Which changes of a bag are yet to be counted.

An event of a table with a key states its row, so it does no harm to apply it twice, or on top of a read that has seen
it. An event of a bag adds a copy or removes one, and must count exactly once. So each that has counted is kept for as
long as its message could come again. And a read of a bag keeps exactly which transactions it has seen.
"""

import enum
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from kdscdc.changes.sets import Recording
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event

_CHANGE_TYPES = ("bigint", "bigint", "bigint", "integer", "bigint")
"""Of `_change`."""
_sql = Statements(__file__)


class Standing(enum.Enum):
    NEW = enum.auto()
    COUNTED = enum.auto()
    """Its message has been staged before."""
    SEEN = enum.auto()
    """The last read of the table has its effect."""


class BagRead(NamedTuple):
    """Which transactions a read of the source has seen. The times are of their commits, in microseconds since 1970."""

    sees_all_before: int
    sees_none_after: int
    next_transaction: int
    """Between those times, it has seen the transactions before this one that were not open."""
    open_transactions: list[int]


def standings(recording: Recording, table: Table, events: Sequence[Event]) -> list[Standing]:
    if not events:
        return []
    changes = list(map(_change, events))
    statement = _sql("standings", types=_CHANGE_TYPES, is_seen=_sql("is_seen"))
    stored = recording.execute(statement, {"table": table.name, **bind_rows("c", changes)})
    found, met = [], set()
    for change, (is_seen, is_counted) in zip(changes, stored, strict=True):
        found.append(Standing.SEEN if is_seen else Standing.COUNTED if is_counted or change in met else Standing.NEW)
        met.add(change)
    return found


def _change(event: Event) -> tuple[int, ...]:
    """What tells a change from all others, in any epoch, and then its transaction."""
    position, tally = event.position, event.tally
    assert tally and position and position.own_lsn
    lsn = int.from_bytes(position.own_lsn, signed=True)
    return position.source_time, lsn, tally.repeat, tally.step, tally.transaction


def record_counted(recording: Recording, table: Table, events: Sequence[Event]) -> None:
    if events:
        rows = bind_rows("c", [(*_change(event), event.key[0]) for event in events])
        recording.execute(_sql("record", types=(*_CHANGE_TYPES, "uuid")), {"table": table.name, **rows})


def record_read(warehouse: Warehouse, table: Table, source_database: str, read: BagRead) -> None:
    """From now on, the changes that the read has seen no longer count. Call it under the pipeline's lock."""
    warehouse.execute(_sql("record_read"), table=table.name, source_database=source_database, **read._asdict())


def unseen_steps() -> str:
    """A query for each `content` and its `step`, of the changes that have counted and that the read has not seen."""
    return _sql("unseen_steps", is_seen=_sql("is_seen"))


def prune(warehouse: Warehouse, cutoff: date) -> None:
    warehouse.execute(_sql("prune"), cutoff=cutoff)


def forget_table(warehouse: Warehouse, table: str) -> None:
    of_table = "where pipeline = %(pipeline)s and table_name = %(table)s"
    warehouse.execute(f"delete from cdc.tallies {of_table}", table=table)
    warehouse.execute(f"delete from cdc.bag_reads {of_table}", table=table)
