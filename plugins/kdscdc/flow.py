"""The sequence of stages. The DAGs' tasks and the commands are both thin callers of these functions."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kdscdc.curation import changed_keys
from kdscdc.curation.changed_keys import ChangedKeys
from kdscdc.curation.curate import curate, is_gathering, pending_sets, targets_behind
from kdscdc.curation.writes import Counts
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.intake.landing import land
from kdscdc.routing.mappings import apply_mapping_changes, changed_mappings
from kdscdc.search.collections import open_index, unpublished
from kdscdc.search.publish import Sent, publish
from kdscdc.staging.stage import grouped, stage_batches, unstaged_batches

log = logging.getLogger(__name__)


def upsert_relations(
    connection: Connection,
    pipeline: Pipeline,
    run: Run,
    batch_ids: Sequence[int] = (),
    *,
    seconds: float | None = None,
) -> None:
    """Stage every batch that is landed but not staged, oldest first, whichever run landed it.

    After `seconds` it stages only `batch_ids`, and leaves the rest to the next run.
    """
    deadline = time.monotonic() + (seconds or float("inf"))
    for group in grouped(unstaged_batches(connection, pipeline.name)):
        if time.monotonic() < deadline or set(group) & set(batch_ids):
            messages = stage_batches(connection, pipeline, group, run)
            log.info("Staged %d messages of batches %d to %d", messages, group[0], group[-1])


def resolve_tenants(
    connection: Connection, pipeline: Pipeline, run: Run, batch_ids: Sequence[int] = (), wait: float | None = None
) -> ChangedKeys:
    """Apply mapping changes, and return the run's scope. Rows were routed in the transaction that staged them."""
    try:
        apply_mapping_changes(connection, pipeline, run, wait)
    except BusyError as busy:
        log.info("Mapping changes are left to the next run. %s", busy)
    return changed_keys.of_run(connection, run, batch_ids)


def has_pending_work(connection: Connection, pipeline: Pipeline) -> bool:
    return bool(
        unstaged_batches(connection, pipeline.name)
        or changed_mappings(connection, pipeline)
        or not all(is_gathering(connection, each) for each in targets_behind(connection, pipeline))
        or any(unpublished(connection, target, at_most=1) for target in pipeline.collections)
    )


def publish_target(
    connection: Connection, pipeline: Pipeline, target: Target, wait: float | None = None, seconds: float | None = None
) -> Sent:
    if not pipeline.settings.typesense_url and not unpublished(connection, target, at_most=1):
        return Sent()
    with open_index(pipeline.settings) as index:
        sent = publish(connection, index, target, wait=wait, seconds=seconds)
    log.info("%s: %s", target.name, sent)
    return sent


class Outcome:
    """What a command wrote, by target. A broken target is set aside so that the others stay current."""

    def __init__(self) -> None:
        self.counts: dict[str, Counts] = defaultdict(Counts)
        self.failures: dict[str, KdscdcError] = {}

    @contextmanager
    def attempt(self, target: Target) -> Iterator[None]:
        try:
            yield
        except KdscdcError as error:
            self.failures.setdefault(target.name, error)

    def raise_if_failed(self) -> None:
        if self.failures:
            problems = dict.fromkeys(map(str, self.failures.values()))
            raise KdscdcError("\n".join([*problems, "Nothing is lost: `kdscdc reevaluate` goes on from here."]))


def drain_target(connection: Connection, pipeline: Pipeline, target: Target, run: Run) -> Counts:
    """Apply all that is pending now, whatever the target's window. It does not chase what arrives meanwhile."""
    counts, waiting = Counts(), set(pending_sets(connection, target))
    while waiting:
        done = curate(connection, pipeline, target, ChangedKeys(), run)
        counts, waiting = counts + done.counts, waiting & done.left
    return counts


def curate_all(
    connection: Connection,
    pipeline: Pipeline,
    run: Run,
    outcome: Outcome,
    *,
    keep_windows: bool = False,
    spare: Sequence[Connection] = (),
) -> None:
    """With `spare` connections, targets run side by side, as their tasks do in Airflow."""
    # The busiest go first, so that none is left to run alone at the end.
    waiting = iter(sorted(targets_behind(connection, pipeline), key=lambda each: -outcome.counts[each.name].written))

    def work(own: Connection) -> None:
        for target in waiting:
            if target.name not in outcome.failures and not (keep_windows and is_gathering(own, target)):
                with outcome.attempt(target):
                    outcome.counts[target.name] += drain_target(own, pipeline, target, run)

    with ThreadPoolExecutor(len(spare) or 1) as threads:
        others = [threads.submit(work, each) for each in spare]
        work(connection)
        for other in others:
            other.result()


def finish(connection: Connection, pipeline: Pipeline, run: Run, outcome: Outcome | None = None) -> Outcome:
    """Do everything that is pending, from landing to Typesense."""
    outcome = outcome or Outcome()
    upsert_relations(connection, pipeline, run)
    apply_mapping_changes(connection, pipeline, run)
    curate_all(connection, pipeline, run, outcome)
    for target in pipeline.collections:
        with outcome.attempt(target):
            publish_target(connection, pipeline, target)
    outcome.raise_if_failed()
    return outcome


def process_batch(
    connection: Connection,
    pipeline: Pipeline,
    bodies: Sequence[bytes],
    run: Run,
    outcome: Outcome,
    spare: Sequence[Connection] = (),
) -> None:
    """One batch, from landing to the targets."""
    land(connection, pipeline.name, "file", bodies, run)
    upsert_relations(connection, pipeline, run)
    curate_all(connection, pipeline, run, outcome, keep_windows=True, spare=spare)


def ingest(
    connection: Connection,
    pipeline: Pipeline,
    batches: Iterable[Sequence[bytes]],
    run: Run,
    spare: Sequence[Connection] = (),
) -> Outcome:
    """The whole flow, without Airflow."""
    outcome = Outcome()
    apply_mapping_changes(connection, pipeline, run)
    for bodies in batches:
        process_batch(connection, pipeline, bodies, run, outcome, spare)
    return finish(connection, pipeline, run, outcome)
