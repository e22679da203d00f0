"""How long a bump takes from its SQS send to its curated row, under the local stack with its default settings.

The pipeline has 40 targets, of which the kitchen's six are busy. `python -m benchmarks.latency` prints the result.
"""

import csv
import json
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import idle_targets
from benchmarks.bumps import WARM_UP_SECONDS, BumpWatch, kitchen_stack
from benchmarks.peer.check import create_source, differences
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.verify import verify
from kdscdc.local.demo import STORES, emulated_queue, row_counts, wait_until_drained
from kdscdc.simulator import Kitchen

_RUNS = """
    select
        avg(extract(epoch from r.end_date - r.start_date))::float8,
        avg((select count(pid) from task_instance as t where (t.dag_id, t.run_id) = (r.dag_id, r.run_id)))::float8
    from dag_run as r
    where r.dag_id = %s and r.start_date >= %s and r.end_date <= %s
"""


def measure(seconds: float = 120, rate: int = 100, targets: int = 40) -> dict[str, Any]:
    """Events go in source order, so that no bump waits for a parent that the simulator held back."""
    traffic = _Traffic()
    with (
        tempfile.TemporaryDirectory() as folder,
        kitchen_stack(idle_targets.project_with(targets, Path(folder, "project")), traffic.kitchen) as running,
    ):
        stack, warehouse = running
        assert stack.emulator
        pipeline, watch = warehouse.pipeline, BumpWatch(warehouse.connection)
        queue_url = stack.emulator.create_queue(emulated_queue(pipeline))
        send = partial(stack.emulator.send, queue_url)
        stores = [store["store_guid"] for store in csv.DictReader(traffic.kitchen.stores_csv().splitlines())]
        first = traffic.take(rate)
        send(first + idle_targets.menu_events(stores, like=first[0]))
        wait_until_drained(stack, warehouse, queue_url)

        warm = datetime.now(UTC) + timedelta(seconds=WARM_UP_SECONDS)
        reached = watch.play(traffic.take, send, seconds, rate)
        with connect(stack.airflow.metadata_url) as metadata:
            [(run_seconds, processes)] = metadata.execute(_RUNS, (pipeline.live_dag_id, warm, datetime.now(UTC)))
        wait_until_drained(stack, warehouse, queue_url, watch.look)
        latencies = watch.figures()
        _require_equal_rows(warehouse, traffic)
    costs = {"events_per_second": reached, "seconds_a_run": run_seconds, "processes_a_run": processes}
    rounded = {name: round(value, 1) for name, value in costs.items()}
    return {"seconds": seconds, "targets": len(pipeline.targets), **rounded, **latencies}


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


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
