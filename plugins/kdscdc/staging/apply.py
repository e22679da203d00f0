"""Applying one table's events of a batch: truncates, then each row's events, then the history."""

import enum
from contextlib import nullcontext
from dataclasses import dataclass

import msgspec

from kdscdc.db.connection import planning_once
from kdscdc.debezium.event import Event, Key
from kdscdc.declarations.tables import Table
from kdscdc.routing.router import Moved, warn_of_move
from kdscdc.staging import history, truncates
from kdscdc.staging.doubts import Doubt, doubt_between, record_doubts
from kdscdc.staging.fold import Row, apply
from kdscdc.staging.inheritance import Inheritance
from kdscdc.staging.outcomes import Outcome, Outcomes
from kdscdc.staging.plain_rows import PlainRows
from kdscdc.staging.read_floors import ReadFloor
from kdscdc.staging.rows import StagedRows
from kdscdc.staging.spellings import with_one_spelling

FEWEST_PLAIN_EVENTS = 300
"""For fewer events of a table, one more statement costs more than folding them all."""
_APPLIED, _SUPERSEDED, _ERASED = Outcome.applied, Outcome.superseded, Outcome.erased


class Pass(enum.Enum):
    """Why messages are being staged."""

    FIRST = enum.auto()
    REPLAY = enum.auto()
    """It fills in what is missing, and has the targets repair every row that the messages name."""
    REREAD = enum.auto()
    """A replay in which each message also corrects what it wrote before."""
    NEW_EPOCH = enum.auto()
    """A replay in which the messages have new positions, and so may raise new doubts."""


_IN_HISTORY: dict[Pass, history.OnConflict] = {
    Pass.FIRST: "keep",
    Pass.REPLAY: "fill_in",
    Pass.NEW_EPOCH: "fill_in",
    Pass.REREAD: "correct",
}


@dataclass
class Prepared:
    """What can be done for some events of a table before the connection is free."""

    table: Table
    events: list[Event]
    plain: PlainRows | None
    _in_history: history.BoundEvents | None = None

    def bind_history(self) -> history.BoundEvents:
        self._in_history = self._in_history or history.bind_events(self.table, self.events)
        return self._in_history


@dataclass
class TableStep:
    """One table of one source database, in one batch."""

    staged: StagedRows
    log: str
    floor: Event | None
    """Its newest truncate."""
    outcomes: Outcomes
    why: Pass
    read_floor: ReadFloor | None = None

    def prepare(self, events: list[Event]) -> Prepared:
        return Prepared(self.staged.table, events, self._plain_rows(events))

    def truncate(self, events: list[Event]) -> list[Event]:
        """Apply the truncates among these events, and return the others."""
        if not (found := [event for event in events if event.op == "t"]):
            return events
        if self.read_floor:
            self.read_floor.note_late(self.staged.recording, self.staged.table, found)
        self.floor = truncates.raise_floor(self.staged, self.log, self.floor, self._not_stopped(found))
        self.outcomes.by_arrival |= {event.arrival: _APPLIED if event is self.floor else _SUPERSEDED for event in found}
        return [event for event in events if event.op != "t"]

    def apply(self, events: list[Event], prepared: Prepared | None = None) -> None:
        are_many = len(events) >= FEWEST_PLAIN_EVENTS
        with planning_once(self.staged.recording.connection) if are_many else nullcontext():
            events = with_one_spelling(self.staged, events)
            # A truncate, or another spelling of a key, may have come between.
            self._apply(prepared if prepared and prepared.events is events else self.prepare(events))

    def _apply(self, prepared: Prepared) -> None:
        staged, table, every_event = self.staged, self.staged.table, prepared.events
        events, moved = every_event, list[Moved]()
        if prepared.plain:
            events, moved = prepared.plain.write()
            # The fold gives its own outcomes to the events that are left to it.
            self.outcomes.by_arrival |= dict.fromkeys(prepared.plain.superseded, _SUPERSEDED)
        rows = staged.read({event.key: None for event in events})
        fills = self._not_stopped(Inheritance(staged, events).fills(rows))
        rows |= staged.read({fill.key for fill in fills} - rows.keys())
        if self.floor:
            for row in rows.values():
                if row.state != "erased":
                    apply(row, self.floor)
        doubts = self._fold(rows, events)
        for fill in fills:
            if rows[fill.key].state != "erased":
                apply(rows[fill.key], fill)

        staged.write([row for row in rows.values() if row.changed], moved)
        in_history = prepared.bind_history()
        if erased := {key for key, row in rows.items() if row.state == "erased"}:
            in_history = history.bind_events(table, [event for event in every_event if event.key not in erased])
        history.add_events(staged.recording, table, in_history, _IN_HISTORY[self.why])
        if self.read_floor:
            self.read_floor.note_late(staged.recording, table, every_event)
        record_doubts(staged.recording, table, self.log, doubts, rows)

    def _plain_rows(self, events: list[Event]) -> PlainRows | None:
        if len(events) < FEWEST_PLAIN_EVENTS or self.floor or self.why is not Pass.FIRST:
            return None
        stopped = {event.key for event in events if self.read_floor.stops(event)} if self.read_floor else set()
        return PlainRows(self.staged, events, self._store, stopped)

    @property
    def _store(self) -> int | None:
        """The place of the column whose change is a move to warn of."""
        table = self.staged.table
        return self.staged.columns.index(table.tenant) if table.tenant and table.relation else None

    def _not_stopped(self, events: list[Event]) -> list[Event]:
        return [event for event in events if not (self.read_floor and self.read_floor.stops(event))]

    def _fold(self, rows: dict[Key, Row], events: list[Event]) -> list[tuple[Key, Doubt]]:
        table, outcomes, doubts = self.staged.table, self.outcomes.by_arrival, []
        are_new, reread = self.why in (Pass.FIRST, Pass.NEW_EPOCH), self.why is Pass.REREAD
        store, read_floor = self._store, self.read_floor
        for event in events:
            row = rows[event.key]
            if row.state == "erased":
                outcomes[event.arrival] = _ERASED
                if not (read_floor and read_floor.stops(event)):
                    follow_route(table, row, event)
                if event.op == "d" and event.position and event.position.placed:
                    self.outcomes.erased_deletes.append(event)
                continue
            if read_floor and read_floor.stops(event):
                outcomes[event.arrival] = _SUPERSEDED
                read_floor.fold_stopped(row, event)
                if event.refusal and not table.history:
                    # The source was read since, so nothing needs what this message could not give.
                    self.outcomes.refusals.pop(event.arrival, None)
                continue
            earlier, deciding = row.newest, row.deciding_position
            applied = apply(row, event, reread)
            # A replay meets events again whose doubts someone may have dismissed. It counts only those that win.
            counts = are_new or applied
            if counts and deciding and event.position and (doubt := doubt_between(event.position, deciding)):
                doubts.append((event.key, doubt))
            outcomes[event.arrival] = _APPLIED if applied else _SUPERSEDED
            # The router warns of a move from the stored row. One inside the batch shows only here.
            if applied and store is not None and earlier and event.values and not row.ctid:
                old, new = earlier.values[store], event.values[store]
                if old != new:
                    warn_of_move(table, row.key, old, new)
        return doubts


def follow_route(table: Table, row: Row, event: Event) -> None:
    """An erased row takes no content, but its children must still follow it to another tenant."""
    if event.values:
        values = [value if index in table.kept_for_children else None for index, value in enumerate(event.values)]
        gaps = {index: gap for index, gap in event.gaps.items() if index in table.kept_for_children}
        apply(row, msgspec.structs.replace(event, values=values, gaps=gaps))
        row.state = "erased"
