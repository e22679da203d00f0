"""Runs the benchmarks on one private PostgreSQL, prints a table, and writes the JSON and the chart."""

import argparse
import json
import logging
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import pytest
from rich.console import Console
from rich.table import Table

from benchmarks import (
    backlog,
    catalog,
    first_load,
    flatness,
    ingest,
    latency,
    little_memory,
    memory,
    peers,
    report,
    source,
    sqs_intake,
)
from benchmarks.contenders import open_engine
from benchmarks.slot import latency as slot_latency
from benchmarks.slot import measures as slot
from benchmarks.totals import measures, tpch
from benchmarks.workload import SERVER
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.intake.landing import land_from
from kdscdc.intake.transport import BatchLimits
from kdscdc.local.postgres import PostgresServer, running_postgres

DOCS = Path(__file__).parents[1] / "docs"


def _sqs_intake(postgres: PostgresServer) -> dict[str, float]:
    limits = BatchLimits(wait_seconds=1, backlog_seconds=600)
    with open_engine(postgres.create_database("intake")) as engine:
        return sqs_intake.measure(lambda queue: land_from(engine.warehouse, "stub", queue, limits, Run()))


def _catalog(postgres: PostgresServer, products: int) -> dict[str, Any]:
    try:
        return catalog.measure(postgres, products)
    except pytest.skip.Exception as reason:
        print(f"The catalog is not measured: {reason}")
        return {}


def _warm_up(postgres: PostgresServer, megabytes: int) -> None:
    """A new server has yet to touch its buffers and make its WAL files. Whoever went first would pay for that."""
    with connect(postgres.create_database("filler")) as connection:
        connection.execute("create table filler (line text)")
        connection.execute(
            "insert into filler select repeat('x', 1000) from generate_series(1, %s)", (megabytes * 1000,)
        )
    postgres.drop_database("filler")


def parts(scale: float, queries: list[int] | None = None) -> dict[str, Callable[[PostgresServer], Any]]:
    return {
        "throughput": lambda postgres: peers.throughput(postgres, int(200_000 * scale)),
        "ingest": lambda postgres: ingest.measure(postgres, int(240_000 * scale)),
        "little_memory": lambda _: little_memory.measure(int(1_000_000 * scale)),
        "one_bump": lambda postgres: peers.one_bump(postgres, int(100_000 * scale)),
        "sqs_intake": _sqs_intake,
        "latency": lambda _: latency.measure(),
        "backlog": lambda _: backlog.measure(int(1_000_000 * scale)),
        "memory": lambda postgres: memory.measure(postgres, max(int(1_000_000 * scale), 30_000)),
        "catalog": lambda postgres: _catalog(postgres, int(50_000 * scale)),
        "first_load": lambda postgres: first_load.measure(postgres, int(2_000_000 * scale)),
        "source": lambda postgres: source.measure(postgres, int(2_000_000 * scale)),
        "flatness": lambda postgres: flatness.measure(postgres, int(100_000 * scale), int(10_000_000 * scale)),
        "slot_peer": lambda postgres: slot.against_the_peer(postgres, scale),
        "slot_landing": lambda postgres: slot.landing(postgres, int(500_000 * scale)),
        "slot_latency": lambda _: slot_latency.measure(max(120 * scale, 5)),
        "slot_memory": lambda postgres: slot.memory(postgres, int(5_000_000 * scale)),
        "tpch": lambda postgres: measures.measure(postgres, scale, queries),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts(1)), help="other parts keep their last results")
    parser.add_argument("--scale", type=float, default=1, help="a share of the stored rows; writes no file")
    parser.add_argument("--queries", nargs="+", type=int, choices=tpch.KEYS, help="only these of TPC-H; writes no file")
    options = parser.parse_args()
    is_whole = options.scale == 1 and not options.queries
    logging.getLogger("kdscdc").setLevel(logging.ERROR)
    file, console = DOCS / "performance.json", Console()
    results = json.loads(file.read_text()) if options.only and is_whole and file.exists() else {}
    with tempfile.TemporaryDirectory() as folder, running_postgres(Path(folder), options=SERVER) as postgres:
        with connect(postgres.url("postgres")) as connection:
            results["machine"] = {
                "cores": os.cpu_count(),
                "architecture": platform.machine(),
                "memory_gib": round(psutil.virtual_memory().total / 2**30),
                "python": platform.python_version(),
                "postgresql": connection.execute("show server_version").fetchone()[0].split()[0],
                "fsync": connection.execute("show fsync").fetchone()[0],
            } | SERVER
        _warm_up(postgres, int(3000 * options.scale))
        for part, measure in parts(options.scale, options.queries).items():
            if part in (options.only or [part]):
                console.log(f"Measuring {part}")
                results[part] = json.loads(
                    json.dumps(measure(postgres)), parse_float=lambda n: float(f"{float(n):.4g}")
                )
                console.print(results[part])
                if is_whole:
                    file.write_text(json.dumps(results, indent=2) + "\n")
    if is_whole and "throughput" in results:
        report.draw(results["throughput"], DOCS / "performance.png")
    if "tpch" in results:
        console.print(report.tpch_queries(results["tpch"]))
    table = Table("Measure", "Target", "Result", "")
    for *cells, met in report.rows(results):
        table.add_row(*cells, "met" if met else "MISSED")
    console.print(table)


if __name__ == "__main__":
    main()
