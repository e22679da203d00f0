"""The search for rows in which a link crosses tenants, though targets hold it inside the tenant.

A search that has found none leaves a bookmark. Any later crossing has a row that changed since, so the next search
starts from those rows. Only the health DAG moves bookmarks, and each hour it searches all rows again.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import psycopg

from kdscdc.changes import bookmarks, sets
from kdscdc.changes.bookmarks import Bookmark
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.statements.crossings import crossing_rows
from kdscdc.curation.store.tables import fitted_table
from kdscdc.db.arrays import Array, array_of
from kdscdc.db.connection import in_time_zone
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.fingerprints import digest
from kdscdc.declarations.targets import Target
from kdscdc.lineage.results import Link

MOST_CHANGED_KEYS = 100_000
"""With more, it is cheaper to search all rows."""
_RENEWED_AFTER = timedelta(hours=1)
_TRUSTED_FOR = 2 * _RENEWED_AFTER

Queries = list[tuple[str, Mapping[str, Array]]]


class Crossing(NamedTuple):
    """The rows at the two ends of a link."""

    source_database: str
    key: list[str | None]
    tenant: str | None
    other_key: list[str | None]
    other_tenant: str | None


@dataclass(frozen=True)
class LinkSearch:
    warehouse: Warehouse
    link: Link
    targets: list[Target]
    """Those that hold the link."""

    @cached_property
    def name(self) -> str:
        """That of its bookmark, which so holds only for the same query over the same inputs."""
        return digest((self._of_all_rows, self.targets[0].definition))

    def find(self, bookmark: Bookmark | None, most: int) -> list[Crossing]:
        connection = self.warehouse.connection
        with in_time_zone(connection, self.targets[0].timezone), connection.transaction():
            if bookmark:
                # A key that was recorded may no longer be a value of its type, as after an enum's label was renamed.
                with suppress(psycopg.DataError, psycopg.ProgrammingError), connection.transaction():
                    if (statements := self._of_changed_rows(bookmark)) is not None:
                        return self._found_by(statements, most)
            return self._found_by([(self._of_all_rows, {})], most)

    @cached_property
    def _of_all_rows(self) -> str:
        return crossing_rows(self.targets[0], self.link)

    def _of_changed_rows(self, bookmark: Bookmark) -> Queries | None:
        """A statement for each of the link's tables that has changed. None if keys will not do to find those rows."""
        target, set_ids = self.targets[0], sets.made_since(self.warehouse, bookmark.since)
        connection, statements = self.warehouse.connection, Queries()
        for place, table in enumerate(each.table for each in self.link):
            if not (count := sets.count_keys(connection, set_ids, table, "after")):
                continue
            if count > MOST_CHANGED_KEYS or not (key := target.inputs[table].key):
                return None
            changes = list(sets.read_changes(connection, set_ids, [table], ["after"], few=True))
            columns = [[value for each in changes for value in each.values_of(column) or [None]] for column in key]
            if any(None in values for values in columns):
                return None
            keys = {f"key{number}": array_of(values) for number, values in enumerate(columns)}
            statements.append((crossing_rows(target, self.link, by_key_of=place), keys))
        return statements

    def _found_by(self, statements: Queries, most: int) -> list[Crossing]:
        found: list[Crossing] = []
        for database in source_databases_of(self.warehouse, self.targets[0]):
            for statement, keys in statements:
                parameters = {"source_database": database, "most": most, **keys}
                rows = self.warehouse.connection.execute(statement, parameters, prepare=False)
                found += [each for row in rows if (each := Crossing(database, *row)) not in found]
            if len(found) >= most:
                break
        return found[:most]


def link_searches(warehouse: Warehouse) -> list[LinkSearch]:
    holders: dict[Link, list[Target]] = {}
    for target in warehouse.pipeline.targets.values():
        if target.links and not target.mixings and fitted_table(warehouse, target):
            for link in target.links:
                holders.setdefault(link, []).append(target)
    return [LinkSearch(warehouse, link, targets) for link, targets in holders.items()]


def trusted_bookmarks(warehouse: Warehouse) -> dict[str, Bookmark]:
    return bookmarks.bookmarks_of(warehouse, _TRUSTED_FOR)


def move_bookmarks(warehouse: Warehouse) -> None:
    """Search each link, and move its bookmark to the present if nothing crosses."""
    recent, kept = bookmarks.bookmarks_of(warehouse, _RENEWED_AFTER), list[str]()
    for search in link_searches(warehouse):
        bookmark, since = recent.get(search.name), bookmarks.present(warehouse)
        # The search for problems will report it.
        with suppress(psycopg.errors.QueryCanceled):
            if is_clean := not search.find(bookmark, most=1):
                bookmarks.place(warehouse, search.name, since, bookmark and bookmark.whole_at)
            if is_clean or bookmark:
                kept.append(search.name)
    bookmarks.forget(warehouse, but=kept)
