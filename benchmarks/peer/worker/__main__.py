"""Answers the benchmark's requests on an inherited socket. The working directory is scratch space."""

import sys
import time
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from .loader import Loader
from .models import Models
from .slot import DECODERS, Slot


def serve(benchmark: Connection) -> None:
    database_url, schema, stores_csv = benchmark.recv()
    loader = Loader(database_url, schema, Path.cwd() / "dlt")
    loader.start_empty(stores_csv)
    models = Models(database_url, schema, Path.cwd() / "dbt")
    models.rebuild()
    benchmark.send(None)
    open_slot = cache(Slot)
    while True:
        match benchmark.recv():
            case "load", bodies:
                started = time.perf_counter()
                if load_id := loader.merge(bodies):
                    models.apply(load_id)
                benchmark.send(time.perf_counter() - started)
            case "load_slot", place:
                slot, started = open_slot(*place), time.perf_counter()
                if load_id := loader.merge_events(slot.events_by_table(), DECODERS):
                    models.apply(load_id)
                benchmark.send(time.perf_counter() - started)
            case "merge", bodies:
                benchmark.send(loader.merge(bodies))
            case ("rebuild",):
                loader.vacuum_analyze(loader.raw_schema)
                models.rebuild()
                loader.vacuum_analyze(schema)
                benchmark.send(None)
            case request:
                raise ValueError(f"Unknown request {request[0]!r}.")


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        serve(Connection(int(sys.argv[1])))
