"""The sequence of stages. The DAGs' tasks and the commands are both thin callers of these functions."""

import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.changes.sets import keys_of_run, pending_sets, targets_behind
from kdscdc.curation.curate import drain
from kdscdc.curation.journal import Counts, is_gathering, recorded_failures
from kdscdc.curation.lookups import apply_lookup_edits, has_lookup_edits
from kdscdc.curation.refresh import build_table
from kdscdc.curation.tables import open_table
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.side_by_side import side_by_side
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.intake.at_hand import AtHand, groups_of
from kdscdc.intake.batches import grouped, unstaged_batches
from kdscdc.publishing.destination import Figures
from kdscdc.publishing.destinations import destination_of
from kdscdc.routing import sweeps
from kdscdc.routing.tenants import apply_mapping_changes, mapping_changes
from kdscdc.staging.stage import stage_at_hand, stage_batches
from kdscdc.staging.sweeping import sweep
from kdscdc.staging.unconfirmed import judge_snapshots

logger = logging.getLogger(__name__)

SWEEP_STEPS = 4
"""A run's share of the sweeps."""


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


def apply_edits(warehouse: Warehouse, run: Run, wait: float | None = None, steps: int | None = None) -> bool:
    """The changes that come in no message, and so many `steps` of the sweeps, or all. Returns whether none is left."""
    apply_mapping_changes(warehouse, wait)
    apply_lookup_edits(warehouse, run, wait)
    return sweep(warehouse, run, steps, wait)


def resolve_tenants(
    warehouse: Warehouse, run: Run, batch_ids: Sequence[int] = (), wait: float | None = None
) -> ChangedKeys:
    """Apply edits and a share of the sweeps, and return the run's changed keys. Rows were routed when staged."""
    try:
        apply_edits(warehouse, run, wait, SWEEP_STEPS)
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
            raise KdscdcError("\n".join([*problems, "Nothing is lost: `kdscdc reevaluate` goes on from here."]))


def for_targets_behind(
    warehouse: Warehouse,
    spare: Sequence[Connection],
    work: Callable[[Warehouse, Target], None],
    size: Callable[[Target], int],
) -> None:
    """Work on each after those that it reads, and side by side if there are `spare` connections."""

    def take_next(waiting: Iterator[Target], connection: Connection) -> bool:
        if not (target := next(waiting, None)):
            return False
        work(Warehouse(connection, warehouse.pipeline), target)
        return True

    for generation in warehouse.pipeline.generations:
        behind = [target for target in targets_behind(warehouse) if target in generation]
        # The largest go first, so that none is left to run alone at the end.
        behind.sort(key=size, reverse=True)
        side_by_side(warehouse.connection, spare, functools.partial(take_next, iter(behind)))


def curate_all(
    warehouse: Warehouse, run: Run, report: Report, *, keep_windows: bool = False, spare: Sequence[Connection] = ()
) -> None:
    """With `spare` connections, targets run side by side, as their tasks do in Airflow."""

    def curate(there: Warehouse, target: Target) -> None:
        if target.name not in report.failures and not (keep_windows and is_gathering(there.connection, target)):
            with report.attempt(there.connection, target):
                report.counts[target.name] += drain(there, target, run)

    for_targets_behind(warehouse, spare, curate, size=lambda target: report.counts[target.name].written)


def build_empty_targets(warehouse: Warehouse, run: Run, report: Report, spare: Sequence[Connection]) -> list[Target]:
    """Those that have changes pending. Returns the ones that it built."""
    built = []

    def build(there: Warehouse, target: Target) -> None:
        with report.attempt(there.connection, target), recorded_failures(there.connection, target, run):
            if counts := build_table(open_table(there, target), run):
                report.counts[target.name] += counts
                built.append(target)

    def pending_keys(target: Target) -> int:
        return sum(pending_sets(warehouse.connection, target).values())

    for_targets_behind(warehouse, spare, build, size=pending_keys)
    return built


def finish(warehouse: Warehouse, run: Run, report: Report | None = None) -> Report:
    """Do everything that is pending, from landing to the destinations."""
    report = report or Report()
    upsert_relations(warehouse, run)
    # Targets keep pace, or the live runs' keys could come to wait behind all that was swept.
    while not apply_edits(warehouse, run, steps=SWEEP_STEPS):
        curate_all(warehouse, run, report)
    judge_snapshots(warehouse)
    curate_all(warehouse, run, report)
    for target in warehouse.pipeline.published:
        with report.attempt(warehouse.connection, target):
            publish_target(warehouse, target)
    report.raise_if_failed()
    return report


def process_batches(
    warehouse: Warehouse, batches: Iterable[Sequence[bytes]], run: Run, report: Report, spare: Sequence[Connection] = ()
) -> None:
    """From landing to the targets. A batch that is not full goes all the way before the next is landed.

    Full ones are a backlog. Several are staged together, and the targets wait for the last, so that a row is written
    once for many events. A `spare` connection lands the batches while they are staged, and then shares the targets.
    """
    is_backlog = False
    for group, more_follows in groups_of(batches):
        _land_and_stage(warehouse, group, run, next(iter(spare), None))
        is_backlog = is_backlog or more_follows or len(group) > 1
        if not more_follows:
            if is_backlog:
                build_empty_targets(warehouse, run, report, spare)
            curate_all(warehouse, run, report, keep_windows=True, spare=spare)
            is_backlog = False
        # The next are read before this loop lets go of these.
        group.clear()


def _land_and_stage(warehouse: Warehouse, group: Sequence[Sequence[bytes]], run: Run, spare: Connection | None) -> None:
    upsert_relations(warehouse, run)
    with AtHand(warehouse, group, run, spare) as at_hand:
        is_staged = stage_at_hand(warehouse, at_hand, run)
    if not is_staged:
        upsert_relations(warehouse, run)


def ingest(
    warehouse: Warehouse, batches: Iterable[Sequence[bytes]], run: Run, spare: Sequence[Connection] = ()
) -> Report:
    """The whole flow, without Airflow."""
    report = Report()
    apply_edits(warehouse, run, steps=SWEEP_STEPS)
    process_batches(warehouse, batches, run, report, spare)
    return finish(warehouse, run, report)
