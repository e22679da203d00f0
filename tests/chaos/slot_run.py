"""Traffic and migrations at a real source, read through a slot, while workers are killed and both servers restart.

Exits 1 if a promise is broken. The seed fixes the traffic and the odds of each fault.
Where a fault lands depends on timing.
"""

import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import psycopg

from benchmarks.peer.check import VIEWS, create_source, differences, expected_history
from benchmarks.slot.kitchen_source import LOGICAL, PUBLICATION, KitchenSource, new_kitchen, read_from_slot
from kdscdc import flow
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.formats.pgoutput.messages import split_message
from kdscdc.local.postgres import running_postgres
from kdscdc.schema.upgrade import upgrade
from tests.chaos.bags import differing_totals
from tests.chaos.migrations import Migrations
from tests.chaos.run import DRAIN_SECONDS, EVENTS_A_ROUND, SECONDS_A_FAULT, STORES, inject, main, worker_figures
from tests.chaos.slot_faults import SlotFaults, SlotJobs, current_pipeline
from tests.chaos.workers import FORK, Worker
from tests.support.stack import project_copy
from tests.support.warehouse import DrivenWarehouse

LIVE_JOBS = ("micro_batch", "micro_batch", "reevaluate", "commands")
REPAIRING_JOBS = ("replay", "refresh")
"""These recompute old rows, which would hide a fault. They stop halfway."""
LARGE_TRANSACTION_ODDS, MIGRATION_ODDS, SNAPSHOT_ODDS = 0.02, 0.05, 0.03
LARGE_TRANSACTION_ROWS = 1500
"""Several batches, so that kills fall inside one."""
WITNESS = "witness"
"""A second slot, which nothing reads until the end. It then tells every change that should have landed."""


@dataclass
class SlotWorld:
    """What every worker inherits."""

    url: str
    source_url: str
    project: Path
    errors: Path
    jobs = SlotJobs
    outages_begun: object = field(default_factory=lambda: FORK.RawValue("i"))
    outages_ended: object = field(default_factory=lambda: FORK.RawValue("i"))
    migrations_made: object = field(default_factory=lambda: FORK.RawValue("i"))
    migrations_followed: object = field(default_factory=lambda: FORK.RawValue("i"))
    snapshots_wanted: object = field(default_factory=lambda: FORK.RawValue("i"))
    snapshots_taken: object = field(default_factory=lambda: FORK.RawValue("i"))

    @property
    def pipeline(self):
        return current_pipeline(self.project)

    @property
    def is_migrating(self):
        return self.migrations_followed.value < self.migrations_made.value

    @property
    def wants_snapshot(self):
        return self.snapshots_taken.value < self.snapshots_wanted.value


class SourceTraffic:
    """The kitchen's changes, beside large transactions that stay open for a round, and the application's migrations."""

    def __init__(self, seed, source, world):
        self.kitchen, self.events = new_kitchen(seed, STORES, remember=True), []
        self.migrations = Migrations(source, Random(seed))
        self._source, self._world, self._random = source, world, Random(seed)
        self._open = None
        self.snapshot_odds = SNAPSHOT_ODDS

    def send_a_round(self):
        self.events += (events := self.kitchen.events(EVENTS_A_ROUND))
        self._source.write(events)
        self.end_large_transaction()
        self.migrations.write_rows()
        if self._random.random() < MIGRATION_ODDS and not self._world.is_migrating:
            self.migrations.make_next()
            self._world.migrations_made.value += 1
        elif self._random.random() < LARGE_TRANSACTION_ODDS:
            self._open = psycopg.connect(self._source.url)
            self.migrations.write_many(self._open, LARGE_TRANSACTION_ROWS)
        if self._random.random() < self.snapshot_odds and not self._world.wants_snapshot:
            self._world.snapshots_wanted.value += 1
        # Workers are forked from here, and each would otherwise read the edited files for itself.
        current_pipeline(self._world.project)

    def end_large_transaction(self):
        if connection := self._open:
            self._open = None
            # A restart of the source may have taken it back.
            with suppress(psycopg.OperationalError):
                connection.commit()
            connection.close()


def prepare(folder, postgres, source, world, traffic):
    traffic.migrations.prepare(world.project)
    upgrade(postgres.create_database("chaos"), [world.pipeline])
    kds = DrivenWarehouse(world.url, folder, project_dir=world.project)

    def run(command):
        done = kds.cli(command, "--source", source.url, "--pipeline", "kds")
        assert done.code == 0, done.output

    with kds.connection:
        kds.map_stores(traffic.kitchen.stores_csv())
        source.make_slot()
        source.make_slot(WITNESS)
        # An upgrade reads each table that was never read, which would mend what a fault had lost.
        run("snapshot")
        run("pull")
        traffic.events += traffic.kitchen.events(500)
        source.write(traffic.events)
        # It compiles the SQL templates once, for every fork.
        run("ingest")
    world.errors.mkdir()


def drain(world, source, faults):
    """Leave the live workers to finish. Returns whether they did."""
    deadline = time.monotonic() + DRAIN_SECONDS
    [(end,)] = source.execute("select pg_current_wal_flush_lsn()")
    is_behind = "select 1 from pg_replication_slots where slot_name <> %s and confirmed_flush_lsn < %s"
    with connect(world.url) as connection:
        while (
            world.is_migrating
            or world.wants_snapshot
            or source.execute(is_behind, WITNESS, end)
            or flow.has_pending_work(Warehouse(connection, world.pipeline))
        ):
            if time.monotonic() >= deadline:
                return False
            faults.wait(0.5)
    return True


def compare(world, source, traffic):
    """The numbers of changes made and landed, and counts that must all be zero."""
    # The rows of a COPY share an LSN.
    made = source.execute(
        "select (lsn - '0/0')::bigint, row_number() over (partition by lsn) - 1 "
        "from pg_logical_slot_peek_binary_changes"
        "(%s, null, null, 'proto_version', '1', 'publication_names', %s) where substr(data, 1, 1) in ('I', 'U', 'D')",
        *(WITNESS, PUBLICATION),
    )
    with connect(world.url) as connection, connect(source.url) as at_source:
        warehouse = Warehouse(connection, world.pipeline)
        landed = [split_message(body)[0] for (body,) in connection.execute("select body from cdc.landing")]
        problems = {"changes lost": len(set(made) - {(stamp.lsn, stamp.repeat) for stamp in landed})}
        problems["messages quarantined"] = connection.execute("select from cdc.quarantine").rowcount
        for table in warehouse.pipeline.tables.values():
            query = f"select row({', '.join(table.declared_columns)})::text from "
            theirs = Counter(at_source.execute(query + table.source_table))
            ours = Counter(connection.execute(f"{query} staging.{table.staging} where _state = 'live'"))
            problems[f"staged rows that differ in {table.name}"] = ((ours - theirs) + (theirs - ours)).total()
        problems["rows that differ in scan_totals"] = differing_totals(connection, at_source)
        create_source(connection, traffic.kitchen)
        differing = differences(connection, "curated", traffic.events)
        problems |= {f"rows that differ in {view}": differing[view] for view in VIEWS}
        # The source's commits have other times than the simulator's.
        expected = Counter(event[:-1] for event in expected_history(traffic.events).elements())
        kept = Counter(
            connection.execute("select order_guid, tenant_id, status, total from curated.kitchen_order_history")
        )
        problems["rows that differ in kitchen_order_history"] = ((kept - expected) + (expected - kept)).total()
        problems["false alarms of a skipped slot"] = connection.execute(
            "select from cdc.slots where skipped_at is not null"
        ).rowcount
    return len(made), len(landed), problems


def play(seed, count, folder, cleanup):
    """Returns the figures, and the counts that must be zero."""
    started, random = time.monotonic(), Random(seed)
    quiet = {"log_min_error_statement": "panic"}
    postgres = cleanup.enter_context(running_postgres(folder / "postgres", options=quiet))
    source_server = cleanup.enter_context(running_postgres(folder / "source", options=quiet | LOGICAL))
    source = KitchenSource(source_server)
    world = SlotWorld(postgres.url("chaos"), source.url, read_from_slot(project_copy(folder)), folder / "errors")
    traffic = SourceTraffic(seed, source, world)
    prepare(folder, postgres, source, world, traffic)
    everyone = [Worker(job, world, Random(random.random())) for job in (*LIVE_JOBS, *REPAIRING_JOBS)]
    running = list(everyone)
    for worker in everyone:
        cleanup.callback(worker.kill)
        worker.start()
    faults = SlotFaults(world, postgres, source_server, running, random)

    deadline = time.monotonic() + count * SECONDS_A_FAULT
    inject(faults, count // 2, traffic, random, deadline)
    while len(running) > len(LIVE_JOBS):
        running.pop().kill()
    traffic.snapshot_odds = 0
    inject(faults, count, traffic, random, deadline)
    faults.resume_all()
    traffic.end_large_transaction()
    drained = drain(world, source, faults)
    for worker in running:
        worker.kill()

    made, landed, problems = compare(world, source, traffic)
    runs, broken = worker_figures(world, everyone, faults, count, drained)
    figures = {"seed": seed, "seconds": round(time.monotonic() - started), "source changes": made}
    figures |= {"messages landed": landed, "migrations followed": world.migrations_followed.value}
    figures |= {"snapshots taken": world.snapshots_taken.value}
    return figures | runs, problems | broken


if __name__ == "__main__":
    sys.exit(main(play, "python -m tests.chaos.slot_run", __doc__))
