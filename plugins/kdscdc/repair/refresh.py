"""Making the outputs equal to a recompute."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kdscdc import flow
from kdscdc.changes.sets import targets_behind
from kdscdc.curation.curate import drain
from kdscdc.curation.editing.edit import apply_edit
from kdscdc.curation.refreshing import known_drift
from kdscdc.curation.refreshing.backlog import has_rows
from kdscdc.curation.refreshing.refresh import refresh_table
from kdscdc.curation.refreshing.selection import Selection, portions, tenants_of
from kdscdc.curation.repairing import should_be_right
from kdscdc.curation.store.lookups import drop_unread_lookups
from kdscdc.curation.store.registry import stale_tables
from kdscdc.curation.store.tables import drop_leftovers, open_table
from kdscdc.curation.writing.journal import Counts, recorded_failures
from kdscdc.db.connection import translated_errors
from kdscdc.db.editions import running
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.errors import AwaitsEditError, BusyError, KdscdcError
from kdscdc.inspection.verify import stale_targets
from kdscdc.progress import Track, untracked
from kdscdc.publishing.destinations import destination_of, forget_unpublished
from kdscdc.schema.unfit_targets import stopping_unfit
from kdscdc.schema.upgrade import derive_tables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refreshed:
    counts: Counts
    repairs: str = ""
    """What was repaired in the target's destination."""
    swapped: Mapping[str, Counts] = field(default_factory=dict)
    """If an edit was applied: what was written, by the targets that changed together."""

    def __str__(self) -> str:
        return f"{self.counts}; {self.repairs}" if self.repairs else str(self.counts)


def prepare_refresh(warehouse: Warehouse, run: Run) -> None:
    """Make the tables and indexes that stale targets need, and put rows under their current mapping and lookups."""
    if stale_tables(warehouse):
        stopping_unfit([warehouse], derive_tables, and_lossy=True)
    flow.apply_other_changes(warehouse, run)


def targets_to_rebuild(warehouse: Warehouse, run: Run) -> list[Target]:
    """The stale targets, with their tables fitted. One whose table cannot be is left out, and `status` says why."""
    drop_leftovers(warehouse)
    fitted = []
    for target in stale_targets(warehouse):
        try:
            with recorded_failures(warehouse.connection, target, run), suppress(AwaitsEditError):
                open_table(warehouse, target)
        except BusyError:
            raise
        except KdscdcError as error:
            logger.warning("%s", error)
        else:
            fitted.append(target)
    return fitted


def _catch_up(warehouse: Warehouse, target: Target, run: Run) -> Counts:
    return drain(warehouse, target, run) if target in targets_behind(warehouse) else Counts()


def follow_upstream(warehouse: Warehouse, target: Target, run: Run) -> Counts:
    """Bring a target up to date with what a refresh wrote to those that it reads."""
    with translated_errors(f"Target {target.name}"):
        counts = _catch_up(warehouse, target, run)
        known_drift.look_again(warehouse, target)
        if target.is_published:
            flow.publish_target(warehouse, target)
    return counts


def refresh(
    warehouse: Warehouse, target: Target, selection: Selection, run: Run, attempt: str, track: Track = untracked
) -> Refreshed:
    """Make the selected rows equal to a recompute, in the destination too. With all selected, that applies an edit."""
    if selection == Selection() and (swapped := apply_edit(warehouse, target, run, track)):
        _forget_old_editions(warehouse, swapped)
        return replace(finish_refresh(warehouse, target, selection, run, swapped[target.name]), swapped=swapped)
    with recorded_failures(warehouse.connection, target, run):
        table = open_table(warehouse, target)
        # A backlog goes first, so that no repair has much to catch up on.
        counts = _catch_up(warehouse, target, run) if should_be_right(table) and has_rows(table) else Counts()
        counts += refresh_table(table, selection, run, attempt, track)
    return finish_refresh(warehouse, target, selection, run, counts)


def _forget_old_editions(warehouse: Warehouse, swapped: Iterable[str]) -> None:
    with translated_errors(), warehouse.pipeline_transaction():
        forget_unpublished(warehouse, [name for name in swapped if not warehouse.pipeline.targets[name].collection])
        drop_unread_lookups(running(warehouse))


def finish_refresh(warehouse: Warehouse, target: Target, selection: Selection, run: Run, counts: Counts) -> Refreshed:
    """Apply what is pending for a target whose table was just made right, and repair its destination."""
    with translated_errors(f"Target {target.name}"):
        counts += _catch_up(warehouse, target, run)
        known_drift.look_again(warehouse, target)
        if not target.is_published:
            return Refreshed(counts)
        destination = destination_of(warehouse, target)
        repaired = destination.repair(tenants_of(portions(warehouse, target, selection), selection))
        if known_drift.copy_has_drifted(warehouse.connection, target) and (left := destination.compare(None)):
            known_drift.remember_copy(warehouse.connection, target, left, is_whole=True)
    return Refreshed(
        counts, "" if repaired is None else f"{repaired} {destination.unit} repaired in {destination.name}"
    )
