"""What the latency benchmarks share: the kitchen under the local stack, and the time that its bumps take to show."""

import json
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from kdscdc.db.connection import Connection, connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import load_pipeline, load_pipelines
from kdscdc.local.demo import project_stack
from kdscdc.local.stack import Stack
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.settings import Settings
from kdscdc.simulator import Kitchen

WARM_UP_SECONDS = 15
_TICK_SECONDS = 0.1
# A bump that is deleted, or whose item or order is, before a run applies it rightly never shows.
_STILL_IN_THE_SOURCE = """
    select count(*) from staging.kds_item_bumps as b
    join staging.kds_items as i on i.guid = b.item_guid
    join staging.kds_orders as o on o.guid = i.order_guid
    where b.guid = any(%s::uuid[]) and 'live' = all(array[b._state, i._state, o._state])
"""


@contextmanager
def kitchen_stack(
    project: Path, kitchen: Kitchen, extra_env: Mapping[str, str] | None = None
) -> Iterator[tuple[Stack, Warehouse]]:
    """The project's stack with its default settings, and with the kitchen's stores mapped."""
    settings = Settings(project_dir=project, state_dir=project / ".kdscdc")
    with (
        project_stack(
            settings,
            load_pipelines(settings),
            warehouse_url=None,
            use_configured_queue=False,
            report=lambda _: None,
            extra_env=extra_env,
        ) as stack,
        connect(stack.warehouse_url) as connection,
    ):
        warehouse, stores = Warehouse(connection, load_pipeline("kds", settings)), settings.state_dir / "stores.csv"
        stores.write_text(kitchen.stores_csv(), encoding="utf-8")
        import_mappings(warehouse, read_mapping_file(warehouse, stores), dry_run=False)
        yield stack, warehouse


class BumpWatch:
    """The bumps that were sent and are not visible yet, and how long the others took."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: dict[str, float] = {}
        self._latencies: list[float] = []

    def play(
        self, take: Callable[[int], list[bytes]], send: Callable[[list[bytes]], object], seconds: float, rate: int
    ) -> float:
        """Send events for the warm-up and then for `seconds`, and return the rate that was reached.

        A bump's clock starts just before it is sent.
        """

        def keep_sending() -> float:
            start, sent = time.monotonic(), 0
            # The clock sets how many are due, so that a slow send does not lighten the load.
            while (elapsed := time.monotonic() - start) < WARM_UP_SECONDS + seconds:
                bodies = take(int(elapsed * rate) - sent)
                if elapsed >= WARM_UP_SECONDS:
                    self._expect(bodies)
                send(bodies)
                sent += len(bodies)
                time.sleep(_TICK_SECONDS)
            return sent / elapsed

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(keep_sending)
            while not sender.done():
                self.look()
                time.sleep(2 * _TICK_SECONDS)
        return sender.result()

    def look(self) -> None:
        query = "select item_bump_guid::text from curated.kitchen_item_status_events where item_bump_guid = any(%s)"
        for (guid,) in self._connection.execute(query, (list(self._waiting),)):
            self._latencies.append(time.monotonic() - self._waiting.pop(guid))

    def figures(self) -> dict[str, float]:
        """The latencies, once all that was sent has been applied. Raises if a bump never showed."""
        self.look()
        [(lost,)] = self._connection.execute(_STILL_IN_THE_SOURCE, (list(self._waiting),))
        if lost:
            raise RuntimeError(f"{lost} bumps never reached the target.")
        percentiles = statistics.quantiles(self._latencies, n=100, method="inclusive")
        return {
            "bumps": len(self._latencies),
            "bumps_deleted_before_seen": len(self._waiting),
            "p50_seconds": round(percentiles[49], 2),
            "p95_seconds": round(percentiles[94], 2),
            "max_seconds": round(max(self._latencies), 2),
        }

    def _expect(self, bodies: list[bytes]) -> None:
        for event in map(json.loads, bodies):
            if event and event.get("op") == "c" and event["source"]["table"] == "item_bumps":
                self._waiting[event["after"]["guid"]] = time.monotonic()
