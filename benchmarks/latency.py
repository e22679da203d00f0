"""How long a bump takes from its SQS send to its curated row, under the local stack with its default settings.

The pipeline has 40 targets, of which the kitchen's six are busy. `python -m benchmarks.latency` prints the result.
"""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks import idle_targets
from benchmarks.peer.check import create_source, differences
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.connection import Connection, connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import load_pipeline, load_pipelines
from kdscdc.inspection.verify import verify
from kdscdc.local.demo import STORES, emulated_queue, project_stack, row_counts, wait_until_drained
from kdscdc.local.stack import Stack
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.settings import Settings
from kdscdc.simulator import Kitchen

WARM_UP_SECONDS = 15
TICK_SECONDS = 0.1
# A bump that is deleted, or whose item or order is, before a run applies it rightly never shows.
STILL_IN_THE_SOURCE = """
    select count(*) from staging.kds_item_bumps as b
    join staging.kds_items as i on i.guid = b.item_guid
    join staging.kds_orders as o on o.guid = i.order_guid
    where b.guid = any(%s::uuid[]) and 'live' = all(array[b._state, i._state, o._state])
"""
_RUNS = """
    select
        avg(extract(epoch from r.end_date - r.start_date))::float8,
        avg((select count(pid) from task_instance as t where (t.dag_id, t.run_id) = (r.dag_id, r.run_id)))::float8
    from dag_run as r
    where r.dag_id = %s and r.start_date >= %s and r.end_date <= %s
"""


def measure(seconds: float = 120, rate: int = 100, targets: int = 40) -> dict[str, Any]:
    """Events go in source order, so that no bump waits for a parent that the simulator held back."""
    with tempfile.TemporaryDirectory() as folder:
        project = idle_targets.project_with(targets, Path(folder, "project"))
        settings = Settings(project_dir=project, state_dir=Path(folder, "state"))
        pipeline, traffic = load_pipeline("kds", settings), _Traffic()
        with (
            project_stack(
                settings,
                load_pipelines(settings),
                warehouse_url=None,
                use_configured_queue=False,
                report=lambda _: None,
            ) as stack,
            connect(stack.warehouse_url) as connection,
        ):
            warehouse, stores = Warehouse(connection, pipeline), Path(folder, "stores.csv")
            stores.write_text(traffic.kitchen.stores_csv(), encoding="utf-8")
            mappings = read_mapping_file(warehouse, stores)
            import_mappings(warehouse, mappings, dry_run=False)
            first = traffic.take(rate)
            first += idle_targets.menu_events([each.store_guid for each in mappings], like=first[0])
            watch = BumpWatch(connection)
            figures = _run(stack, warehouse, first, traffic, watch, seconds, rate)
            [(lost,)] = connection.execute(STILL_IN_THE_SOURCE, (list(watch.waiting),))
            if lost:
                raise RuntimeError(f"{lost} bumps never reached the target.")
            _require_equal_rows(warehouse, traffic)
    percentiles = statistics.quantiles(watch.latencies, n=100, method="inclusive")
    return {
        "seconds": seconds,
        "targets": len(pipeline.targets),
        **figures,
        "bumps": len(watch.latencies),
        "bumps_deleted_before_seen": len(watch.waiting),
        "p50_seconds": round(percentiles[49], 2),
        "p95_seconds": round(percentiles[94], 2),
        "max_seconds": round(max(watch.latencies), 2),
    }


class _Traffic:
    """The kitchens, and every message that they have sent."""

    def __init__(self) -> None:
        self.kitchen = Kitchen(1, STORES, start=datetime.now(UTC), remember=True)
        self.sent: list[bytes] = []

    def take(self, events: int) -> list[bytes]:
        bodies = self.kitchen.events(events)
        self.sent += bodies
        return bodies


def _require_equal_rows(warehouse: Warehouse, traffic: _Traffic) -> None:
    """The kitchen's targets against the source's own answer, and every target against a recompute."""
    create_source(warehouse.connection, traffic.kitchen)
    wrong = {name for name, rows in differences(warehouse.connection, "curated", traffic.sent).items() if rows}
    wrong |= {name for name, rows in row_counts(warehouse).items() if not rows}
    for target in warehouse.pipeline.targets.values():
        if any(each.counts or each.waiting or each.obstacle for each in verify(warehouse, target, Selection())):
            wrong.add(target.name)
    if wrong:
        raise RuntimeError(f"These targets are empty or have wrong rows: {', '.join(sorted(wrong))}.")


class BumpWatch:
    """The bumps that were sent and are not visible yet, and how long the others took."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.waiting: dict[str, float] = {}
        self.latencies: list[float] = []

    def expect(self, bodies: list[bytes]) -> None:
        for event in map(json.loads, bodies):
            if event and event.get("op") == "c" and event["source"]["table"] == "item_bumps":
                self.waiting[event["after"]["guid"]] = time.monotonic()

    def look(self) -> None:
        query = "select item_bump_guid::text from curated.kitchen_item_status_events where item_bump_guid = any(%s)"
        for (guid,) in self.connection.execute(query, (list(self.waiting),)):
            self.latencies.append(time.monotonic() - self.waiting.pop(guid))


def _run(
    stack: Stack,
    warehouse: Warehouse,
    first: list[bytes],
    traffic: _Traffic,
    watch: BumpWatch,
    seconds: float,
    rate: int,
) -> dict[str, float]:
    """Returns the rate that was reached, and what the runs cost. The messages `first` go before the clock starts."""
    assert stack.emulator
    pipeline = warehouse.pipeline
    queue_url = stack.emulator.create_queue(emulated_queue(pipeline))
    stack.emulator.send(queue_url, first)
    wait_until_drained(stack, warehouse, queue_url)

    def send() -> float:
        assert stack.emulator
        start, sent = time.monotonic(), 0
        # The clock sets how many are due, so that a slow send does not lighten the load.
        while (elapsed := time.monotonic() - start) < WARM_UP_SECONDS + seconds:
            bodies = traffic.take(int(elapsed * rate) - sent)
            if elapsed >= WARM_UP_SECONDS:
                watch.expect(bodies)
            stack.emulator.send(queue_url, bodies)
            sent += len(bodies)
            time.sleep(TICK_SECONDS)
        return sent / elapsed

    warm = datetime.now(UTC) + timedelta(seconds=WARM_UP_SECONDS)
    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        while not sender.done():
            watch.look()
            time.sleep(2 * TICK_SECONDS)
    with connect(stack.airflow.metadata_url) as metadata:
        [(run_seconds, processes)] = metadata.execute(_RUNS, (pipeline.live_dag_id, warm, datetime.now(UTC)))
    wait_until_drained(stack, warehouse, queue_url, watch.look)
    watch.look()
    figures = {"events_per_second": sender.result(), "seconds_a_run": run_seconds, "processes_a_run": processes}
    return {name: round(value, 1) for name, value in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
