"""How long the console's pages take on an existing warehouse: `python -m benchmarks.console URL GUID`."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi.testclient import TestClient

from kdscdc.console.app import create_app
from kdscdc.console.project import ShownProject
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.settings import load_settings

REPEATS = 5
LAST = 10**9


def measure(database_url: str, guid: str) -> dict[str, float]:
    """Median seconds of each page of the kitchen pipeline, connecting included. Airflow's login is left out."""
    pages = {
        "overview": "overview",
        "overview, 7 days": "overview?span=7d",
        "target, 7 days": "pipeline?target=kitchen_orders&span=7d",
        **{name: name for name in ("pipeline", "unresolved", "quarantine", "batches")},
        **{f"{name}, last page": f"{name}?page={LAST}" for name in ("unresolved", "quarantine", "batches")},
        "trace": f"trace?key={guid}",
    }

    @contextmanager
    def opened(pipeline: Pipeline) -> Iterator[Warehouse]:
        with connect(database_url) as connection:
            yield Warehouse(connection, pipeline)

    app = create_app(ShownProject(load_settings, opened), lambda: lambda dag_id: True)
    medians = {}
    with TestClient(app) as client:
        for name, path in pages.items():
            seconds = []
            for _ in range(REPEATS):
                started = time.perf_counter()
                response = client.get(f"/kds/{path}").raise_for_status()
                seconds.append(time.perf_counter() - started)
            if name == "trace" and 'id="story"' not in response.text:
                raise ValueError(f"No staged row has the key {guid}, so its trace would measure nothing. Give another.")
            medians[name] = statistics.median(seconds)
    return medians


if __name__ == "__main__":
    for page, median in measure(*sys.argv[1:]).items():
        print(f"{page:<24}{median:.3f} s")
