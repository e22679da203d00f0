"""Telling repairs from changes. A repair is a write that no pending change explains.

A transaction that repairs first applies all that is pending in its snapshot. The target should then equal its SELECT,
so each row that is written after that was wrong. The journal keeps that count, whichever command or task made it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from kdscdc.changes import sets
from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.curation.refreshing.backlog import is_cheap_to_build
from kdscdc.curation.scopes import deferred
from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.scopes.share import Share
from kdscdc.curation.scopes.turn import Turn
from kdscdc.curation.steps.built import BuiltPlan
from kdscdc.curation.steps.keeping import Keeper
from kdscdc.curation.store import registry
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.writes import Writer


@contextmanager
def repairing(writer: Writer, built: BuiltPlan | None = None, *, writes_all: bool = False) -> Iterator[None]:
    """Apply what is pending, by the `built` steps if there are any, and count the block's writes as repairs.

    A stale target is being built, and so is an empty one whose block `writes_all` of a backlog. Neither is repaired.
    """
    table = writer.table
    pending = sets.pending_sets(table.connection, table.target)
    if not should_be_right(table) or (writes_all and is_cheap_to_build(table, sum(pending.values()))):
        yield
        return
    changes = Turn(ChangedKeys(), list(pending), takes_more=False).changes(table, pending)
    if built:
        Keeper(writer, built, bool(table.target.select.clock)).apply(changes, sum(pending.values()))
    else:
        writer.start_new_databases()
        writer.apply_changes(changes)
        _apply_deferred(writer)
        if pending:
            writer.retry_set_aside()
    sets.mark_applied(table.connection, table.target, list(pending))
    explained = writer.counts.written
    yield
    writer.repaired += writer.counts.written - explained


def should_be_right(table: CuratedTable) -> bool:
    """Whether the target would equal its SELECT once it had applied what is pending, unless it was damaged."""
    found = registry.registration(table.connection, table.target.name)
    return bool(found and not found.stale_since) and not awaits_remapping(table.warehouse, table.target)


def _apply_deferred(writer: Writer) -> None:
    while pages := deferred.page_ids(writer.table.connection, writer.table.target):
        for starts, scope, chunk in Share(writer.table, pages).of_deferred():
            writer.apply_chunk(starts, scope, chunk)
