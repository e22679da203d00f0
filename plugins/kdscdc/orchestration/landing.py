"""The body of the `land` task."""

import logging
import time
from contextlib import closing
from dataclasses import replace

from airflow.sdk import Context

from kdscdc import flow
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.intake.landing import batches_of_run, land_from, record_poll
from kdscdc.intake.transport import BatchLimits
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import clear_number, run_of
from kdscdc.orchestration.hooks import open_transport, warehouse

log = logging.getLogger(__name__)

_SHORT_POLL_SECONDS = 1
_PATIENCE_SECONDS = 4


def land(pipeline: Pipeline, queue: str, context: Context) -> list[int]:
    """Returns every batch that this run has landed from the queue, in this attempt or an earlier one."""
    run = run_of(context)
    with warehouse(pipeline) as connection:
        if clear_number(context):
            log.info("This run was cleared, so it takes no new messages")
        else:
            try:
                signals.count(pipeline, f"{queue}.landed", _poll(connection, pipeline, queue, run))
            except Exception as error:
                if not connection.closed:
                    cause = (
                        str(error) if isinstance(error, KdscdcError) else f"{type(error).__name__} in the land task."
                    )
                    record_poll(connection, pipeline.name, queue, cause)
                raise
            record_poll(connection, pipeline.name, queue, None)
        return batches_of_run(connection, run, queue)


def _poll(connection: Connection, pipeline: Pipeline, queue: str, run: Run) -> int:
    """Wait for messages, but never while other work is waiting for this run."""
    shared = len(pipeline.file.queues) > 1
    seconds = pipeline.settings.poll_seconds
    deadline = time.monotonic() + seconds
    limits = BatchLimits(messages=pipeline.file.batch_messages, wait_seconds=seconds)
    if shared or flow.has_pending_work(connection, pipeline):
        limits = replace(limits, wait_seconds=min(seconds, _SHORT_POLL_SECONDS))
    with closing(open_transport(pipeline, queue, _PATIENCE_SECONDS if shared else None)) as transport:
        while not (landed := land_from(connection, pipeline.name, queue, transport, limits, run)):
            if time.monotonic() >= deadline or flow.has_pending_work(connection, pipeline):
                break
    return landed
