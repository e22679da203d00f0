"""The contenders besides dlt and dbt. Each takes a batch of bodies and returns the seconds that it needed."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
from more_itertools import chunked, sliced

from kdscdc import flow
from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.db.connection import Connection, connect
from kdscdc.db.quoting import name, names
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, load_pipeline
from kdscdc.declarations.targets import Target
from kdscdc.intake.landing import land
from kdscdc.intake.transport import BatchLimits
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.routing.tenants import apply_mapping_changes
from kdscdc.schema.upgrade import upgrade
from kdscdc.settings import Settings, shipped_project


def kitchen_pipeline() -> Pipeline:
    return load_pipeline("kds", Settings(project_dir=shipped_project()))


class RawCopy:
    """The limit: the bodies into a table with no index, and nothing else."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        connection.execute("create table raw_bodies (body bytea)")

    def load(self, bodies: Sequence[bytes]) -> float:
        started = time.perf_counter()
        with self._connection.cursor().copy("copy raw_bodies from stdin binary") as copy:
            copy.set_types(["bytea"])
            for body in bodies:
                copy.write_row((body,))
        return time.perf_counter() - started


class Engine:
    """This pipeline, from landing to all six targets, on two connections as dbt has two threads."""

    def __init__(self, connection: Connection, spare: Connection, pipeline: Pipeline | None = None) -> None:
        self.connection, self.spare = connection, spare
        self.pipeline = pipeline or kitchen_pipeline()
        self.warehouse = Warehouse(connection, self.pipeline)
        self._report = flow.Report()

    def map_stores(self, stores_csv: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "stores.csv")).write_text(stores_csv, encoding="utf-8")
            mappings = read_mapping_file(self.warehouse, file)
        import_mappings(self.warehouse, mappings, dry_run=False)
        apply_mapping_changes(self.warehouse)

    def preload(self, bodies: Iterable[bytes]) -> None:
        """Untimed, so one connection stages the next batch while the other curates."""
        with ThreadPoolExecutor(1) as behind:
            curating = behind.submit(bool)
            for batch in chunked(bodies, BatchLimits.messages):
                self.stage(batch)
                if curating.done():
                    curating.result()
                    curating = behind.submit(flow.curate_all, Warehouse(self.spare, self.pipeline), Run(), self._report)
        flow.finish(self.warehouse, Run(), self._report)

    def stage(self, bodies: Sequence[bytes]) -> None:
        land(self.warehouse, "benchmark", bodies, Run())
        flow.upsert_relations(self.warehouse, Run())

    def load(self, bodies: Sequence[bytes]) -> float:
        """By the functions that a live run's tasks call, one after another."""
        started, run = time.perf_counter(), Run()
        for batch in sliced(bodies, BatchLimits.messages):
            land(self.warehouse, "benchmark", batch, run)
        flow.stage_and_curate(self.warehouse, run, self._report, [self.spare])
        seconds = time.perf_counter() - started
        self._report.raise_if_failed()
        return seconds


@contextmanager
def open_engine(url: str, pipeline: Pipeline | None = None) -> Iterator[Engine]:
    upgrade(url, [pipeline or kitchen_pipeline()])
    with connect(url) as connection, connect(url) as spare:
        yield Engine(connection, spare, pipeline)


class StoreRefresh:
    """The same landing and staging, and then each touched store's rows deleted and inserted again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def load(self, bodies: Sequence[bytes]) -> float:
        """Finding the touched stores is not counted."""
        stores = self._stores(bodies)
        started = time.perf_counter()
        self._engine.stage(bodies)
        staging = time.perf_counter() - started
        stores |= self._stores(bodies)
        targets = iter(self._engine.pipeline.targets.values())

        def work(connection: Connection) -> None:
            for target in targets:
                self._refresh(connection, target, sorted(stores))

        started = time.perf_counter()
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(work, (self._engine.connection, self._engine.spare)))
        return staging + time.perf_counter() - started

    def _stores(self, bodies: Sequence[bytes]) -> set[str]:
        events = [msgspec.json.decode(body) for body in bodies]
        rows = [event["after"] or event["before"] for event in events]
        stores = {event["after"].get("store_guid") for event in events if event["after"]}
        for table in self._engine.pipeline.tables.values():
            query = f"select distinct _store::text from {name('staging', table.staging)} where guid = any(%s::uuid[])"
            stores |= {store for (store,) in self._engine.connection.execute(query, ([row["guid"] for row in rows],))}
        return stores - {None}

    @staticmethod
    def _refresh(connection: Connection, target: Target, stores: list[str]) -> None:
        table, chosen = name("curated", target.name), "tenant_id = any(%(stores)s::uuid[])"
        parameters = {"source_database": "kds", "stores": stores}
        with connection.transaction():
            connection.execute(f"delete from {table} where {chosen}", parameters)
            connection.execute(
                f"insert into {table} (source_database, {names(target.columns)}) "
                f"select 'kds', * from ({select_statement(target)}) as q where {chosen}",
                parameters,
            )


def settle(connection: Connection) -> None:
    """So that no contender pays for another's vacuum or checkpoint."""
    connection.execute("vacuum analyze")
    connection.execute("checkpoint")


def checksums(connection: Connection, schema: str) -> dict[str, tuple[int, int]]:
    """For each target, its row count and the sum of its rows' hashes."""
    found = {}
    for target in kitchen_pipeline().targets.values():
        columns = names(column for column in target.columns if column != "event_id")
        # dlt stores a time with no zone as one in UTC.
        columns = columns.replace('"promised_at"', "promised_at::timestamp")
        [found[target.name]] = connection.execute(
            "select count(*), sum(jsonb_hash_extended(to_jsonb(r), 0)) "
            f"from (select {columns} from {name(schema, target.name)}) as r"
        )
    return found


def require_same_rows(reference: dict[str, tuple[int, int]], **others: dict[str, tuple[int, int]]) -> None:
    for contender, found in others.items():
        if differing := [target for target in reference if found[target] != reference[target]]:
            raise RuntimeError(f"{contender} gave other rows than kdscdc in {', '.join(differing)}.")
