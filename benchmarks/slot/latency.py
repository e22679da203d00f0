"""How long a bump takes from its commit at the source to its curated row, under the local stack's default settings."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.latency import STILL_IN_THE_SOURCE, TICK_SECONDS, WARM_UP_SECONDS, BumpWatch
from benchmarks.slot.kitchen_source import (
    CONNECTION,
    KitchenSource,
    new_kitchen,
    read_from_slot,
    running_source,
    write_on,
)
from benchmarks.workload import SEED
from kdscdc import flow
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import load_pipeline, load_pipelines
from kdscdc.local.demo import STORES, project_stack
from kdscdc.local.stack import Stack
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.settings import Settings
from kdscdc.simulator import Kitchen
from tests.support.stack import eventually, project_copy


def measure(seconds: float = 120, rate: int = 100) -> dict[str, Any]:
    kitchen = new_kitchen(SEED, STORES)
    with tempfile.TemporaryDirectory() as folder, running_source() as source:
        source.make_slot()
        settings = Settings(project_dir=read_from_slot(project_copy(Path(folder))), state_dir=Path(folder, "state"))
        with (
            project_stack(
                settings,
                load_pipelines(settings),
                warehouse_url=None,
                use_configured_queue=False,
                report=lambda _: None,
                extra_env={f"AIRFLOW_CONN_{CONNECTION.upper()}": source.url},
            ) as stack,
            connect(stack.warehouse_url) as connection,
        ):
            warehouse, watch = Warehouse(connection, load_pipeline("kds", settings)), BumpWatch(connection)
            (stores := Path(folder, "stores.csv")).write_text(kitchen.stores_csv(), encoding="utf-8")
            import_mappings(warehouse, read_mapping_file(warehouse, stores), dry_run=False)
            source.write(kitchen.events(rate))
            _drain(stack, warehouse, source, watch)
            with ThreadPoolExecutor(1) as pool:
                writer = pool.submit(_write, source, kitchen, watch, seconds, rate)
                while not writer.done():
                    watch.look()
                    time.sleep(2 * TICK_SECONDS)
            _drain(stack, warehouse, source, watch)
            [(lost,)] = connection.execute(STILL_IN_THE_SOURCE, (list(watch.waiting),))
            if lost:
                raise RuntimeError(f"{lost} bumps never reached the target.")
    percentiles = statistics.quantiles(watch.latencies, n=100, method="inclusive")
    figures = {"changes_per_second": writer.result(), "p50_seconds": percentiles[49], "p95_seconds": percentiles[94]}
    return {"seconds": seconds, "bumps": len(watch.latencies)} | figures | {"max_seconds": max(watch.latencies)}


def _write(source: KitchenSource, kitchen: Kitchen, watch: BumpWatch, seconds: float, rate: int) -> float:
    """Returns the rate that was reached. A bump's clock starts just before its commit."""
    start, written = time.monotonic(), 0
    with psycopg.connect(source.url, autocommit=True) as connection:
        while (elapsed := time.monotonic() - start) < WARM_UP_SECONDS + seconds:
            bodies = kitchen.events(int(elapsed * rate) - written)
            if elapsed >= WARM_UP_SECONDS:
                watch.expect(bodies)
            write_on(connection, bodies)
            written += len(bodies)
            time.sleep(TICK_SECONDS)
    return written / elapsed


def _drain(stack: Stack, warehouse: Warehouse, source: KitchenSource, watch: BumpWatch) -> None:
    [(end,)] = source.execute("select pg_current_wal_flush_lsn()")

    def is_drained() -> bool:
        stack.check()
        watch.look()
        is_landed = source.execute("select 1 from pg_replication_slots where confirmed_flush_lsn >= %s", end)
        return bool(is_landed) and not flow.has_pending_work(warehouse)

    eventually(is_drained, "the slot's changes to reach the targets")
    watch.look()
