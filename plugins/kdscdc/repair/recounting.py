"""Making a bag equal the source, beside a running stream.

A bag's events add and remove copies, so they must count on top of exactly one moment. The bag is therefore read in one
transaction. Once staging knows which transactions that saw, each content should have as many copies as were read, plus
the changes that were not seen. What it lacks of that number stays the same while further changes are counted, so the
differences are worked out once, and staged in parts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, get_args

from kdscdc.db.connection import Connection, copy_blocks
from kdscdc.db.statements import Statements
from kdscdc.events.refusals import Reason
from kdscdc.inspection.source_pairs import Pair
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.cutoff import take_cutoff, transactions_unseen
from kdscdc.staging.messages import stage_quarantined
from kdscdc.staging.read_rows import ReadRows, Recounted, read_point, rows_a_part
from kdscdc.staging.records import quarantine
from kdscdc.staging.rules import tallies

_MILLISECOND = 1000
_sql = Statements(__file__)


class Recount(NamedTuple):
    written: int
    removed: int
    has_unfit_rows: bool


def recount(source: Connection, pair: Pair, read: ReadRows, log: str) -> Recount:
    """Read a bag whole, and stage what differs. No transaction from before `read`'s point may still be open."""
    warehouse, connection = read.warehouse, read.warehouse.connection
    connection.execute(_sql("create"), prepare=False)
    with _one_moment(source, pair):
        unseen, cutoff = transactions_unseen(source), take_cutoff(source, [], 0)
        for copied in pair.scan.rows_of_bag() if pair.scan else ():
            copy_blocks(connection, "copy pg_temp.kdscdc_bag from stdin", copied)
    seen = tallies.BagRead(read.point.position.source_time, cutoff.time + _MILLISECOND, *unseen)
    with warehouse.pipeline_transaction():
        tallies.record_read(warehouse, pair.table, pair.source_database, seen)
    done = _stage_differences(pair, replace(read, point=read_point(warehouse, log, *cutoff)))
    connection.execute("drop table pg_temp.kdscdc_bag", prepare=False)
    return done


@contextmanager
def _one_moment(source: Connection, pair: Pair) -> Iterator[None]:
    """Have the block's statements see one moment. A table that is not streamed is read again if it changes."""
    if not (pair.scan and pair.table.is_streamed):
        yield
        return
    with source.transaction():
        with source_errors():
            source.execute("set transaction isolation level repeatable read")
            # A truncate between the snapshot and the first row would hide rows from the snapshot.
            source.execute(f"lock table {pair.scan.scanned.found.relation} in access share mode", {})
        yield


def _stage_differences(pair: Pair, read: ReadRows) -> Recount:
    warehouse, written, removed = read.warehouse, 0, 0
    [(largest, has_unfit_rows)] = warehouse.execute(_sql("sizes"))
    staged = replace(pair.staged, tenants=()).contents()
    place = {"pipeline": warehouse.pipeline.name, "table": pair.table.name, "source_database": pair.source_database}
    with warehouse.connection.cursor("differences", withhold=True) as differences:
        differences.execute(_sql("differences", staged=staged, unseen=tallies.unseen_steps()), place)
        while rows := differences.fetchmany(rows_a_part(largest)):
            steps = list(map(Recounted._make, rows))
            read.recount(steps)
            written += sum(each.step or 1 for each in steps if each.step >= 0)
            removed -= sum(each.step for each in steps if each.step < 0)
    return Recount(written, removed, has_unfit_rows)


def replay_refused(read: ReadRows) -> None:
    """Stage a bag's quarantined messages again, once its floor is raised.

    The read has seen each, or has brought the row that it removes.
    """
    for reason in get_args(Reason):
        for ids in quarantine.ids_by_batch(read.warehouse, reason, read.table.name):
            stage_quarantined(read.warehouse, ids, read.run)
