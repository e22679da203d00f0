"""From changed keys to the values at which a target's paths start."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kdscdc.changes.changed_keys import POSITION, Change
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.scopes.shortcuts import Shortcuts, shortcuts_of
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.set_aside import Values, keeps_last_good_rows
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.targets import Target
from kdscdc.lineage.clock.calls import CLOCK
from kdscdc.lineage.results import Path

_BUNDLE_KEYS = 120_000


@dataclass
class Starts:
    """Where a target's paths start, for some changed keys of one source database."""

    source_database: str
    by_path: dict[int, set[Values]] = field(default_factory=dict)
    """The recorded values that each path starts from, each followed by its row's position."""
    direct: dict[tuple[str, ...], set[Values]] = field(default_factory=dict)
    """Values of scopes themselves, by the scope's columns."""
    copied: dict[Values, None] = field(default_factory=dict)
    """Values of the main scope that need no lookup: see `Shortcuts`."""
    placed: set[Values] = field(default_factory=set)
    """Values of the main scope, each followed by a value that its partition column had."""
    departed: dict[int, set[Values]] = field(default_factory=dict)
    """As `by_path`, for the rows that went, or left their tenant. Kept only where a scope keeps its last good rows."""
    repair: bool = False
    """Whether stored rows may have to change or go. Only append-only targets ask."""
    incomplete: bool = False
    """Whether some change was recorded before a path that needs it was declared."""

    def __len__(self) -> int:
        return sum(map(len, (*self.by_path.values(), *self.direct.values(), self.copied, self.placed)))

    def add(self, target: Target, change: Change) -> None:
        if change.table == CLOCK:
            self.direct[()] = {()}
        read = target.columns_read.get(change.table)
        # A change to columns that the SELECT does not read cannot matter to it.
        if read is None or (change.changed_columns is not None and set(change.changed_columns).isdisjoint(read)):
            return
        for number, path in enumerate(target.paths):
            if path.table == change.table:
                self._start(number, path, shortcuts_of(target), change)
        self.repair |= change.side == "before"
        if (anchor := target.anchor) and anchor.input.name == change.table:
            if change.side == "before":
                self.placed.update(self._rows(change, anchor.names))
            self.incomplete |= any(change.values_of(name) is None for name in anchor.names)

    def _start(self, number: int, path: Path, shortcuts: Shortcuts, change: Change) -> None:
        if change.are_new and number in shortcuts.needless_if_new:
            return
        positions = change.values_of(POSITION)
        if (number in shortcuts.copied and not positions) or (change.are_new and number in shortcuts.copied_if_new):
            self.copied |= dict.fromkeys(self._rows(change, path.recorded))
        else:
            self._add_with_positions(self.by_path, number, path, change)
        if change.side == "before" and change.changed_columns is None and keeps_last_good_rows(path.scope):
            self._add_with_positions(self.departed, number, path, change)

    def _add_with_positions(self, starts: dict[int, set[Values]], number: int, path: Path, change: Change) -> None:
        positions = change.values_of(POSITION) or [None] * len(next(iter(change.keys.values())))
        if values := set(self._rows(change, path.recorded, positions)):
            starts.setdefault(number, set()).update(values)

    def _rows(self, change: Change, columns: Sequence[str], *more: Sequence[str | None]) -> Iterable[Values]:
        recorded = [values for name in columns if (values := change.values_of(name)) is not None]
        if len(recorded) < len(columns):
            self.incomplete = True
            return ()
        return zip(*recorded, *more, strict=True)


def gather_starts(table: CuratedTable, changes: Iterable[Change]) -> Iterator[Starts]:
    """The changes, by source database, in bundles of bounded size."""
    target, gathering, held = table.target, dict[str, Starts](), 0

    @functools.cache
    def concerned(input_: str, source_database: str) -> list[str]:
        if isinstance(target.inputs.get(input_), LookupInput):
            return source_databases_of(table.warehouse, target)
        # A change to a table that customers' schemas have in common is a change in each of them.
        return table.warehouse.schemas_sharing(source_database) if input_ in target.common_inputs else [source_database]

    for change in (change for change in changes if change.table in target.changing_inputs):
        for source_database in concerned(change.table, change.source_database):
            starts = gathering.setdefault(source_database, Starts(source_database))
            held -= len(starts)
            starts.add(target, change)
            held += len(starts)
            if held >= _BUNDLE_KEYS:
                yield from gathering.values()
                gathering, held = {}, 0
    yield from gathering.values()
