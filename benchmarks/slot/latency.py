"""How long a bump takes from its commit at the source to its curated row, under the local stack's default settings."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.bumps import BumpWatch, kitchen_stack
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
from kdscdc.db.warehouse import Warehouse
from kdscdc.local.demo import STORES
from kdscdc.local.stack import Stack
from tests.support.stack import eventually, project_copy


def measure(seconds: float = 120, rate: int = 100) -> dict[str, Any]:
    kitchen = new_kitchen(SEED, STORES)
    with tempfile.TemporaryDirectory() as folder, running_source() as source:
        source.make_slot()
        project = read_from_slot(project_copy(Path(folder)))
        with (
            kitchen_stack(project, kitchen, {f"AIRFLOW_CONN_{CONNECTION.upper()}": source.url}) as (stack, warehouse),
            psycopg.connect(source.url, autocommit=True) as application,
        ):
            watch, write = BumpWatch(warehouse.connection), partial(write_on, application)
            write(kitchen.events(rate))
            _drain(stack, warehouse, source, watch)
            reached = watch.play(kitchen.events, write, seconds, rate)
            _drain(stack, warehouse, source, watch)
            return {"seconds": seconds, "changes_per_second": reached, **watch.figures()}


def _drain(stack: Stack, warehouse: Warehouse, source: KitchenSource, watch: BumpWatch) -> None:
    [(end,)] = source.execute("select pg_current_wal_flush_lsn()")

    def is_drained() -> bool:
        stack.check()
        watch.look()
        is_landed = source.execute("select 1 from pg_replication_slots where confirmed_flush_lsn >= %s", end)
        return bool(is_landed) and not flow.has_pending_work(warehouse)

    eventually(is_drained, "the slot's changes to reach the targets")
