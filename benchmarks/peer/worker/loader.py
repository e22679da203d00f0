"""dlt's part: Arrow tables, copied as CSV and merged by key."""

import csv
import os
from pathlib import Path

import dlt
import psycopg2
import pyarrow as pa
from dlt.extract import DltResource
from psycopg2.sql import SQL, Identifier

from .events import DECODERS, Decoders, Event, Row, events_by_table, newer_rows, order_history
from .tables import ORDER_EVENTS, SOURCE_TABLES, Table

SETTINGS = {
    "NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_LOAD_ID": "true",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "LOAD__DELETE_COMPLETED_JOBS": "true",
    # The pipeline's state never leaves this process, so no run needs to fetch it.
    "RESTORE_FROM_DESTINATION": "false",
}


class Loader:
    def __init__(self, database_url: str, schema: str, directory: Path) -> None:
        os.environ.update(SETTINGS)
        self.raw_schema = f"{schema}_raw"
        self._schemas = (schema, self.raw_schema, f"{self.raw_schema}_staging")
        connection = psycopg2.connect(database_url)
        connection.autocommit = True
        self._cursor = connection.cursor()
        self._pipeline = dlt.pipeline(
            "kitchen",
            pipelines_dir=str(directory),
            destination=dlt.destinations.postgres(database_url),
            dataset_name=self.raw_schema,
        )

    def start_empty(self, stores_csv: str) -> None:
        for schema in self._schemas:
            self._cursor.execute(SQL("drop schema if exists {} cascade").format(Identifier(schema)))
        stores = pa.Table.from_pylist(list(csv.DictReader(stores_csv.splitlines())))
        self._run([dlt.resource([stores], name="stores"), _history([]), *(_rows(table, []) for table in SOURCE_TABLES)])
        self._index("stores", "store_guid", unique=True)
        self._index("order_events", "guid, lsn", unique=True)
        self._index("order_events", "_dlt_load_id")
        for table in SOURCE_TABLES:
            self._index(table.name, "guid", unique=True)
            for columns in ("_dlt_load_id", *table.indexes):
                self._index(table.name, columns)

    def merge(self, bodies: list[bytes]) -> str | None:
        """Load the events, and return the load's id if any of them is new."""
        return self.merge_events(events_by_table(bodies), DECODERS)

    def merge_events(self, events: dict[str, list[Event]], decoders: Decoders) -> str | None:
        resources = [_history(rows)] if (rows := order_history(events["orders"], decoders)) else []
        for table in SOURCE_TABLES:
            stored = self._stored(table, {event.guid for event in events[table.name]})
            if rows := newer_rows(table, events[table.name], stored, decoders):
                resources.append(_rows(table, rows))
        return self._run(resources) if resources else None

    def vacuum_analyze(self, schema: str) -> None:
        self._cursor.execute("select tablename from pg_tables where schemaname = %s", [schema])
        for (table,) in self._cursor.fetchall():
            self._cursor.execute(SQL("vacuum analyze {}").format(Identifier(schema, table)))

    def _run(self, resources: list[DltResource]) -> str:
        (load_id,) = self._pipeline.run(resources, loader_file_format="csv").loads_ids
        return load_id

    def _stored(self, table: Table, guids: set[str]) -> dict[str, Row]:
        query = SQL("select {} from {} where guid = any(%s)").format(
            SQL(", ").join(map(Identifier, table.schema.names)), Identifier(self.raw_schema, table.name)
        )
        self._cursor.execute(query, [list(guids)])
        names = table.schema.names
        return {row[0]: dict(zip(names, row, strict=True)) for row in self._cursor}

    def _index(self, table: str, columns: str, *, unique: bool = False) -> None:
        statement = SQL("create unique index on {} ({})" if unique else "create index on {} ({})")
        self._cursor.execute(statement.format(Identifier(self.raw_schema, table), SQL(columns)))


def _rows(table: Table, rows: list[Row]) -> DltResource:
    return _merged(table.name, pa.Table.from_pylist(rows, table.schema), ["guid"], "upsert")


def _history(rows: list[Row]) -> DltResource:
    # A duplicate leaves the stored event under its first load id, so dbt does not append it again.
    return _merged("order_events", pa.Table.from_pylist(rows, ORDER_EVENTS), ["guid", "lsn"], "insert-only")


def _merged(name: str, rows: pa.Table, key: list[str], strategy: str) -> DltResource:
    disposition = {"disposition": "merge", "strategy": strategy}
    return dlt.resource([rows], name=name, primary_key=key, write_disposition=disposition)
