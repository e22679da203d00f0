"""Applying one table's events of a batch: truncates, then each row's events, then its history and versions."""

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import msgspec

from kdscdc.db.write_queue import Send, at_once
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, Key
from kdscdc.routing.router import warn_of_move
from kdscdc.routing.sweeps import Truncate
from kdscdc.staging.records.outcomes import Outcome, Outcomes
from kdscdc.staging.rules import truncates
from kdscdc.staging.rules.doubts import Doubt, doubt_between, record_doubts
from kdscdc.staging.rules.fold import FILL, StagedRow, apply, take_if_plain
from kdscdc.staging.rules.inheritance import Inheritance
from kdscdc.staging.rules.read_floors import ReadFloor
from kdscdc.staging.rules.spellings import with_one_spelling
from kdscdc.staging.store import history
from kdscdc.staging.store.rows import StagedRows
from kdscdc.staging.versions.keeper import VersionKeeper


class Pass(enum.Enum):
    """Why events are being staged."""

    FIRST = enum.auto()
    """Their messages have just landed."""
    REPLAY = enum.auto()
    """It fills in what is missing, and has the targets repair every row that the messages name."""
    REREAD = enum.auto()
    """A replay in which each message also corrects what it wrote before."""
    NEW_EPOCH = enum.auto()
    """A replay in which the messages have new positions, and so may raise new doubts."""
    REPAIR = enum.auto()
    """They are rows that a read of the source found to differ."""
    CONFIRM = enum.auto()
    """They are rows that a read found equal. They only take its position, and are no events of the history."""

    @property
    def is_a_read(self) -> bool:
        return self in (Pass.REPAIR, Pass.CONFIRM)

    @property
    def has_new_positions(self) -> bool:
        """Whether the events tell something new of their log. Replayed ones would only blur when a restart was."""
        return self in (Pass.FIRST, Pass.NEW_EPOCH)


_IN_HISTORY: dict[Pass, history.OnConflict] = {
    Pass.FIRST: "keep",
    Pass.REPAIR: "keep",
    Pass.REPLAY: "fill_in",
    Pass.NEW_EPOCH: "fill_in",
    Pass.REREAD: "correct",
}


@dataclass
class TableStep:
    """The staging of one table of one source database, in one batch."""

    staged: StagedRows
    log: str
    floor: Event | None
    """Its newest truncate."""
    outcomes: Outcomes
    why: Pass
    read_floor: ReadFloor | None
    read_until: int | None = None
    """If the events are from a read of the source, the source's time by which that had ended."""

    def truncate(self, events: list[Event]) -> list[Event]:
        """Apply the truncates among these events, and return the others."""
        if not (found := [event for event in events if event.op == "t"]):
            return events
        if self.read_floor:
            self.read_floor.note_late(self.staged.recording, self.staged.table, found)
        self.floor = truncates.raise_floor(self.staged, self.log, self.floor, self._not_stopped(found))
        for event in found if self.staged.table.has_ledger else ():
            self._keeper.add_truncate(
                Truncate(self.log, event.position.pack() if event.position else None, event.arrival)
            )
        self.outcomes.by_arrival |= {event.arrival: Outcome.superseded for event in found if event is not self.floor}
        return [event for event in events if event.op != "t"]

    def apply(self, events: list[Event], send: Send = at_once) -> None:
        """Read the events' rows, fold the events into them, and `send` the writes of all that changed."""
        staged, table, recording = self.staged, self.staged.table, self.staged.recording
        events = with_one_spelling(staged, events)
        last_events = {event.key: event for event in events}
        rows = staged.read(last_events)
        for row, event in zip(rows.values(), last_events.values(), strict=True):
            row.last = event
        fills = self._not_stopped(Inheritance(staged, events).fills(rows))
        rows |= staged.read({fill.key for fill in fills if fill.key not in rows})
        for fill in fills:
            rows[fill.key].last = fill
        if self.floor:
            for row in rows.values():
                if row.state != "erased":
                    apply(row, self.floor)

        # From here on, the connection may be the queue's: all goes through `send`.
        # `write` takes all the rows before it returns, so they are folded, and `doubts` is whole, for what follows.
        doubts: list[tuple[Key, Doubt]] = []
        staged.write(self._changed_rows(rows, events + fills, doubts), send)
        if table.history and self.why in _IN_HISTORY:
            in_history = [event for event in events if self._is_for_history(rows[event.key], event)]
            history.add_events(recording, table, in_history, _IN_HISTORY[self.why], send)
        if table.has_ledger and events:
            send(partial(self._add_to_ledger, events, {key for key, row in rows.items() if row.state == "erased"}))
        if self.read_floor:
            send(partial(self.read_floor.note_late, recording, table, events))
        if not self.why.is_a_read:
            send(partial(record_doubts, recording, table, self.log, doubts, rows))

    @property
    def _keeper(self) -> VersionKeeper:
        return VersionKeeper(self.staged.recording, self.staged.table)

    def _add_to_ledger(self, events: list[Event], erased: set[Key]) -> None:
        """Every event counts there, also one that a newer event or a read has overtaken."""
        keeper, floor = self._keeper, self.read_floor
        keeper.add_events(events, erased, self.read_until, corrects=self.why is Pass.REREAD)
        if floor and floor.position:
            keeper.confirm({event.key for event in events if floor.stops(event)}, floor.position)
        if self.why is not Pass.FIRST and not self.why.is_a_read:
            keeper.touch({event.key for event in events})

    def _is_for_history(self, row: StagedRow, event: Event) -> bool:
        """Whether the history takes the event.

        It leaves out a row that was read, if a newer event has overtaken that.
        """
        return row.state != "erased" and (row.newest is event or not self.why.is_a_read)

    def _not_stopped(self, events: list[Event]) -> list[Event]:
        return [event for event in events if not (self.read_floor and self.read_floor.stops(event))]

    def _changed_rows(
        self, rows: Mapping[Key, StagedRow], events: list[Event], doubts: list[tuple[Key, Doubt]]
    ) -> Iterator[StagedRow]:
        """Fold the events into their rows, and add to `doubts`. A row comes out once it has had its last event."""
        table, read_floor = self.staged.table, self.read_floor
        store = self.staged.columns.index(table.tenant) if table.tenant and table.relation else None
        for event in events:
            row = rows[event.key]
            earlier = row.newest
            if event.op == FILL:
                if row.state != "erased":
                    apply(row, event)
            elif row.state == "erased":
                self._fold_erased(row, event)
            elif read_floor and read_floor.stops(event):
                self._fold_stopped(read_floor, row, event)
            elif not take_if_plain(row, event) and (doubt := self._weigh(row, event)):
                doubts.append((event.key, doubt))
            # The router warns of a move from the stored row. One inside the batch shows only here.
            if earlier and store is not None and row.newest is event and row.state == "live" and not row.ctid:
                old, new = earlier.values[store], event.values[store]
                if old != new:
                    warn_of_move(table, row.key, old, new)
            if row.changed and row.last is event:
                yield row

    def _weigh(self, row: StagedRow, event: Event) -> Doubt | None:
        deciding = row.deciding_position
        applied = apply(row, event, reread=self.why is Pass.REREAD)
        self.outcomes.by_arrival[event.arrival] = Outcome.applied if applied else Outcome.superseded
        # A replay meets events again whose doubts someone may have dismissed. It counts only those that win.
        counts = applied or self.why.has_new_positions
        return doubt_between(event.position, deciding) if counts and deciding and event.position else None

    def _fold_erased(self, row: StagedRow, event: Event) -> None:
        self.outcomes.by_arrival[event.arrival] = Outcome.erased
        if event.values and not (self.read_floor and self.read_floor.stops(event)):
            _follow_route(self.staged.table, row, event)
        if event.op == "d" and event.position and event.position.placed:
            self.outcomes.erased_deletes.append(event)

    def _fold_stopped(self, read_floor: ReadFloor, row: StagedRow, event: Event) -> None:
        self.outcomes.by_arrival[event.arrival] = Outcome.superseded
        read_floor.fold_stopped(row, event)
        if event.refusal and not (self.staged.table.history or self.staged.table.versions):
            # The source was read since, so nothing needs what this message could not give.
            self.outcomes.refusals.pop(event.arrival, None)


def _follow_route(table: Table, row: StagedRow, event: Event) -> None:
    """Give an erased row the event's route.

    It takes no content, but its children must still follow it to another tenant.
    """
    values = [value if index in table.kept_for_children else None for index, value in enumerate(event.values)]
    gaps = {index: gap for index, gap in event.gaps.items() if index in table.kept_for_children}
    apply(row, msgspec.structs.replace(event, values=values, gaps=gaps))
    row.state = "erased"
