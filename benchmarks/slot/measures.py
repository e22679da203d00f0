"""From the source's commit to six equal targets: beside the peer, beside `pg_recvlogical`, and in bounded memory."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from benchmarks.command import run, run_kdscdc
from benchmarks.contenders import Engine, checksums, open_engine, require_same_rows, settle
from benchmarks.peer import running_peer
from benchmarks.slot.kitchen_source import PUBLICATION, SLOT, KitchenSource, new_kitchen, read_from_slot, running_source
from benchmarks.workload import BACKLOG, DAYS, LARGE, SEED, SMALL, STORES
from kdscdc import flow
from kdscdc.db.connection import Connection, connect
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import load_pipeline
from kdscdc.intake.landing import land_from
from kdscdc.intake.slot import SlotTransport, open_slot
from kdscdc.intake.transport import BatchLimits
from kdscdc.local.postgres import PostgresServer
from kdscdc.local.postgres_binaries import installed_servers
from kdscdc.settings import Settings
from kdscdc.source.connection import open_source
from tests.support.stack import project_copy

_PEERS_SLOT = "peer"
_WHOLE_BACKLOG = BatchLimits(backlog_seconds=3600)
_RUNS = 3


@contextmanager
def _project() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield read_from_slot(project_copy(Path(folder)))


@contextmanager
def _engine(postgres: PostgresServer, project: Path, stores_csv: str) -> Iterator[Engine]:
    try:
        with open_engine(
            postgres.create_database("slot"), load_pipeline("kds", Settings(project_dir=project))
        ) as engine:
            engine.map_stores(stores_csv)
            yield engine
    finally:
        postgres.drop_database("slot")


def _land(warehouse: Warehouse, source: Connection, run: Run) -> int:
    """What `land` does in each run: it connects to the slot anew."""
    with open_slot(warehouse, source) as slot:
        return _land_from(warehouse, slot, run)


def _land_from(warehouse: Warehouse, slot: SlotTransport, run: Run) -> int:
    slot.stop_at_present()
    return land_from(warehouse, slot.queue, slot, _WHOLE_BACKLOG, run)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def against_the_peer(postgres: PostgresServer, scale: float) -> dict[str, Any]:
    """Each has a slot of its own on one source, and so gets the same changes with the same times.

    The peer keeps its connections. For `small`, so does the engine. For the other sizes it connects to the slot anew
    each time, so that the server decodes nothing before the clock starts.
    """
    kitchen, rows = new_kitchen(SEED, STORES), int(200_000 * scale)
    snapshot, stores = tuple(kitchen.snapshot(rows, DAYS)), kitchen.stores_csv()
    # The changes of a batch, the number of batches, and how many of those only warm up.
    small = (SMALL, 30, 10) if scale == 1 else (SMALL, 3, 1)
    sizes = {"opening": (LARGE * scale, 3, 0), "small": small, "small, connecting anew": small}
    sizes |= {"large": (LARGE * scale, 6, 1), "backlog": (BACKLOG * scale, _RUNS, 0)}
    peer_url, seconds = postgres.create_database("peer"), dict[str, dict[str, float]]()
    with (
        running_source() as source,
        _project() as project,
        _engine(postgres, project, stores) as engine,
        running_peer(peer_url, stores) as peer,
        connect(peer_url) as peers_warehouse,
        open_source(source.url) as connection,
    ):

        def ours(held: SlotTransport | None) -> None:
            live, report = Run(), flow.Report()
            if held:
                _land_from(engine.warehouse, held, live)
            else:
                _land(engine.warehouse, connection, live)
            flow.stage_and_curate(engine.warehouse, live, report, [engine.spare])
            report.raise_if_failed()

        def both(changes: float = 0, held: SlotTransport | None = None) -> tuple[float, float]:
            source.write(kitchen.events(int(changes)))
            return _seconds(lambda: ours(held)), peer.load_slot(source.url, _PEERS_SLOT, PUBLICATION)

        source.write(snapshot)
        for name in (SLOT, _PEERS_SLOT):
            source.make_slot(name)
        engine.preload(snapshot)
        peer.preload(snapshot)
        for size, (changes, count, warm_up) in sizes.items():
            for each in (engine.connection, peers_warehouse):
                settle(each)
            # A slot restarts from a checkpoint that it has read, so that no size pays for the log of the one before.
            for _ in range(2):
                source.execute("checkpoint")
                both()
            with open_slot(engine.warehouse, connection) if size == "small" else nullcontext() as held:
                timed = [both(changes, held) for _ in range(count)][warm_up:]
            for contender, found in zip(("kdscdc", "dlt + dbt"), zip(*timed, strict=True), strict=True):
                seconds.setdefault(contender, {})[size] = statistics.median(found)
        require_same_rows(checksums(engine.connection, "curated"), dlt_and_dbt=checksums(peers_warehouse, peer.schema))
    postgres.drop_database("peer")
    return {"stored_rows": rows, "seconds": seconds}


def landing(postgres: PostgresServer, changes: int) -> dict[str, Any]:
    """Each run reads the same backlog, from its own copy of a slot. `pg_recvlogical` syncs its file once."""
    kitchen, found = new_kitchen(SEED, STORES), []
    with running_source() as source, _project() as project, open_source(source.url) as connection:
        source.make_slot("start")
        for done in range(0, changes, LARGE):
            source.write(kitchen.events(min(LARGE, changes - done)))
        for _ in range(_RUNS):
            with _engine(postgres, project, kitchen.stores_csv()) as engine:
                with _copy_of_slot(source):
                    started, cpu = time.perf_counter(), time.process_time()
                    if _land(engine.warehouse, connection, Run()) != changes:
                        raise RuntimeError("Not every change has landed once.")
                    ours = (time.perf_counter() - started, time.process_time() - cpu)
                with _copy_of_slot(source):
                    found.append((*ours, _received_in(source, connection, project / "received")))
    ours, python, theirs = map(statistics.median, zip(*found, strict=True))
    return {"changes": changes, "seconds": {"kdscdc": ours, "pg_recvlogical": theirs}, "python_seconds": python}


@contextmanager
def _copy_of_slot(source: KitchenSource) -> Iterator[None]:
    source.execute("select pg_copy_logical_replication_slot('start', %s)", SLOT)
    yield
    while source.execute("select 1 from pg_replication_slots where active"):
        time.sleep(0.05)
    source.execute("select pg_drop_replication_slot(%s)", SLOT)


def _received_in(source: KitchenSource, connection: Connection, file: Path) -> float:
    program = installed_servers()[connection.info.server_version // 10000] / "pg_recvlogical"
    [(end,)] = source.execute("select pg_current_wal_flush_lsn()")
    options = [f"--endpos={end}", "--option=proto_version=1", f"--option=publication_names={PUBLICATION}"]
    seconds, _ = run(
        [program, "--dbname", source.url, "--slot", SLOT, "--start", "--no-loop", "--file", file, *options]
    )
    file.unlink()
    return seconds


def memory(postgres: PostgresServer, rows: int) -> list[dict[str, Any]]:
    """`ingest --source` of one transaction, with a tenth of the rows and then with all."""
    return [_one_transaction(postgres, rows // 10), _one_transaction(postgres, rows)]


def _one_transaction(postgres: PostgresServer, rows: int) -> dict[str, Any]:
    stores = new_kitchen(SEED, STORES).stores_csv()
    guids = [line.partition(",")[0] for line in stores.splitlines()[1:]]
    with running_source() as source, _project() as project, _engine(postgres, project, stores) as engine:
        source.make_slot()
        source.execute(
            "insert into customers select md5(n::text)::uuid, (%s::uuid[])[1 + mod(n, %s)], 'Guest ' || n, n, now() "
            "from generate_series(1, %s) as n",
            *(guids, len(guids), rows),
        )
        seconds, peak = run_kdscdc(["ingest", "--source", source.url], postgres.url("slot"), project)
        if engine.connection.execute("select count(*) from curated.kitchen_customers").fetchone() != (rows,):
            raise RuntimeError("The target does not have the transaction's rows.")
    return {"rows": rows, "seconds": seconds, "peak_mb": peak}
