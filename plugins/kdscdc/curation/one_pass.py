"""Building an empty target by running its SELECT once, where curation would look up each key."""

import logging

from psycopg import errors

from kdscdc.changes import sets
from kdscdc.curation import registry, set_aside
from kdscdc.curation.guard import RowError, guarded
from kdscdc.curation.journal import Counts
from kdscdc.curation.partitions import make_room
from kdscdc.curation.selection import source_databases_of
from kdscdc.curation.tables import CuratedTable
from kdscdc.curation.target_inputs import place_of
from kdscdc.curation.writes import Writer, target_transaction
from kdscdc.db.connection import describe, retry_conflicts
from kdscdc.db.locks import locked_transaction, target_lock
from kdscdc.db.quoting import name
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements

logger = logging.getLogger(__name__)

_SERVERS_LIMITS = (errors.QueryCanceled, errors.ConfigurationLimitExceeded, errors.DiskFull, errors.OutOfMemory)
"""Such as `statement_timeout` and `temp_file_limit`, which small transactions may well keep to."""
_sql = Statements(__file__)


def build_if_empty(table: CuratedTable, run: Run) -> Counts | None:
    """It is one transaction, which applies every pending set too. None if it wrote nothing, and left them pending.

    A target that has rows is in use, and its live runs must not wait for so long a transaction.
    """
    if _has_rows(table):
        return None
    _analyze_inputs(table)
    try:
        _make_partitions(table)
        return _build(table, run)
    except RowError as error:
        logger.info("%s is built by key, because its SELECT fails for some row: %s", table.target.name, error)
    except _SERVERS_LIMITS as error:
        logger.info("%s is built by key, because one pass is too much: %s", table.target.name, describe(error))
    return None


def _has_rows(table: CuratedTable) -> bool:
    query = f"select from {name('curated', table.target.name)} limit 1"
    return bool(table.connection.execute(query, {}, prepare=False).rowcount)


def _analyze_inputs(table: CuratedTable) -> None:
    """They may have been filled a moment ago. Taken for small, they would be joined by a loop within a loop."""
    inputs = [place_of(each, table.target).table for each in table.target.reads]
    for each in (*inputs, "cdc.tenants"):
        # One at a time, because a build beside this one may get to it first.
        if table.connection.execute(_sql("unmeasured"), {"table": each % ()}).rowcount:
            with table.connection.transaction():
                # A tenth of the usual sample tells the sizes just as well.
                table.connection.execute(f"set local default_statistics_target = 10; analyze {each}", {})


@retry_conflicts
def _build(table: CuratedTable, run: Run) -> Counts | None:
    warehouse, connection, target = table.warehouse, table.connection, table.target
    with target_transaction(table, run, wait=None) as set_id:
        if _has_rows(table):
            return None
        writer = Writer.beside(table, set_id, [])
        for source_database in source_databases_of(warehouse, target):
            writer.write_whole(source_database)
        if started := sets.unstarted_databases(warehouse, target):
            registry.mark_started(connection, target, started)
        set_aside.forget_target(connection, target.name)
        sets.mark_applied(connection, target, list(sets.pending_sets(connection, target)))
        writer.record(run)
    return writer.counts


@retry_conflicts
def _make_partitions(table: CuratedTable) -> None:
    """The write would make them too, but after computing every row in vain, and readers would wait until its end."""
    connection, target, sql = table.connection, table.target, table.sql_of(table.target.whole)
    if not sql.partitioning:
        return
    needed: set[str] = set()
    for source_database in source_databases_of(table.warehouse, target):
        found = guarded(connection, sql.needed_partitions(), {"source_database": source_database})
        needed |= {part for (part,) in found if part is not None}
    with locked_transaction(connection, target_lock(target.name)):
        make_room(connection, target.name, sql.partitioning, needed)
