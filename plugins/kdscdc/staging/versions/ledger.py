"""Reading and writing the ledger of one table and source database. A truncate is an entry with no key."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kdscdc.changes.sets import Recording
from kdscdc.db.arrays import array_of
from kdscdc.db.bound_rows import BYTES, bind_rows
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.declarations.tables import Table
from kdscdc.events.event import TextKey
from kdscdc.events.position import Position
from kdscdc.staging.versions.entries import BEGINNING, Entry, Values

_BOOKKEEPING = {
    **{"_state": "text", "_position": BYTES, "_arrival": "bigint", "_cells": "jsonb", "_starts_key": "boolean"},
    **{"_until": "bigint", "_at": "bigint", "_rank": "integer", "_turns": "boolean"},
}
"""What is stored with an entry's values, in the order of `_row` and `_entry`."""
_LEFT_OUT, _REFUSED = "left out", "refused"
_sql = Statements(__file__)

Turn = tuple[int, Values | None]
"""From when on a row had a route."""


@dataclass(frozen=True)
class Ledger:
    recording: Recording
    table: Table

    def as_texts(self, rows: Iterable[Sequence[Any]]) -> list[tuple[TextKey, Values]]:
        """PostgreSQL's text of decoded rows, each of which is a key followed by all values."""
        types = [*(self.table.columns[column] for column in self.table.key), *self.table.columns.values()]
        size, found = len(self.table.key), self._run("as_texts", bind_rows("v", rows, types))
        return [(tuple(texts[:size]), tuple(texts[size:])) for (texts,) in found]

    def read(self, starts: Mapping[TextKey, int]) -> dict[TextKey, list[tuple[str, Entry]]]:
        """Each row's entries from a time on, and the last one before that, in order. Each comes with its ctid."""
        keys, entries = list(starts), dict[TextKey, list[tuple[str, Entry]]]({key: [] for key in starts})
        for number, ctid, *stored in self._run("read", bind_rows("k", ((*key, starts[key]) for key in keys))):
            entries[keys[number - 1]].append((ctid, self._entry(*stored)))
        return entries

    def replace(self, ctids: Sequence[str], entries: Sequence[Entry]) -> None:
        if ctids:
            statement = f"delete from {name('staging', self.table.ledger_table)} where ctid = any(%(rows)s::tid[])"
            self.recording.execute(statement, {"rows": array_of(ctids)})
        if entries:
            self._run("add", bind_rows("v", map(self._row, entries)))

    def truncates(self) -> dict[Entry, str]:
        """The truncates, with their ctids."""
        return {self._entry(*stored): ctid for ctid, *stored in self._run("truncates", {})}

    def halves(self, changes: Collection[bytes]) -> list[tuple[TextKey, Entry]]:
        """The deletes and the heirs among these changes."""
        found = self._run("halves", bind_rows("k", zip(changes))) if changes else ()
        return [(tuple(key), self._entry(*stored)) for key, *stored in found]

    def turns(self, child: Table, links: Sequence[Values]) -> dict[Values, list[Turn]]:
        """The routes over time of the rows that a child's links name."""
        turns: dict[Values, list[Turn]] = {link: [] for link in links}
        for number, *stored in self._run("turns", bind_rows("k", links), child) if links else ():
            entry, earlier = self._entry(*stored), turns[links[number - 1]]
            # Children that are older than their parent's create can have had no other tenant.
            earlier.append((BEGINNING if entry.starts_key and not earlier else entry.at, entry.route(self.table)))
        return turns

    def linked_to(self, parents: Mapping[TextKey, int]) -> dict[TextKey, int]:
        """The rows that ever had one of these parents, each with the earliest of its parents' times."""
        found = self._run("linked_to", bind_rows("k", ((*key, since) for key, since in parents.items())))
        return {tuple(key): since for key, since in found}

    def is_empty(self) -> bool:
        return not self.recording.execute(
            f"select from {name('staging', self.table.ledger_table)} limit 1", {}
        ).rowcount

    def _run(self, statement: str, parameters: Mapping[str, Any], child: Table | None = None) -> list[Any]:
        text = _statement(statement, self.table, child)
        cursor = self.recording.execute(text, parameters, binary=True, by_key=True)
        return cursor.fetchall() if cursor.description else []

    @functools.cached_property
    def _columns(self) -> list[str]:
        return list(self.table.columns)

    def _row(self, entry: Entry) -> tuple[Any, ...]:
        marks = ((_LEFT_OUT, entry.left_out), (_REFUSED, entry.refused))
        cells = {
            self._columns[place]: [mark for mark, places in marks if place in places]
            for place in entry.left_out | entry.refused
        }
        is_half = self.table.versions and (entry.kind == "deleted" or entry.is_heir)
        return (
            *entry.values,
            *(entry.kind, entry.position and entry.position.pack(), entry.arrival, cells or None, entry.starts_key),
            *(entry.until, entry.at, entry.rank, entry.turns, entry.change if is_half else None),
        )

    def _entry(
        self, values: list[str | None], kind: Any, position: bytes | None, arrival: int, cells: Any, *rest: Any
    ) -> Entry:
        left_out, refused = self._marked(cells, _LEFT_OUT), self._marked(cells, _REFUSED)
        at = Position.unpack(position) if position else None
        return Entry(kind, at, arrival, tuple(values), left_out, refused, *rest)

    def _marked(self, cells: Mapping[str, list[str]] | None, mark: str) -> frozenset[int]:
        if not cells:
            return frozenset()
        return frozenset(place for place, column in enumerate(self._columns) if mark in cells.get(column, ()))


@functools.lru_cache(1024)
def _statement(statement: str, table: Table, child: Table | None) -> str:
    def types(of: Table, columns: Iterable[str]) -> list[object]:
        return [of.columns[column] for column in columns]

    return _sql(
        statement,
        table=table,
        entry=_sql("entry", table=table, bookkeeping=_BOOKKEEPING),
        written={**table.columns, **_BOOKKEEPING, "_key_change": BYTES},
        key_types=types(table, table.key),
        # Each side's values are read in its own types, which may be the wider ones.
        parent_types=types(table.parent, table.parent.key) if table.parent else (),
        link_types=types(child, child.link) if child else (),
    )
