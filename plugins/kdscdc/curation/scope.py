"""From changed keys, along a target's paths, to the keys of the target that must be recomputed."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kdscdc.curation.changed_keys import Change
from kdscdc.curation.layout import Stored
from kdscdc.db.connection import Connection
from kdscdc.db.statements import columnar
from kdscdc.declarations.targets import Columns

CHUNK_KEYS = 10_000
_BUNDLE_KEYS = 60_000
_FEW_KEYS = 500
Values = tuple[str | None, ...]


@dataclass
class Seeds:
    """Changed keys of one source database, as a target's paths need them."""

    source_database: str
    starts: dict[int, set[Values]] = field(default_factory=dict)
    """By path: the values that it starts from, each followed by its row's position."""
    direct: set[Values] = field(default_factory=set)
    """Keys of the scope itself."""
    placed: set[Values] = field(default_factory=set)
    """Keys of the scope, each followed by a value that its partition column had."""
    repair: bool = False
    """Whether stored rows may have to change or go. Only append-only targets ask."""
    incomplete: bool = False
    """Whether some change was recorded before a path that needs it was declared."""

    def __len__(self) -> int:
        return sum(map(len, self.starts.values())) + len(self.direct) + len(self.placed)

    def add(self, stored: Stored, change: Change) -> None:
        target = stored.target
        source = stored.pipeline.inputs.get(change.table)
        if source not in target.select.reads or source is None:
            return
        # A change to columns that the SELECT does not read cannot matter to it.
        if change.changed_columns is not None and set(change.changed_columns).isdisjoint(target.select.reads[source]):
            return
        positions = change.keys.get(f"{change.table}._lsn") or itertools.repeat(None)
        for number, path in enumerate(target.paths):
            if path.start.input is source and (columns := self._columns(change, path.start)):
                self.starts.setdefault(number, set()).update(zip(*columns, positions, strict=False))
        if change.side == "before":
            self.repair = True
            if target.anchor and target.anchor.input is source:
                self.placed.update(zip(*self._columns(change, target.anchor), strict=True))

    def _columns(self, change: Change, columns: Columns) -> list[list[str | None]]:
        wanted = [f"{change.table}.{name}" for name in columns.names]
        if not change.keys.keys() >= set(wanted):
            self.incomplete = True
            return []
        return [change.keys[name] for name in wanted]


def bundles(stored: Stored, changes: Iterable[Change]) -> Iterator[Seeds]:
    """The changes, gathered by source database into seeds of bounded size."""
    gathering: dict[str, Seeds] = {}
    for change in changes:
        seeds = gathering.setdefault(change.source_database, Seeds(change.source_database))
        seeds.add(stored, change)
        if len(seeds) >= _BUNDLE_KEYS:
            yield gathering.pop(change.source_database)
    yield from gathering.values()


def scope_chunks(
    connection: Connection, stored: Stored, seeds: Seeds, locate: bool = False
) -> Generator[list[Any], None, None]:
    """Rows of the scope's columns as text, a position, and the key's partitions if they are known."""
    if not len(seeds):
        return
    target = stored.target
    statement = stored.statement(
        "curation/sql/scope.sql",
        paths=tuple(sorted(seeds.starts)),
        direct=bool(seeds.direct),
        placed=bool(seeds.placed),
        locate=locate and bool(target.anchor) and (seeds.repair or target.strategy != "append_only"),
    )
    parameters = {"source_database": seeds.source_database}
    given = {f"k{number}_": rows for number, rows in seeds.starts.items()}
    for prefix, rows in (given | {"direct": seeds.direct, "placed": seeds.placed}).items():
        parameters |= columnar(prefix, zip(*rows, strict=True))
    if len(seeds) <= _FEW_KEYS:
        # A cursor costs round trips and a fresh plan, and few changed keys seldom lead to many.
        found = connection.execute(f"{statement} limit {CHUNK_KEYS + 1}", parameters).fetchall()
        if len(found) <= CHUNK_KEYS:
            yield from [found] if found else []
            return
    with connection.cursor("scope") as cursor:
        cursor.execute(statement, parameters)
        while chunk := cursor.fetchmany(CHUNK_KEYS):
            yield chunk
            if len(chunk) < CHUNK_KEYS:
                return
