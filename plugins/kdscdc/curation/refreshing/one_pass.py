"""Building an empty target by running its SELECT once, where curation would look up each key."""

import logging

from kdscdc.changes import sets
from kdscdc.curation.refreshing.backlog import has_rows
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.repairing import repairing
from kdscdc.curation.scopes.scope import ScopeKey
from kdscdc.curation.store import registry
from kdscdc.curation.store.partitions import make_room
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing import set_aside
from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.writes import Writer, target_transaction
from kdscdc.db.connection import SERVERS_LIMITS, describe, retry_conflicts
from kdscdc.db.locks import locked_transaction, target_lock
from kdscdc.db.runs import Run

logger = logging.getLogger(__name__)


def build_in_one_pass(table: CuratedTable, run: Run, wait: float | None) -> Counts | None:
    """Build an empty target, and apply every pending set, in one transaction. None if it left them pending.

    A target that has rows is in use, and its live runs must not wait for so long a transaction.
    """
    try:
        _make_partitions(table, wait)
        return _build(table, run, wait)
    except RowError as error:
        logger.info("%s is built by key, because its SELECT fails for some row: %s", table.target.name, error)
    except SERVERS_LIMITS as error:
        logger.info("%s is built by key, because one pass is too much: %s", table.target.name, describe(error))
    return None


@retry_conflicts
def _build(table: CuratedTable, run: Run, wait: float | None) -> Counts | None:
    warehouse, connection, target = table.warehouse, table.connection, table.target
    with target_transaction(table, run, wait) as (set_id, waiting):
        if has_rows(table):
            return None
        writer = Writer.beside(table, set_id, waiting, applied=waiting.sets)
        with repairing(writer, writes_all=True):
            for source_database in source_databases_of(warehouse, target):
                writer.write_from(table, source_database, target.whole, [ScopeKey(())])
        if started := sets.unstarted_databases(warehouse, target):
            registry.mark_started(connection, target, started)
        set_aside.forget_target(connection, target.name)
        sets.mark_applied(connection, target, list(waiting.sets))
        writer.record(run)
    return writer.counts


@retry_conflicts
def _make_partitions(table: CuratedTable, wait: float | None) -> None:
    """Make partitions first. The write would compute every row in vain, and keep readers waiting until its end."""
    connection, target, sql = table.connection, table.target, table.sql_of(table.target.whole)
    if not sql.partitioning:
        return
    needed: set[str] = set()
    for source_database in source_databases_of(table.warehouse, target):
        found = guarded(connection, sql.needed_partitions(), {"source_database": source_database})
        needed |= {part for (part,) in found if part is not None}
    with locked_transaction(connection, target_lock(target.name), wait):
        make_room(connection, target.name, sql.partitioning, needed)
