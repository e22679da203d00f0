"""The steps of a run, and their order. Airflow's tasks call one step each, and `stage_and_curate` calls them all."""

import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from more_itertools import peekable

from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.changes.sets import keys_of_run, targets_behind
from kdscdc.curation.clock.stepping import due_targets, move_clocks
from kdscdc.curation.curate import curate, drain
from kdscdc.curation.store.lookups import apply_lookup_edits, has_lookup_edits
from kdscdc.curation.writing.journal import Counts, is_gathering
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.side_by_side import side_by_side
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.intake.batches import batch_ids_of_run, grouped, unstaged_batches
from kdscdc.intake.landing import land
from kdscdc.intake.transport import BatchLimits
from kdscdc.publishing.destination import Figures
from kdscdc.publishing.destinations import destination_of
from kdscdc.routing import sweeps
from kdscdc.routing.tenants import apply_mapping_changes, mapping_changes
from kdscdc.staging.evidence.unconfirmed import judge_snapshots
from kdscdc.staging.messages import stage_batches
from kdscdc.staging.sweeping import sweep

logger = logging.getLogger(__name__)

SWEEP_STEPS = 4
"""A run's share of the sweeps."""
LIVE_LOCK_SECONDS = 5
"""A continuous DAG has one run at a time, so whatever waits in it stalls everything."""
OTHER_BATCHES_SECONDS = 30
"""How long a live run spends on batches that other runs left."""


def upsert_relations(
    warehouse: Warehouse, run: Run, batch_ids: Sequence[int] = (), *, seconds: float | None = None
) -> None:
    """Stage every batch that is landed but not staged, oldest first, whichever run landed it.

    After `seconds` it stages only `batch_ids`, and leaves the rest to the next run.
    """
    deadline = time.monotonic() + (seconds or float("inf"))
    for group in grouped(unstaged_batches(warehouse)):
        if time.monotonic() < deadline or set(group) & set(batch_ids):
            messages = stage_batches(warehouse, group, run)
            logger.info("Staged %d messages of batches %d to %d", messages, group[0], group[-1])


def apply_other_changes(warehouse: Warehouse, run: Run, wait: float | None = None, steps: int | None = None) -> bool:
    """Apply the changes that come in no message, the clock's too, and so many `steps` of the sweeps, or all.

    Returns whether none is left.
    """
    move_clocks(warehouse, run, live=wait is not None)
    apply_mapping_changes(warehouse, wait)
    apply_lookup_edits(warehouse, run, wait)
    return sweep(warehouse, run, steps, wait)


def resolve_tenants(
    warehouse: Warehouse, run: Run, batch_ids: Sequence[int] = (), wait: float | None = None
) -> ChangedKeys:
    """Apply the changes that come in no message and a share of the sweeps, and return the run's changed keys.

    Rows were routed when they were staged.
    """
    try:
        apply_other_changes(warehouse, run, wait, SWEEP_STEPS)
    except BusyError as busy:
        logger.info("Sweeps, and edits of the mapping and of lookup tables, are left to the next run. %s", busy)
    return keys_of_run(warehouse, run, batch_ids)


def has_pending_work(warehouse: Warehouse) -> bool:
    connection = warehouse.connection
    return bool(
        unstaged_batches(warehouse)
        or mapping_changes(warehouse)
        or sweeps.unfinished(warehouse)
        or has_lookup_edits(warehouse)
        or due_targets(warehouse)
        or not all(is_gathering(connection, each) for each in targets_behind(warehouse))
        or any(destination_of(warehouse, target).has_work() for target in warehouse.pipeline.published)
    )


def publish_target(
    warehouse: Warehouse, target: Target, wait: float | None = None, seconds: float | None = None
) -> Figures:
    sent = destination_of(warehouse, target).publish(wait, seconds)
    logger.info("%s: %s", target.name, sent)
    return sent


class Report:
    """What a command wrote, by target. A broken target is passed over, so that the others stay current."""

    def __init__(self) -> None:
        self.counts: dict[str, Counts] = defaultdict(Counts)
        self.failures: dict[str, KdscdcError] = {}

    @contextmanager
    def attempt(self, connection: Connection, target: Target) -> Iterator[None]:
        try:
            yield
        except KdscdcError as error:
            # A lost connection is no fault of this target, and would fail each of the others too.
            if connection.closed:
                raise
            self.failures.setdefault(target.name, error)

    def raise_if_failed(self) -> None:
        if self.failures:
            problems = dict.fromkeys(map(str, self.failures.values()))
            next_step = "Nothing is lost. Once that is mended, `kdscdc reevaluate` goes on from here."
            raise KdscdcError("\n".join([*problems, next_step]))


def stage_and_curate(warehouse: Warehouse, run: Run, report: Report, spare: Sequence[Connection] = ()) -> None:
    """What a live run's tasks do between `land` and `publish`. With `spare` connections, targets run side by side."""
    batch_ids = batch_ids_of_run(warehouse.connection, run)
    upsert_relations(warehouse, run, batch_ids, seconds=OTHER_BATCHES_SECONDS)
    changed = resolve_tenants(warehouse, run, batch_ids, LIVE_LOCK_SECONDS)

    def curate_task(there: Warehouse, target: Target) -> Counts:
        with suppress(BusyError):
            if not is_gathering(there.connection, target):
                return curate(there, target, changed, run, LIVE_LOCK_SECONDS).counts
        return Counts()

    _for_targets_behind(warehouse, spare, report, curate_task)


def curate_all(warehouse: Warehouse, run: Run, report: Report, *, spare: Sequence[Connection] = ()) -> None:
    """Apply all that is pending for any target, whatever its window."""
    _for_targets_behind(warehouse, spare, report, functools.partial(drain, run=run))


def _for_targets_behind(
    warehouse: Warehouse, spare: Sequence[Connection], report: Report, work: Callable[[Warehouse, Target], Counts]
) -> None:
    """Work on each target that is behind and has not failed, after those that it reads, and side by side."""

    def take_next(waiting: Iterator[Target], connection: Connection) -> bool:
        if not (target := next(waiting, None)):
            return False
        with report.attempt(connection, target):
            report.counts[target.name] += work(Warehouse(connection, warehouse.pipeline), target)
        return True

    for generation in warehouse.pipeline.generations:
        behind = [each for each in targets_behind(warehouse) if each in generation and each.name not in report.failures]
        # The largest go first, so that none is left to run alone at the end.
        behind.sort(key=lambda target: report.counts[target.name].written, reverse=True)
        side_by_side(warehouse.connection, spare, functools.partial(take_next, iter(behind)))


def finish(warehouse: Warehouse, run: Run, report: Report | None = None) -> Report:
    """Do everything that is pending, from landing to the destinations."""
    report = report or Report()
    upsert_relations(warehouse, run)
    # Targets keep pace, or the live runs' keys could come to wait behind all that was swept.
    while not apply_other_changes(warehouse, run, steps=SWEEP_STEPS):
        curate_all(warehouse, run, report)
    judge_snapshots(warehouse)
    curate_all(warehouse, run, report)
    for target in warehouse.pipeline.published:
        with report.attempt(warehouse.connection, target):
            publish_target(warehouse, target)
    report.raise_if_failed()
    return report


def ingest(
    warehouse: Warehouse, batches: Iterable[Sequence[bytes]], run: Run, spare: Sequence[Connection] = ()
) -> Report:
    """The whole flow without Airflow: a live run for each batch, or for each backlog of full ones."""
    report, batches = Report(), peekable(batches)
    apply_other_changes(warehouse, run, steps=SWEEP_STEPS)
    while batches:
        live_run, unreadable = Run(run.dag_id), None
        try:
            land_backlog(warehouse, batches, live_run)
        except KdscdcError as error:
            # What was read before a file broke off still reaches the targets.
            unreadable = error
        stage_and_curate(warehouse, live_run, report, spare)
        if unreadable:
            raise unreadable
    return finish(warehouse, run, report)


def land_backlog(warehouse: Warehouse, batches: Iterable[Sequence[bytes]], run: Run) -> None:
    """Land batches that come from no queue, up to the first that is not full."""
    for messages in batches:
        land(warehouse, "file", messages, run)
        if len(messages) < BatchLimits.messages and sum(map(len, messages)) < BatchLimits.bytes:
            return
