"""One DAG run each, from the functions that the DAG's tasks call."""

import time
from contextlib import closing, contextmanager
from dataclasses import replace
from unittest import mock

from botocore.exceptions import ConnectionClosedError

from kdscdc import flow
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.intake.landing import land_from
from kdscdc.intake.sqs import SqsTransport
from kdscdc.intake.transport import BatchLimits
from kdscdc.repair import refresh, replay
from kdscdc.routing.mappings import deactivate, import_mappings
from kdscdc.routing.retries import retry_due

QUEUE = "kitchen"
VISIBILITY_SECONDS = 2
LIMITS = BatchLimits(messages=400, wait_seconds=1, open_seconds=0.3, backlog_seconds=1)
_STEPS = ("upsert_relations", "resolve_tenants", "curate")


class DroppedDeleteError(ConnectionClosedError):
    pass


class CommandFailedError(Exception):
    pass


class UnreliableClient:
    """An SQS client that fails a delete when the worker is told to, and shows when messages are held."""

    def __init__(self, client, shared, random):
        self._client, self._shared, self._random = client, shared, random
        self._refused = set()

    def __getattr__(self, name):
        return getattr(self._client, name)

    def receive_message(self, **request):
        reply = self._client.receive_message(**request)
        if reply.get("Messages"):
            self._shared.stage = b"receive"
        return reply

    def delete_message_batch(self, **request):
        self._shared.stage = b"acknowledge"
        entries = request["Entries"]
        if self._shared.deletes_failed < self._shared.deletes_to_fail:
            self._shared.deletes_failed += 1
            if self._random.random() < 0.5:
                raise DroppedDeleteError(endpoint_url=request["QueueUrl"])
            self._refused |= {entry["ReceiptHandle"] for entry in entries}
        if entries[0]["ReceiptHandle"] in self._refused:
            return {"Failed": [{"Id": entry["Id"], "Code": "InternalError"} for entry in entries]}
        return self._client.delete_message_batch(**request)


class WatchedTransport(SqsTransport):
    """Shows the moments between receiving a batch and acknowledging it, when a crash could lose it."""

    def __init__(self, client, queue_url, shared):
        super().__init__(client, queue_url, visibility_seconds=VISIBILITY_SECONDS)
        self._shared = shared

    def receive(self, limits):
        self._shared.stage = b"idle"
        bodies = super().receive(limits)
        self._shared.stage = b"land" if bodies else b"idle"
        return bodies


class Jobs:
    def __init__(self, world, shared, random):
        self.world, self.shared, self.random = world, shared, random

    @property
    def pipeline(self):
        return self.world.pipeline

    def micro_batch(self):
        run = Run("micro_batch")
        client = UnreliableClient(self.world.client, self.shared, self.random)
        transport = WatchedTransport(client, self.world.queue_url, self.shared)
        with self._task("idle") as connection, closing(transport):
            land_from(Warehouse(connection, self.pipeline), QUEUE, transport, LIMITS, run)
        self._stage_and_curate(run)

    def reevaluate(self):
        run = Run("reevaluate")
        with self._task("reevaluate") as connection:
            retry_due(Warehouse(connection, self.pipeline), run)
        self._stage_and_curate(run)
        time.sleep(1)

    def replay(self):
        run = Run("replay")
        with self._task("replay") as connection:
            batches = replay.batches_between(Warehouse(connection, self.pipeline), None, None)
            replay.replay_batches(
                Warehouse(connection, self.pipeline), self.random.sample(batches, min(len(batches), 2)), run
            )
            replay.curate_replayed(Warehouse(connection, self.pipeline), run)
        time.sleep(1)

    def refresh(self):
        run, target = Run("refresh"), self.random.choice(list(self.pipeline.targets.values()))
        with self._task("refresh") as connection:
            refresh.prepare_refresh(Warehouse(connection, self.pipeline), run)
            refresh.refresh(Warehouse(connection, self.pipeline), target, Selection(), run, "chaos")
        time.sleep(1)

    def remap(self):
        """On-call deactivates a store, maps it wrongly, or mends it."""
        mapping = self.random.choice(self.world.mappings)
        wrong = replace(mapping, company_id="wrong", timezone="Pacific/Auckland")
        chosen = self.random.choice([None, wrong, mapping, mapping])
        with self._task("idle") as connection:
            if chosen:
                import_mappings(Warehouse(connection, self.pipeline), [chosen], dry_run=False)
            else:
                deactivate(Warehouse(connection, self.pipeline), mapping.store_guid)
        time.sleep(4)

    def _stage_and_curate(self, run):
        report = flow.Report()
        steps = {step: self._shown(step, getattr(flow, step)) for step in _STEPS}
        with self._task("idle") as connection, mock.patch.multiple(flow, **steps):
            flow.stage_and_curate(Warehouse(connection, self.pipeline), run, report)
        for failure in report.failures.values():
            raise failure

    def _shown(self, step, function):
        """So that a fault can be aimed at it."""

        def shown(*arguments, **options):
            self.shared.stage = step.encode()
            return function(*arguments, **options)

        return shown

    @contextmanager
    def _task(self, stage):
        with connect(self.world.url) as connection:
            self.shared.stage = stage.encode()
            try:
                yield connection
            finally:
                self.shared.stage = b"idle"
