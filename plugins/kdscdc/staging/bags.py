"""Applying a bag's events: count the copies of each content, and stage that many rows."""

from collections.abc import Collection, Iterable, Iterator

import msgspec
from more_itertools import chunked

from kdscdc.db.bound_rows import CHUNK_ROWS, bind_columns
from kdscdc.db.statements import Statements
from kdscdc.db.write_queue import Send, at_once
from kdscdc.events.event import Event
from kdscdc.events.refusals import RefusedError
from kdscdc.routing.sweeps import Truncate
from kdscdc.staging.apply import Pass, TableStep
from kdscdc.staging.records.outcomes import Outcome
from kdscdc.staging.rules import tallies, truncates
from kdscdc.staging.rules.fold import StagedRow, apply
from kdscdc.staging.rules.tallies import Standing

_sql = Statements(__file__)


class BagStep(TableStep):
    """The staging of one bag of one source database, in one batch."""

    def truncate(self, events: list[Event]) -> list[Event]:
        """Apply the truncates at once, and not in a sweep, since the rows that stay are counted."""
        before = self.floor
        found = [event for event, _ in self._still_wanted([event for event in events if event.op == "t"])]
        self.floor = truncates.raise_floor(self.staged, self.log, before, found)
        if (floor := self.floor) and floor is not before:
            recording, position = self.staged.recording, floor.position.pack() if floor.position else None
            with recording.connection.cursor("copies") as copies:
                copies.execute(_sql("all", table=self.staged.table), {"source_database": recording.source_database})
                while keys := copies.fetchmany(CHUNK_ROWS):
                    truncates.truncate_page(self.staged, Truncate(self.log, position, floor.arrival), keys)
        return [event for event in events if event.op != "t"]

    def apply(self, events: list[Event], send: Send = at_once) -> None:
        wanted = list(self._still_wanted(events))
        had = self._count_copies({event.key[0] for event, _ in wanted})
        has, counted = dict(had), []
        for event in (event for event, standing in wanted if standing is Standing.NEW):
            assert event.tally
            if has[event.key[0]] + event.tally.step >= 0:
                has[event.key[0]] += event.tally.step
                counted.append(event)
            else:
                self._refuse_removal(event)
        if not self.why.is_a_read:
            tallies.record_counted(self.staged.recording, self.staged.table, counted)

        # A replay or a read may have values that the stored copies lack, so it writes them all.
        is_first = self.why is Pass.FIRST
        additions = {event.key[0]: event for event, _ in wanted if event.values}
        self._write(
            _of_copy(event, copy)
            for content, event in additions.items()
            for copy in range(had[content] + 1 if is_first else 1, has[content] + 1)
        )
        latest = {event.key[0]: event for event in counted}
        self._write(
            _of_copy(msgspec.structs.replace(event, op="d", values=()), copy)
            for content, event in latest.items()
            for copy in range(has[content] + 1, had[content] + 1)
        )

    def _still_wanted(self, events: list[Event]) -> Iterator[tuple[Event, Standing]]:
        """Those of the events that no read and no truncate has overtaken, each with its standing."""
        if self.why.is_a_read:
            standings = [Standing.NEW] * len(events)
        else:
            standings = tallies.standings(self.staged.recording, self.staged.table, events)
        truncated = self.floor.position if self.floor else None
        for event, standing in zip(events, standings, strict=True):
            is_overtaken = standing is Standing.SEEN or (
                truncated and event.position and truncated.is_newer(event.position)
            )
            if is_overtaken or standing is Standing.COUNTED:
                self.outcomes.by_arrival[event.arrival] = Outcome.superseded
            if is_overtaken:
                self.outcomes.refusals.pop(event.arrival, None)
            else:
                yield event, standing

    def _count_copies(self, contents: Collection[str]) -> dict[str, int]:
        if not contents:
            return {}
        statement, given = _sql("count", table=self.staged.table), bind_columns("k", [list(contents)])
        return dict(self.staged.recording.execute(statement, given).fetchall())

    def _refuse_removal(self, event: Event) -> None:
        """Quarantine the event. It counts if it is replayed once the row is there, as a snapshot does."""
        table = self.staged.table.name
        cause = f"It removes a row that staging does not have. Table {table} has no key, so take a snapshot of it."
        self.outcomes.refusals[event.arrival] = RefusedError("unsupported", cause, table)

    def _write(self, events: Iterable[Event]) -> None:
        """Give each copy the state of its event. The count has decided that, so positions have no say."""
        for chunk in chunked(events, CHUNK_ROWS):
            rows = self.staged.read(event.key for event in chunk)
            for event in chunk:
                row = rows[event.key]
                if event.values:
                    row = rows[event.key] = StagedRow(row.key, row.ctid)
                    apply(row, event)
                else:
                    row.state, row.delete_position, row.arrival = "deleted", event.position, event.arrival
            self.staged.write(rows.values())


def _of_copy(event: Event, copy: int) -> Event:
    key = (event.key[0], copy)
    return msgspec.structs.replace(event, key=key, values=event.values and (*key, *event.values[len(key) :]))
