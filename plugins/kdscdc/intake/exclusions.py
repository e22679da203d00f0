"""The excluded columns as `db upgrade` recorded them, and how far the purge of their stored values is.

These structs are the stored JSON.
"""

from collections.abc import Callable
from typing import Literal

import msgspec

from kdscdc.db.locks import Lock, lock_key, locked
from kdscdc.db.warehouse import Warehouse
from kdscdc.formats.excluded import Excluded
from kdscdc.formats.mixed import stripper


class Stretch(msgspec.Struct):
    """What a purge has yet to go through in one place: ids, or a table's pages, from `start` up to `end`."""

    place: Literal["landing", "quarantine", "changed_keys", "staging", "history", "ledger", "versions"]
    table: str = ""
    start: int = 0
    end: int | None = None
    """It is set when the stretch is begun. What comes later is clean."""


class Purge(msgspec.Struct):
    """The removal of what was stored of columns before they were excluded."""

    tables: list[str]
    targets: list[str]
    """Those that read such a column, at any remove."""
    stretches: list[Stretch]


class Exclusions(msgspec.Struct):
    columns: dict[str, list[str]] = {}
    """By table."""
    purge: Purge | None = None

    def lacking(self, warehouse: Warehouse) -> dict[str, set[str]]:
        """The columns that only the declarations exclude so far, by table."""
        tables = warehouse.pipeline.tables.values()
        found = {
            table.name: set(table.excluded_columns).difference(self.columns.get(table.name, ())) for table in tables
        }
        return {table: columns for table, columns in found.items() if columns}


def stored_exclusions(warehouse: Warehouse) -> Exclusions:
    found = warehouse.execute("select state::text from cdc.exclusions where pipeline = %(pipeline)s").fetchone()
    return msgspec.json.decode(found[0], type=Exclusions) if found else Exclusions()


def store_exclusions(warehouse: Warehouse, exclusions: Exclusions) -> None:
    warehouse.execute(
        "insert into cdc.exclusions values (%(pipeline)s, %(state)s) "
        "on conflict (pipeline) do update set state = excluded.state",
        state=msgspec.json.encode(exclusions).decode(),
    )


def open_stripper(warehouse: Warehouse) -> Callable[[bytes], bytes] | None:
    """What strips messages that the open transaction stores, or None if the pipeline excludes nothing.

    It heeds the warehouse's list too, since a running task may have read the declarations before they were edited.
    """
    warehouse.connection.execute(f"select pg_advisory_xact_lock_shared({lock_key(_stripping_lock(warehouse))})", {})
    pipeline, stored = warehouse.pipeline, stored_exclusions(warehouse)
    excluded = {table: set(columns) for table, columns in stored.columns.items()}
    for table, columns in stored.lacking(warehouse).items():
        excluded[table] = excluded.get(table, set()) | columns
    return stripper(Excluded(pipeline.shapes, pipeline.file.ignored_tables, excluded)) if excluded else None


def wait_for_strippers(warehouse: Warehouse) -> None:
    """Wait until every batch has landed that may have been stripped by an older list."""
    with locked(warehouse.connection, _stripping_lock(warehouse)):
        pass


def _stripping_lock(warehouse: Warehouse) -> Lock:
    return Lock(f"stripping {warehouse.pipeline.name}")
