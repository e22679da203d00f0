"""Rows whose events are whole and plainly in order, as most are. They are written with no fold and no read before.

The statement takes a row if staging lacks it, or has it live from an event that is plainly older. `fold.apply` would
give the same row. All other rows are left to it.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from kdscdc.db.bound_rows import BYTES, JSON_BYTES, bind_columns
from kdscdc.db.statements import Statements
from kdscdc.debezium.event import Event, Key
from kdscdc.debezium.position import plainly_follows_in_sql
from kdscdc.debezium.source_block import coordinates_as_json
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.routing.route_statement import old_columns
from kdscdc.routing.router import Moved, send_routed
from kdscdc.staging.rows import StagedRows, changed_columns, in_parts, statement_writing

_BOOKKEEPING = {
    "_position": BYTES,
    "_first_position": BYTES,
    "_arrival": "bigint",
    "_lsn": "bigint",
    "_coordinates": JSON_BYTES,
}
"""What is sent with a row's values, in the order of `_bound`."""
_sql = Statements(__file__)


class PlainRows:
    """Those among one table's events. The first of them are bound at once, so that `write` keeps nobody waiting."""

    def __init__(self, staged: StagedRows, events: list[Event], store: int | None, left: set[Key]) -> None:
        """The fold must see a row whose `store` column changes, to warn of it. It gets the rows in `left` too."""
        self._events, self._left, self._staged = events, left, staged
        self._first: dict[Key, Event] = {}
        """Of the rows that have several events."""
        self.superseded: list[int] = []
        """The arrivals of the events that came again, or plainly late. Every other one is applied in its turn."""
        self._newest = self._sort_out(store)
        parts = map(self._bound, in_parts(range(len(self._newest))))
        self._parts = itertools.chain(list(itertools.islice(parts, 1)), parts)

    def _sort_out(self, store: int | None) -> list[Event]:
        newest: dict[Key, Event] = {}
        first, left = self._first, self._left
        for event in self._events:
            key, position = event.key, event.position
            if not (event.values and position and position.can_follow_plainly) or event.gaps or event.refusal:
                left.add(key)
            elif (earlier := newest.setdefault(key, event)) is not event:
                assert earlier.position
                stays = store is None or event.values[store] == earlier.values[store]
                if stays and position.plainly_follows(earlier.position):
                    first.setdefault(key, earlier)
                    newest[key] = event
                elif position == earlier.position or earlier.position.plainly_follows(position):
                    self.superseded.append(event.arrival)
                else:
                    left.add(key)
        for key in left:
            newest.pop(key, None)
        return list(newest.values())

    def write(self) -> tuple[list[Event], list[Moved]]:
        """Returns the events of the other rows, which must be folded, and the rows whose children must be routed."""
        staged, count = self._staged, len(self._newest)
        statement = plain_statement(staged.recording.pipeline, staged.table)
        routed = send_routed(staged.recording, statement, self._parts)
        self._left.update(self._newest[number].key for number in set(range(count)).difference(routed.numbers))
        return [event for event in self._events if event.key in self._left] if self._left else [], routed.moved

    def _bound(self, numbers: Sequence[int]) -> dict[str, Any]:
        staged, events = self._staged, self._newest[numbers[0] : numbers[-1] + 1]
        positions = [event.position for event in events if event.position]
        blocks = [event.block for event in events] if staged.table.relation else [None] * len(events)
        columns = [
            *zip(*[event.values for event in events], strict=True),
            [position.pack() for position in positions],
            [(first := self._first.get(event.key)) and first.position and first.position.pack() for event in events],
            [event.arrival for event in events],
            [position.as_number() for position in positions],
            [block and coordinates_as_json(block) for block in blocks],
        ]
        bound = bind_columns("v", columns, staged.table.columns.values())
        return {**bound, "rows_before": numbers[0], "version": staged.layout.version}


@functools.lru_cache(256)
def plain_statement(pipeline: Pipeline, table: Table) -> str:
    merged = _sql(
        "merge",
        table=table,
        sent={**table.columns, **_BOOKKEEPING},
        old_columns=old_columns(pipeline, table),
        changed=changed_columns(table, may_keep=False),
        plainly_follows=plainly_follows_in_sql("coalesce(i._first_position, i._position)", "s._position"),
    )
    return statement_writing(pipeline, table, merged, numbered=True)
