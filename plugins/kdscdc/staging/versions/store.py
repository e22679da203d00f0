"""Reading and writing the versions of one table and source database. Each write records its changed keys."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kdscdc.changes.sets import Recording, record_images
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.connection import Connection
from kdscdc.db.quoting import has_key, name
from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Key, TextKey, as_text
from kdscdc.events.position import as_datetime, as_microseconds
from kdscdc.staging.rules.cells import REFUSED
from kdscdc.staging.versions.timelines import Content, Everyone, Version

_sql = Statements(__file__)


@dataclass
class StoredVersions:
    """The versions of one table and source database. It collects differences, until `write` stores them."""

    recording: Recording
    table: Table
    _removed: list[tuple[str]] = field(default_factory=list)
    _ended: list[tuple[str, int | None]] = field(default_factory=list)
    _added: list[Version] = field(default_factory=list)

    def read(self, starts: Mapping[TextKey, int]) -> dict[TextKey, dict[Version, str]]:
        """Each row's versions that reach a time or start later, oldest first, with their ctids."""
        keys, versions = list(starts), dict[TextKey, dict[Version, str]]({key: {} for key in starts})
        found = self._run("read", ((*key, as_datetime(starts[key])) for key in keys))
        for number, ctid, start, end, values, cells, store in found:
            refused = frozenset(
                place for place, column in enumerate(self.table.columns if cells else ()) if column in cells
            )
            content, owner = Content(tuple(values), refused), Everyone.ALL_TENANTS if store is None else store
            version = Version(as_microseconds(start), end and as_microseconds(end), content, owner)
            versions[keys[number - 1]][version] = ctid
        return versions

    def change(self, stored: Mapping[Version, str], wanted: Iterable[Version]) -> None:
        """Note how one row's stored versions differ from the wanted ones."""
        left = {version.start: (version, ctid) for version, ctid in stored.items()}
        for version in wanted:
            old, ctid = left.get(version.start, (None, ""))
            if old and (old.content, old.owner) == (version.content, version.owner):
                del left[version.start]
                self._ended += [(ctid, version.end)] if old.end != version.end else []
            else:
                self._added.append(version)
        self._removed += [(ctid,) for _, ctid in left.values()]

    def write(self) -> None:
        if self._removed:
            self._run("remove", self._removed)
        if self._ended:
            self._run("end", ((ctid, None if end is None else as_datetime(end)) for ctid, end in self._ended))
        if self._added:
            self._run("add", map(self._row, self._added))

    def _row(self, version: Version) -> tuple[Any, ...]:
        start, end, (values, refused), owner = version
        cells = {list(self.table.columns)[place]: REFUSED.pack() for place in refused}
        store = [None if owner is Everyone.ALL_TENANTS else owner] if self.table.routed else []
        return *values, as_datetime(start), None if end is None else as_datetime(end), cells or None, *store

    def _run(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> list[Any]:
        text = _statement(statement, self.recording.pipeline, self.table)
        cursor = self.recording.execute(text, bind_rows("k", rows), binary=True, by_key=True)
        return cursor.fetchall() if cursor.description else []


@functools.lru_cache(1024)
def _statement(statement: str, pipeline: Pipeline, table: Table) -> str:
    written = {**table.columns, "_valid_from": "timestamptz", "_valid_to": "timestamptz", "_cells": "jsonb"}
    carried = pipeline.carried(pipeline.versions_of(table))
    return _sql(
        statement,
        table=table,
        key_types=[table.columns[column] for column in table.key],
        written=written | ({"_store": table.tenant_type} if table.routed else {}),
        carried=carried.stored,
        record=record_images(carried.input.name, carried.names),
    )


def count_versions(connection: Connection, table: Table, key: Key, source_databases: Iterable[str]) -> int:
    versions = name("staging", table.versions_table)
    query = f"select from {versions} where {has_key(table.key)} and source_database = any(%s)"
    return connection.execute(query, (*as_text(key), list(source_databases))).rowcount
