"""Rows that were read from the source, as events for staging. They have no message, so nothing is landed."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from psycopg.abc import Buffer

from kdscdc.changes.sets import open_set
from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import copy_blocks, retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.bags import Tally
from kdscdc.events.event import Event, TableEvents, TextKey
from kdscdc.events.position import NO_DIGEST, Position, epoch_at, postgres_token
from kdscdc.events.refusals import RefusedError
from kdscdc.intake.landing import arrival_after_all
from kdscdc.staging.apply import Pass
from kdscdc.staging.records.source_databases import SourceDatabase, source_databases
from kdscdc.staging.stage import stage

STAGED_BYTES = 16 * 1024 * 1024
_UNFIT = RefusedError("unsupported", "Staging cannot hold the row as it is declared.")
_sql = Statements(__file__)


class ReadPoint(NamedTuple):
    """The place in the source's log that a read stands for."""

    position: Position
    coordinates: bytes
    taken_at: float
    """By this process's monotonic clock."""

    def source_time_now(self) -> int:
        return self.position.source_time + round((time.monotonic() - self.taken_at) * 1e6)


class Recounted(NamedTuple):
    """How one content of a bag differs in staging."""

    content: str
    step: int
    """How many copies staging lacks. With none, their values differ."""
    unfit: list[int] | None
    values: list[str | None] | None
    """None if the source has no such row."""


def read_point(warehouse: Warehouse, log: str, lsn: int, moment: int, taken_at: float | None = None) -> ReadPoint:
    """The point of a read at this LSN.

    `moment` is the source's, in microseconds. It stands for both times of the position.
    """
    epoch = epoch_at(source_databases(warehouse).get(log, SourceDatabase()).epochs, moment, moment)
    position = Position(postgres_token(epoch, lsn, lsn, is_streamed=False), moment, NO_DIGEST, moment, snapshot=True)
    return ReadPoint(position, msgspec.json.encode({"lsn": lsn}), taken_at or time.monotonic())


def rows_a_part(largest_bytes: int) -> int:
    """How many rows to stage at once, if the largest of them has this size."""
    return max(1, min(CHUNK_ROWS, STAGED_BYTES // largest_bytes))


@dataclass(frozen=True)
class ReadRows:
    """The rows of one table and source database that one read finds. All have that read's position."""

    warehouse: Warehouse
    table: Table
    source_database: str
    point: ReadPoint
    run: Run

    def write(self, copied: Iterable[Buffer], *, changed: bool = True) -> int:
        """Stage rows that are `changed`, or else only confirm them. Returns their number.

        `copied` has for each row the places of its values that do not fit, and its values as an array of texts. They
        wait in a temporary table, so that the source's statement ends before the pipeline's lock is taken.
        """
        connection = self.warehouse.connection
        connection.execute(_sql("create"), prepare=False)
        if count := copy_blocks(connection, "copy pg_temp.kdscdc_read from stdin", copied):
            self._stage(self._copied_events, Pass.REPAIR if changed else Pass.CONFIRM)
        connection.execute("drop table pg_temp.kdscdc_read", prepare=False)
        return count

    def remove(self, keys: Sequence[TextKey]) -> None:
        """Delete the rows that the source lacks. One with a newer event stays."""
        self._stage(lambda arrival: [[self.event("d", key, (), arrival) for key in keys]], Pass.REPAIR)

    def recount(self, steps: Sequence[Recounted]) -> None:
        """Change the numbers of a bag's copies."""
        self._stage(lambda arrival: [[self._tallying_event(each, arrival) for each in steps]], Pass.REPAIR)

    def _tallying_event(self, each: Recounted, arrival: int) -> Event:
        if each.values:
            event = self._row_event(set(each.unfit or ()), each.values, arrival)
        else:
            event = self.event("d", (each.content, "1"), (), arrival)
        event.tally = Tally(each.step)
        return event

    def event(self, op: str, key: TextKey, values: Sequence[str | None], arrival: int) -> Event:
        position, coordinates, _ = self.point
        return Event(self.table.name, self.source_database, op, key, values, position, coordinates, arrival)

    @retry_conflicts
    def _stage(self, parts_at: Callable[[int], Iterable[list[Event]]], why: Pass) -> None:
        warehouse, database, until = self.warehouse, self.source_database, self.point.source_time_now()
        with warehouse.pipeline_transaction(), open_set(warehouse, self.run) as changes:
            for events in parts_at(arrival_after_all(warehouse.connection)):
                stage(changes, [TableEvents(self.table.name, database, database, events)], why, until)

    def _copied_events(self, arrival: int) -> Iterator[list[Event]]:
        connection = self.warehouse.connection
        [(largest,)] = connection.execute("select max(octet_length(texts::text)) from pg_temp.kdscdc_read")
        with connection.cursor("read_rows") as rows:
            rows.execute("select unfit, texts from pg_temp.kdscdc_read")
            while part := rows.fetchmany(rows_a_part(largest)):
                yield [self._row_event(set(unfit), values, arrival) for unfit, values in part]

    def _row_event(self, unfit: set[int], values: list[str | None], arrival: int) -> Event:
        event = self.event("r", tuple(map(str, values[: len(self.table.key)])), values, arrival)
        if unfit & self.table.placing_columns:
            return event.hiding(_UNFIT, self.table.placing_columns)
        return event.without(unfit, _UNFIT) if unfit else event
