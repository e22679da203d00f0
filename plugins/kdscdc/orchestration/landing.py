"""The body of the `land` task."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from airflow.sdk import Context

from kdscdc import flow
from kdscdc.db import locks
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.intake.batches import batch_ids_of_run
from kdscdc.intake.landing import land_from
from kdscdc.intake.polls import failure_recorded
from kdscdc.intake.slot_states import reading_lock
from kdscdc.intake.transport import BatchLimits, Transport
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import clear_number, run_of
from kdscdc.orchestration.hooks import open_source, open_transport, open_warehouse

logger = logging.getLogger(__name__)

_SHORT_POLL_SECONDS = 1
_LONG_POLL_SECONDS = 20
"""A longer wait is several polls, so that the queue does not look unread meanwhile."""
_PATIENCE_SECONDS = 4
_GLANCE_SECONDS = 0.2


def land(pipeline: Pipeline, queue: str, context: Context) -> list[int]:
    """Land a queue's messages. Returns every batch that this run has landed from it, in any attempt."""
    run = run_of(context)
    with open_warehouse(pipeline) as warehouse:
        if clear_number(context):
            logger.info("This run was cleared, so it takes no new messages")
        else:
            with failure_recorded(warehouse, queue):
                signals.count(pipeline, f"{queue}.landed", _poll(warehouse, queue, run))
        return batch_ids_of_run(warehouse.connection, run, queue)


def _poll(warehouse: Warehouse, queue: str, run: Run) -> int:
    """Wait for messages, but never while other work is waiting for this run."""
    pipeline = warehouse.pipeline
    shared = len(pipeline.file.queues) > 1
    seconds = pipeline.settings.poll_seconds
    deadline = time.monotonic() + seconds
    limits = BatchLimits(messages=pipeline.file.batch_messages, wait_seconds=min(seconds, _LONG_POLL_SECONDS))
    if shared or flow.has_pending_work(warehouse):
        limits = replace(limits, wait_seconds=min(seconds, _SHORT_POLL_SECONDS))
    # A command such as `up --source` may be landing the slot. This run then only takes those batches.
    while queue == pipeline.file.slot_queue and locks.is_held(warehouse.connection, reading_lock(warehouse)):
        if shared or time.monotonic() >= deadline or flow.has_pending_work(warehouse):
            return 0
        time.sleep(_GLANCE_SECONDS)
    with _opened(warehouse, queue, _PATIENCE_SECONDS if shared else None) as transport:
        while not (landed := land_from(warehouse, queue, transport, limits, run)):
            if (left := deadline - time.monotonic()) <= 0 or flow.has_pending_work(warehouse):
                break
            limits = replace(limits, wait_seconds=min(limits.wait_seconds, max(left, _SHORT_POLL_SECONDS)))
    return landed


@contextmanager
def _opened(warehouse: Warehouse, queue: str, patience: float | None) -> Iterator[Transport]:
    pipeline = warehouse.pipeline
    if queue == pipeline.file.slot_queue:
        from kdscdc.intake.slot import open_slot

        with open_source(pipeline, queue) as source, open_slot(warehouse, source) as slot:
            yield slot
    else:
        with closing(open_transport(pipeline, queue, patience)) as transport:
            yield transport
