"""The quick way into staging for rows that were read from the source, and whose keys staging has never had.

They come typed, by binary COPY, and go on in one statement. This process decodes none of them. Whatever is not that
plain is left out, for a comparison to find and `read_rows.py` to write.
"""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec
import psycopg
from psycopg.abc import Buffer

from kdscdc.changes.sets import open_set
from kdscdc.db.connection import copy_blocks, retry_conflicts
from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.events.position import Position
from kdscdc.intake.landing import arrival_after_all
from kdscdc.routing.route_statement import old_columns
from kdscdc.routing.router import write_routed
from kdscdc.source.scanning.conversions import binary_type
from kdscdc.staging.read_rows import ReadRows
from kdscdc.staging.rules import truncates
from kdscdc.staging.store import history
from kdscdc.staging.store.layout import current_layouts
from kdscdc.staging.store.rows import statement_writing
from kdscdc.staging.sweeping import truncate_moved_rows
from kdscdc.staging.unstorable import is_caused_by_a_row
from kdscdc.staging.versions.loading import add_loaded

_sql = Statements(__file__)


class NewRows:
    """One stretch of a table. If PostgreSQL refuses any of its rows, all are left out.

    Two can be staged at once, provided that they have no key in common.
    """

    def __init__(self, read: ReadRows) -> None:
        self._read, self._connection = read, read.warehouse.connection
        self._is_refused = False
        self.is_whole = False
        """Whether every row that it took is staged from it."""
        self._taken = self._read_until = 0

    def take(self, copied: Iterable[Buffer]) -> None:
        """Copy the rows into a temporary table.

        It waits for no lock, so the source's statement ends as soon as it can.
        """
        types = list(map(binary_type, self._read.table.columns.values()))
        self._connection.execute(_sql("create", types=types), {}, prepare=False)
        # In the text format, an error would quote its row in PostgreSQL's log.
        statement = "copy pg_temp.kdscdc_copied from stdin (format binary)"
        with self._refusable():
            self._taken = copy_blocks(self._connection, statement, copied)
            self._read_until = self._read.point.source_time_now()

    def stage(self) -> int:
        """Stage the rows that were taken, in one transaction. Returns how many rows staging has gained."""
        added = 0
        with self._refusable():
            if not self._is_refused:
                rows = self._connection.execute(_sql("sort", table=self._read.table), {}, prepare=False).rowcount
                added = self._insert(rows) if rows else 0
        self._connection.execute("drop table if exists pg_temp.kdscdc_copied, pg_temp.kdscdc_new", prepare=False)
        self.is_whole = not self._is_refused and added == self._taken
        return added

    @contextmanager
    def _refusable(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if not is_caused_by_a_row(error):
                raise
            self._is_refused = True

    @retry_conflicts
    def _insert(self, rows: int) -> int:
        read, warehouse, table, position = self._read, self._read.warehouse, self._read.table, self._read.point.position
        # Parents in two stretches may have had the same child, whose versions only one at a time can rework.
        with warehouse.pipeline_transaction(shared=not table.has_ledger), open_set(warehouse, read.run) as changes:
            truncate = truncates.stored_floors(warehouse).get((read.source_database, table.name))
            if truncate and not (truncate.position and position.is_newer(truncate.position)):
                return 0
            recording, like_each = changes.recording(read.source_database), read.event("r", (), (), 0)
            staged = recording.execute(_sql("drop_staged", table=table), {}).rowcount
            arrival = arrival_after_all(self._connection)
            bookkeeping = {
                "position": _just_before(position).pack(),
                "arrival": arrival,
                "lsn": position.as_number(),
                "coordinates": like_each.coordinates if table.relation else None,
                "version": current_layouts(warehouse)[table.name].version,
            }
            write_routed(recording, table, _insert_statement(recording.pipeline, table), [bookkeeping])
            if table.history:
                recording.execute(
                    history.statement_adding(recording.pipeline, table, "keep", _sql("events")),
                    {
                        "event_id": history.event_ids(like_each)[0],
                        "digest": position.digest,
                        "time": position.source_time,
                    },
                )
            if table.has_ledger:
                add_loaded(recording, table, "pg_temp.kdscdc_new", position, arrival, self._read_until)
            truncate_moved_rows(changes)
        return rows - staged


def _just_before(read: Position) -> Position:
    """The position of a loaded row, just before the read's.

    A row may change once it is loaded. What the same read finds later must count as newer.
    """
    return msgspec.structs.replace(read, source_time=read.source_time - 1, envelope_time=read.envelope_time - 1)


@functools.lru_cache(256)
def _insert_statement(pipeline: Pipeline, table: Table) -> str:
    return statement_writing(pipeline, table, _sql("merged", table=table, old_columns=old_columns(pipeline, table)))
