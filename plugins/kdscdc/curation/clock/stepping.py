"""When a target's clock takes a step, and what the step records."""

import logging
from collections.abc import Collection
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from kdscdc.changes import sets
from kdscdc.curation.clock.turning import record_turning_rows
from kdscdc.curation.clock.values import Movement, movements
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.store import clocks
from kdscdc.curation.store.clocks import Clock
from kdscdc.curation.store.tables import fitted_table
from kdscdc.curation.writing.guard import RowError
from kdscdc.curation.writing.journal import recorded_failures
from kdscdc.db.connection import in_time_zone
from kdscdc.db.editions import running
from kdscdc.db.locks import locked_transaction, target_lock
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.lineage.clock.calls import CLOCK

logger = logging.getLogger(__name__)

IDLE_STEP = timedelta(minutes=1)
RESTLESS_STEP = timedelta(hours=1)
"""For a reading that changes all the time, and can change every row."""
_A_MONDAY = datetime(2001, 1, 1)
_LOCK_SECONDS = 0.2


def is_due(target: Target, clock: Clock, at: datetime) -> bool:
    """Whether a run should have looked at the target's clock by this time, though no change came."""
    return _lie_apart(target, target.declared.clock_step or IDLE_STEP, clock.looked_at, at)


def due_targets(warehouse: Warehouse) -> list[Target]:
    return _due(running(warehouse))


def _due(warehouse: Warehouse) -> list[Target]:
    if not (found := clocks.clocks_of(warehouse)):
        return []
    now = clocks.real_time(warehouse.connection)
    return [target for target, clock in found.items() if is_due(target, clock, now) and fitted_table(warehouse, target)]


def move_clocks(warehouse: Warehouse, run: Run, *, live: bool) -> None:
    """Step the clocks. A `live` run takes only those that are due or whose target it curates, and waits for none."""
    # An old edition may read the clock though no declared target does.
    warehouse = running(warehouse)
    targets: Collection[Target] = [each for each in warehouse.pipeline.targets.values() if each.select.clock]
    if targets and live:
        behind = sets.targets_behind(warehouse)
        busy = {*behind, *warehouse.pipeline.downstream([each.name for each in behind]), *_due(warehouse)}
        targets = [each for each in targets if each in busy]
    for target in targets:
        move_clock(warehouse, target, run, _LOCK_SECONDS if live else None)


def move_clock(warehouse: Warehouse, target: Target, run: Run, wait: float | None = None) -> None:
    connection = warehouse.connection
    try:
        with (
            recorded_failures(connection, target, run),
            in_time_zone(connection, target.timezone),
            locked_transaction(connection, target_lock(target.name), wait),
        ):
            if fitted_table(warehouse, target) and (clock := clocks.clock_of(connection, target)):
                _step(warehouse, target, clock, run)
    except KdscdcError as error:
        if connection.closed:
            raise
        logger.info("The clock of %s stays until the next run. %s", target.name, error)


def _step(warehouse: Warehouse, target: Target, clock: Clock, run: Run) -> None:
    now, chosen = clocks.real_time(warehouse.connection), target.declared.clock_step
    moved = movements(warehouse.connection, target, clock.as_of, now)
    step = chosen or (RESTLESS_STEP if any(each.is_wide and each.is_restless for each in moved) else None)
    if step and not _lie_apart(target, step, clock.as_of, now):
        clocks.record(warehouse.connection, target, Clock(clock.as_of, now))
        return
    clocks.record(warehouse.connection, target, Clock(now, now))
    if moved:
        # Under the run's own id, the set would be among its keys, and so reach other targets when it is cleared.
        with sets.open_set(warehouse, Run(run.dag_id), only_for=target) as changes:
            _record_changes(changes, target, moved)


def _record_changes(changes: sets.OpenSet, target: Target, moved: list[Movement]) -> None:
    if not any(each.is_wide for each in moved):
        try:
            for movement in moved:
                record_turning_rows(changes, target, movement)
            return
        except RowError as error:
            logger.info("%s is recomputed, because the rows that its clock has passed fail: %s", target.name, error)
    image = "with images (side, changed_columns, c0) as (values ('after', null::text[], true))"
    for source_database in source_databases_of(changes.warehouse, target):
        changes.recording(source_database).execute(f"{image} {sets.record_images(CLOCK, ['moved'], True)}", {})


def _lie_apart(target: Target, step: timedelta, one: datetime, other: datetime) -> bool:
    """Whether a step starts between two times. Steps count from the target's own midnight."""
    first, second = (each.astimezone(ZoneInfo(target.timezone)) for each in (one, other))
    numbers = {(each.replace(tzinfo=None) - _A_MONDAY) // step for each in (first, second)}
    # When daylight saving ends, an hour comes twice.
    return len(numbers) > 1 or (step < timedelta(days=1) and first.utcoffset() != second.utcoffset())
