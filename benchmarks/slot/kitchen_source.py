"""A real source database that gets the simulator's changes, and the kitchen's project with a slot as its queue."""

import itertools
import tempfile
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import psycopg
import yaml

from benchmarks.peer.check import DEFINITIONS
from kdscdc.formats.debezium.values.placeholders import PLACEHOLDER
from kdscdc.local.postgres import PostgresServer, running_postgres
from kdscdc.simulator import Kitchen
from kdscdc.simulator.changes import TABLES

SLOT = PUBLICATION = "kdscdc_kds"
CONNECTION = "kds_source"
LOGICAL = {"wal_level": "logical"}
_AMOUNTS = {"orders": "total", "items": "unit_price"}
_FIRST_LSN = 100
"""Below any real one, so that the simulator's snapshot is older than all that the source streams."""


def new_kitchen(seed: int, stores: int, remember: bool = False) -> Kitchen:
    start = datetime.now(UTC) - timedelta(days=1)
    return Kitchen(seed, stores, start=start, first_lsn=_FIRST_LSN, remember=remember)


def read_from_slot(project: Path) -> Path:
    """Make a slot the queue of the kitchen's pipeline, in a copy of the shipped project."""
    file = project / "include" / "pipelines" / "kds.yaml"
    queues = {"kitchen": {"transport": "postgres", "connection": CONNECTION}}
    own = {"queues": queues, "publication": PUBLICATION, "replication_slot": SLOT}
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | own, sort_keys=False))
    return project


class KitchenSource:
    """The database `kds`, with the kitchen's tables in a publication."""

    def __init__(self, server: PostgresServer) -> None:
        self.url = server.create_database("kds")
        self.execute((DEFINITIONS / "source_schema.sql").read_text())
        tables = ", ".join(TABLES)
        self.execute(f"create publication {PUBLICATION} for table {tables} with (publish_via_partition_root = true)")

    def execute(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def make_slot(self, name: str = SLOT) -> None:
        self.execute("select pg_create_logical_replication_slot(%s, 'pgoutput')", name)

    def write(self, bodies: Iterable[bytes]) -> None:
        """Make the changes that these messages of the simulator tell of, in their transactions."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            write_on(connection, bodies)


def write_on(connection: psycopg.Connection, bodies: Iterable[bytes]) -> None:
    events = map(msgspec.json.decode, bodies)
    with connection.pipeline():
        for _, transaction in itertools.groupby(events, lambda event: event["source"]["txId"]):
            connection.execute("begin")
            for event in transaction:
                connection.execute(*_statement(event), prepare=True)
            connection.execute("commit")


def _statement(event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    table = event["source"]["table"]
    if event["op"] == "d":
        return f"delete from {table} where guid = %(guid)s", {"guid": event["before"]["guid"]}
    row = {column: value for column, value in event["after"].items() if value != PLACEHOLDER}
    if amount := _AMOUNTS.get(table):
        row[amount] = Decimal(int.from_bytes(b64decode(row[amount]), signed=True)).scaleb(-2)
    if row.get("promised_at"):
        row["promised_at"] = datetime(1970, 1, 1) + timedelta(microseconds=row["promised_at"])
    # As text, so that a null does not make another statement to prepare.
    row = {column: None if value is None else str(value) for column, value in row.items()}
    columns, values = ", ".join(row), ", ".join(f"%({column})s" for column in row)
    if event["op"] == "u":
        return f"update {table} set ({columns}) = ({values}) where guid = %(guid)s", row
    return f"insert into {table} ({columns}) values ({values})", row


@contextmanager
def running_source() -> Iterator[KitchenSource]:
    """On a server of its own, since a slot must read all the log of its server."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres(Path(folder), durable=False, options=LOGICAL | {"max_wal_size": "8GB"}) as server,
    ):
        yield KitchenSource(server)
