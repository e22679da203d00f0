"""A staged row as entries of its ledger, for the times of which staging knows more than the events tell."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from kdscdc.changes.sets import Recording
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.statements import Statements
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Key, TextKey
from kdscdc.events.position import NO_DIGEST, Position, as_microseconds, token_without_coordinates
from kdscdc.staging.rules.cells import Cell, State
from kdscdc.staging.versions.entries import BEGINNING, Entry, Kind, ending_with, now
from kdscdc.staging.versions.reworking import Work

_sql = Statements(__file__)


@dataclass(frozen=True)
class Staged:
    table: Table
    entries: list[Entry]
    """Those that would leave it as it is. A deleted row has two, since its children still need its route."""
    cells: Mapping[int, Cell]

    def as_start(self) -> Work:
        return Work(BEGINNING, partial(ending_with, staged=self.entries))

    def as_found_at(self, floor: Position) -> Work | None:
        """The work that adds what a read of the whole table must have found of it, if that is still known."""
        newest = self.entries[-1]
        assert newest.position
        if not newest.position.is_newer(floor):
            return Work(floor.source_time, partial(ending_with, staged=[replace(newest, position=floor, until=now())]))
        unchanged = {
            place
            for place, cell in self.cells.items()
            if cell.state is State.KNOWN and cell.position and floor.is_newer(cell.position)
        }
        if newest.kind != "live" or not unchanged:
            return None
        # It gives way to the next event, which is no later than the newest, and only hands on the large values.
        left_out = frozenset(range(len(newest.values))) - unchanged - self.table.placing_columns
        values = tuple(None if place in left_out else value for place, value in enumerate(newest.values))
        found = Entry("live", floor, newest.arrival, values, left_out, until=newest.time)
        return Work(floor.source_time, partial(_with_read, read=found))


def _with_read(entries: list[Entry], read: Entry) -> list[Entry]:
    return entries if any(entry.position == read.position for entry in entries) else [*entries, read]


def read_staged(recording: Recording, table: Table, keys: Collection[Key]) -> Iterator[tuple[TextKey, Staged]]:
    """Those of the rows that staging has."""
    statement, size = _sql("read", table=table, types=[table.columns[column] for column in table.key]), len(table.key)
    found = recording.execute(statement, bind_rows("k", keys), binary=True).fetchall() if keys else []
    for values, state, position, delete_position, arrival, stored, staged_at in found:
        cells = {place: Cell.unpack(stored[each]) for place, each in enumerate(table.columns) if each in (stored or ())}
        refused = frozenset(place for place, cell in cells.items() if cell.state is State.REFUSED)
        at = Position.unpack(position) if position else _unplaced(as_microseconds(staged_at))
        kind: Kind = "hidden" if state == "hidden" else "live"
        row = Entry(
            kind, at, arrival, tuple(values), refused=refused, until=at.source_time if at.snapshot else BEGINNING
        )
        if not (state == "live" and table.versions):
            row = row.without_content(table, "erased" if state == "erased" else "bare")
        entries = [row] if position or state != "deleted" else []
        if state == "deleted" and delete_position:
            only_key = row.values[:size] + (None,) * (len(values) - size)
            entries.append(Entry("deleted", Position.unpack(delete_position), arrival, only_key))
        if entries:
            yield tuple(values[:size]), Staged(table, entries, cells)


def _unplaced(moment: int) -> Position:
    return Position(token_without_coordinates(0), moment, NO_DIGEST, moment)
