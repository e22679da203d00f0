"""Staging rows that were read from the source. They are snapshot rows with no message, so nothing is landed.

They come by COPY into a temporary table, and are folded from there, as events are.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg
from psycopg.abc import Buffer

from kdscdc.changes.sets import open_set
from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.event import Event, TextKey
from kdscdc.debezium.position import Position
from kdscdc.debezium.source_block import SourceBlock
from kdscdc.declarations.tables import Table
from kdscdc.intake.landing import arrival_after_all
from kdscdc.staging import history, truncates
from kdscdc.staging.apply import follow_route
from kdscdc.staging.fold import apply
from kdscdc.staging.layout import current_layouts
from kdscdc.staging.rows import StagedRows
from kdscdc.staging.sweeping import truncate_moved_rows
from kdscdc.staging.unstorable import is_caused_by_a_row

_FOLDED_BYTES = 16 * 1024 * 1024
_UNFIT = RefusedError("unsupported", "Staging cannot hold the row as it is declared.")
_sql = Statements(__file__)


@dataclass(frozen=True)
class ReadRows:
    """Those of one table and source database, at one position."""

    warehouse: Warehouse
    table: Table
    source_database: str
    position: Position
    block: SourceBlock
    run: Run

    def write(self, copied: Iterable[Buffer], *, changed: bool = True) -> int:
        """`copied` has whether each row fits, and its values as an array of texts. Returns the number of rows.

        Rows that are not `changed` only take the position, and are no events of the table's history.
        """
        connection = self.warehouse.connection
        connection.execute(_sql("create"), prepare=False)
        with connection.cursor() as cursor:
            with cursor.copy("copy pg_temp.kdscdc_read (fits, texts) from stdin") as copy:
                for block in copied:
                    copy.write(block)
            count = cursor.rowcount
        if count:
            self._write_copied(count, changed)
        connection.execute("drop table pg_temp.kdscdc_read", prepare=False)
        return count

    @retry_conflicts
    def remove(self, keys: Sequence[TextKey]) -> None:
        """For keys that the source lacks. A row with a newer event stays."""
        with self.step(changed=True) as step:
            step.fold([step.event("d", key, []) for key in keys])

    @retry_conflicts
    def _write_copied(self, count: int, changed: bool) -> None:
        with self.step(changed) as step:
            step.write_carefully(1, count)

    @contextmanager
    def step(self, changed: bool, *, shared: bool = False) -> Iterator["ReadStep"]:
        warehouse, table = self.warehouse, self.table
        with warehouse.pipeline_transaction(shared=shared), open_set(warehouse, self.run) as changes:
            staged = StagedRows(changes.recording(self.source_database), table, current_layouts(warehouse)[table.name])
            truncate = truncates.stored_floors(warehouse).get((self.source_database, table.name))
            if truncate and truncate.position and self.position.is_newer(truncate.position):
                truncate = None
            yield ReadStep(self, staged, truncate, arrival_after_all(warehouse.connection), changed and table.history)
            truncate_moved_rows(changes)


@dataclass(frozen=True)
class ReadStep:
    """One transaction."""

    read: ReadRows
    staged: StagedRows
    later_truncate: Event | None
    arrival: int
    adds_history: bool

    def event(self, op: str, key: TextKey, values: list[str | None]) -> Event:
        read = self.read
        return Event(read.table.name, read.source_database, op, key, values, read.position, read.block, self.arrival)

    def write_carefully(self, first: int, last: int) -> None:
        """It halves the rows until it has each one that PostgreSQL cannot hold, and hides that one."""
        connection = self.staged.recording.connection
        try:
            with connection.transaction():
                self._write(first, last)
        except psycopg.Error as error:
            if not is_caused_by_a_row(error):
                raise
            hide = "update pg_temp.kdscdc_read set fits = false where number = %s and fits"
            if first < last:
                self.write_carefully(first, (first + last) // 2)
                self.write_carefully((first + last) // 2 + 1, last)
            elif connection.execute(hide, (first,)).rowcount:
                self.write_carefully(first, last)
            # Otherwise not even its key can be stored. The comparison that follows a read names it.

    def fold(self, events: list[Event]) -> None:
        table, rows, kept = self.staged.table, self.staged.read(event.key for event in events), []
        for event in events:
            row = rows[event.key]
            if row.state == "erased":
                follow_route(table, row, event)
                continue
            if self.later_truncate:
                apply(row, self.later_truncate)
            apply(row, event)
            # A newer event has its own place in the history.
            if row.newest is event:
                kept.append(event)
        self.staged.write([row for row in rows.values() if row.changed])
        if self.adds_history:
            history.add_events(self.staged.recording, table, history.bind_events(table, kept), "keep")

    def _write(self, first: int, last: int) -> None:
        connection, span = self.staged.recording.connection, (first, last)
        chosen = "from pg_temp.kdscdc_read where number between %s and %s"
        [(largest,)] = connection.execute(f"select max(octet_length(texts::text)) {chosen}", span)
        with connection.cursor("read_rows") as rows:
            rows.execute(f"select fits, texts {chosen}", span)
            while chunk := rows.fetchmany(max(1, min(CHUNK_ROWS, _FOLDED_BYTES // largest))):
                self.fold([self._as_event(fits, values) for fits, values in chunk])

    def _as_event(self, fits: bool, values: list[str | None]) -> Event:
        table = self.staged.table
        event = self.event("r", tuple(map(str, values[: len(table.key)])), values)
        return event if fits else event.refused(_UNFIT, table.placing_columns)
