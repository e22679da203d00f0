"""Traffic through SQS with bad rows in it, while workers are killed and PostgreSQL restarts.

Exits 1 if a promise is broken. The seed fixes the traffic and the odds of each fault.
Where a fault lands depends on timing.
"""

import argparse
import csv
import logging
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from unittest import mock

from benchmarks.peer.check import create_source, differences
from kdscdc import flow
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, load_pipeline
from kdscdc.local.emulator import running_emulator
from kdscdc.local.postgres import running_postgres
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.schema.upgrade import upgrade
from kdscdc.settings import Settings
from kdscdc.simulator import Delivery, Kitchen
from tests.chaos.bad_rows import BadRows, project_with_a_failing_select
from tests.chaos.faults import Faults
from tests.chaos.jobs import QUEUE, Jobs
from tests.chaos.totals import LARGE_GROUP_ROWS, add_totals, problems_of_totals
from tests.chaos.workers import FORK, Worker
from tests.support.warehouse import DrivenWarehouse

STORES = 12
SNAPSHOT_ROWS = 2000
EVENTS_A_ROUND = 20
BAD_ROW_ODDS = 0.5
LONGEST_CALM_SECONDS = 0.1
LIVE_JOBS = ("micro_batch", "micro_batch", "reevaluate")
REPAIRING_JOBS = ("replay", "refresh", "remap")
"""These recompute old rows, which would hide a fault. They stop halfway."""
SECONDS_A_FAULT, DRAIN_SECONDS = 3, 180
"""Limits for a run that hangs."""


@dataclass
class World:
    """What every worker inherits."""

    url: str
    pipeline: Pipeline
    mappings: list
    client: object
    queue_url: str
    errors: Path
    jobs = Jobs
    is_migrating = False
    outages_begun: object = field(default_factory=lambda: FORK.RawValue("i"))
    outages_ended: object = field(default_factory=lambda: FORK.RawValue("i"))


class Traffic:
    def __init__(self, seed, emulator):
        self.kitchen = new_kitchen(seed)
        self.queue_url = emulator.create_queue(QUEUE)
        self.events, self.messages = [], set()
        self._emulator, self._random = emulator, Random(seed)
        stores = [store["store_guid"] for store in csv.DictReader(self.kitchen.stores_csv().splitlines())]
        self.bad_rows = BadRows(self.kitchen, stores, self._random)
        self._delivery = Delivery(seed, late=0.1, duplicates=0.05, max_delay=1000)

    def send(self, events):
        self.events += [event for event in events if event not in self.bad_rows.unreadable]
        self._send(self._delivery.deliver(events))

    def send_a_round(self):
        events = self.kitchen.events(EVENTS_A_ROUND)
        if self._random.random() < BAD_ROW_ODDS:
            events.append(self.bad_rows.next_message(events[-1]))
        self.send(events)

    def finish(self):
        self._send(self._delivery.flush())

    def _send(self, bodies):
        self._emulator.send(self.queue_url, [self._distinct(body) for body in bodies])

    def _distinct(self, body):
        """Trailing space tells a duplicate from its original, so that neither can stand in for the other's loss."""
        while body in self.messages:
            body += b" "
        self.messages.add(body)
        return body


def new_kitchen(seed):
    # The snapshot's days cross a month's end, and so two partitions.
    return Kitchen(seed, STORES, start=datetime(2026, 4, 3, tzinfo=UTC), remember=True)


def prepare(folder, postgres, emulator, traffic):
    add_totals(project := project_with_a_failing_select(folder))
    pipeline = load_pipeline("kds", Settings.model_construct(project_dir=project))
    (folder / "stores.csv").write_text(traffic.kitchen.stores_csv())
    # Neither is a copy of the other: a sequence copied from a template can fall back after a crash.
    for name in ("warm", "chaos"):
        url = postgres.create_database(name)
        upgrade(url, [pipeline])
        with connect(url) as connection:
            mappings = read_mapping_file(Warehouse(connection, pipeline), folder / "stores.csv")
            import_mappings(Warehouse(connection, pipeline), mappings, dry_run=False)
    # A run in another database compiles the SQL templates once, for every fork.
    with connect(postgres.url("warm")) as connection:
        flow.ingest(Warehouse(connection, pipeline), [new_kitchen(0).events(500)], Run())
    (folder / "errors").mkdir()
    return World(url, pipeline, mappings, emulator.client(), traffic.queue_url, folder / "errors")


def inject(faults, count, traffic, random, deadline):
    while faults.counts.total() < count and time.monotonic() < deadline:
        traffic.send_a_round()
        faults.wait(random.uniform(0, LONGEST_CALM_SECONDS))
        faults.inject()


def drain(world, emulator, faults):
    """Leave the live workers to finish. Returns whether they did."""
    deadline = time.monotonic() + DRAIN_SECONDS
    with connect(world.url) as connection:
        while emulator.depth(world.queue_url) or flow.has_pending_work(Warehouse(connection, world.pipeline)):
            if time.monotonic() >= deadline:
                return False
            faults.wait(0.5)
    return True


def compare(world, traffic):
    """The number of landed messages, and counts that must all be zero."""
    kds = DrivenWarehouse(world.url, None, project_dir=world.pipeline.settings.project_dir)
    with kds.connection as connection:
        landed = Counter(body for (body,) in connection.execute("select body from cdc.landing", binary=True))
        bad_rows = traffic.bad_rows.problems(kds)
        create_source(connection, traffic.kitchen)
        differing = differences(connection, "curated", traffic.events)
        totals = problems_of_totals(kds)
    problems = {"messages lost": len(traffic.messages - landed.keys())} | bad_rows | totals
    return landed.total(), problems | {f"rows that differ in {name}": rows for name, rows in differing.items()}


def play(seed, count, folder, cleanup):
    """Returns the figures, and the counts that must be zero."""
    started, random = time.monotonic(), Random(seed)
    # Without statements the server's log stays too small to be rotated, so that all of it is counted.
    postgres = cleanup.enter_context(
        running_postgres(folder / "postgres", options={"log_min_error_statement": "panic"})
    )
    emulator = cleanup.enter_context(running_emulator(folder / "sqs"))
    cleanup.enter_context(mock.patch("kdscdc.curation.steps.choice.LARGE_GROUP_ROWS", LARGE_GROUP_ROWS))
    traffic = Traffic(seed, emulator)
    world = prepare(folder, postgres, emulator, traffic)
    everyone = [Worker(job, world, Random(random.random())) for job in (*LIVE_JOBS, *REPAIRING_JOBS)]
    running = list(everyone)
    for worker in everyone:
        cleanup.callback(worker.kill)
        worker.start()
    faults = Faults(world, postgres, running, random)

    traffic.send(list(traffic.kitchen.snapshot(SNAPSHOT_ROWS, days=7)))
    faults_from = time.monotonic()
    deadline = faults_from + count * SECONDS_A_FAULT
    inject(faults, count // 2, traffic, random, deadline)
    while len(running) > len(LIVE_JOBS):
        running.pop().kill()
    faults.resume_all()
    with connect(world.url) as connection:
        import_mappings(Warehouse(connection, world.pipeline), world.mappings, dry_run=False)
    repaired = len(traffic.events)
    inject(faults, count, traffic, random, deadline)
    calm_from = time.monotonic()
    traffic.finish()
    drained = drain(world, emulator, faults)
    for worker in running:
        worker.kill()

    landed, problems = compare(world, traffic)
    runs, broken = worker_figures(world, everyone, faults, count, drained)
    log = postgres.service.log.read_text(errors="replace")
    figures = {
        "seed": seed,
        "seconds": round(time.monotonic() - started),
        "source events": len(traffic.events),
        "source events after the last replay or refresh": len(traffic.events) - repaired,
        "messages sent": len(traffic.messages),
        "messages landed": landed,
        "unreadable messages": len(traffic.bad_rows.unreadable),
        "rows left hidden": len(traffic.bad_rows.hidden),
        "rows left set aside": len(traffic.bad_rows.failing),
        "seconds of faults": round(calm_from - faults_from),
        **runs,
        "deadlocks in the server's log": len(re.findall("ERROR: +deadlock detected", log)),
        "serialization failures in the server's log": len(re.findall("ERROR: +(could not serialize|tuple to be)", log)),
    }
    return figures, problems | broken


def worker_figures(world, everyone, faults, count, drained):
    """The counts of faults and runs, and those that must be zero. It prints the first errors."""
    errors = [path.read_text() for path in sorted(world.errors.iterdir())]
    for text in list(dict.fromkeys(errors))[:5]:
        print(text, file=sys.stderr)
    runs = sum((Counter({f"{each.job} runs completed": each.shared.runs}) for each in everyone), Counter())
    kinds = {f"  {kind}": number for kind, number in sorted(faults.counts.items())}
    return {"faults": faults.counts.total(), **kinds, **runs}, {
        "errors that escaped a worker": len(errors),
        "faults not injected in time": max(count - faults.counts.total(), 0),
        "jobs that never completed": len({each.job for each in everyone}) - len(runs),
        "drains that timed out": int(not drained),
    }


def main(play=play, program="python -m tests.chaos.run", description=__doc__):
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000)
    arguments = parser.parse_args()
    # Store moves, lost connections and failed deletes are all logged, and all intended here.
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="kdscdc-chaos-") as folder, ExitStack() as cleanup:
        figures, problems = play(arguments.seed, arguments.faults, Path(folder), cleanup)
    for label, number in (figures | problems).items():
        print(f"{label:<50}{number:>8,}")
    failed = any(problems.values())
    print("FAILED" if failed else "Passed")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
