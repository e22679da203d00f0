"""What staging, a sweep, an upgrade or an erasure does to a table's ledger and versions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from more_itertools import chunked, split_after

from kdscdc.changes.sets import Recording
from kdscdc.db.quoting import name, names, names_as_text
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, Gap, Key, TextKey, as_text
from kdscdc.events.position import Position
from kdscdc.intake.landing import split_arrival
from kdscdc.routing import sweeps
from kdscdc.routing.router import touch_past
from kdscdc.routing.sweeps import Sweep, Truncate
from kdscdc.staging.rules import read_floors
from kdscdc.staging.versions.entries import BEGINNING, Entry, Kind, Values, now, with_entries
from kdscdc.staging.versions.reworking import ROWS_AT_ONCE, Rework, Work
from kdscdc.staging.versions.staged import read_staged


@dataclass(frozen=True)
class VersionKeeper:
    """Keeps the ledger of one table and source database, and all versions that follow from it."""

    recording: Recording
    table: Table

    @cached_property
    def _rework(self) -> Rework:
        return Rework(self.recording, self.table)

    def add_events(
        self, events: Sequence[Event], erased: Collection[Key], read_until: int | None, *, corrects: bool = False
    ) -> None:
        """Add events of rows. If they are from a read of the source, that had ended by the time `read_until`."""
        lacking = (None,) * (len(self.table.columns) - len(self.table.key))
        rows = ((*event.key, *(self._kept(event) or (*event.key, *lacking))) for event in events)
        by_key: dict[TextKey, list[Entry]] = defaultdict(list)
        for event, (key, values) in zip(events, self._rework.ledger.as_texts(rows), strict=True):
            entry = self._entry(event, values, read_until or _latest_time(event.position))
            by_key[key].append(entry.without_content(self.table, "erased") if event.key in erased else entry)
        self._rework({key: _adding(new, corrects) for key, new in by_key.items()})

    def _kept(self, event: Event) -> Sequence[object]:
        if self.table.versions and not event.hides:
            return event.values
        return [value if place in self.table.placing_columns else None for place, value in enumerate(event.values)]

    def _entry(self, event: Event, values: Values, until: int) -> Entry:
        kind: Kind = "deleted" if not event.values else "hidden" if event.hides else self._whole_kind
        gaps = event.gaps if kind == "live" else {}
        left_out = frozenset(place for place, gap in gaps.items() if gap in (Gap.UNCHANGED, Gap.UNKNOWN))
        refused = frozenset(place for place, gap in gaps.items() if gap is Gap.REFUSED)
        return Entry(kind, event.position, event.arrival, values, left_out, refused, event.starts_a_key, until)

    @property
    def _whole_kind(self) -> Kind:
        return "live" if self.table.versions else "bare"

    def add_truncate(self, truncate: Truncate) -> None:
        """Add a truncate. If it is new, it starts a sweep of the versions, whose first page goes with the batch."""
        if not truncate.position:
            return
        ledger, no_row = self._rework.ledger, (None,) * len(self.table.columns)
        known = ledger.truncates()
        merged = with_entries(list(known), [Entry("deleted", Position.unpack(truncate.position), 0, no_row)])
        ledger.replace([known[each] for each in known.keys() - merged], [each for each in merged if each not in known])
        if self.table.versions and _tokens(merged) != _tokens(known):
            versions = self.recording.pipeline.versions_of(self.table)
            sweep = Sweep(self.recording.source_database, versions, "all", truncate=truncate)
            self.truncate_page(truncate, sweeps.take_page(self.recording, sweep, sweeps.STEP_ROWS))

    def truncate_page(self, truncate: Truncate, version_keys: Sequence[TextKey]) -> None:
        assert truncate.position
        position = Position.unpack(truncate.position)
        keys = list(dict.fromkeys(key[:-1] for key in version_keys))
        self._rework(dict.fromkeys(keys, Work(_earliest_spelling(position.source_time))))
        floor = read_floors.stored_floors(self.recording.warehouse).get(
            (self.recording.source_database, self.table.name)
        )
        if floor and floor.position and floor.position.is_newer(position):
            self.confirm(keys, floor.position)

    def confirm(self, keys: Collection[Key], floor: Position) -> None:
        """Add what a read of the whole table found of these rows, since an older event of theirs has come after it.

        The read left no entry for a row that was equal, and the events between the two may be lost.
        """
        found = {key: row.as_found_at(floor) for key, row in read_staged(self.recording, self.table, keys)}
        self._rework({key: work for key, work in found.items() if work})

    def touch(self, keys: Collection[Key]) -> None:
        """Have the targets repair these rows' versions."""
        if self.table.versions:
            touch_past(self.recording, self.recording.pipeline.versions_of(self.table), self.table.key, list(keys))

    def start(self) -> None:
        """Make each row's ledger end as its staged row does, and derive all versions."""
        for keys in self._all_keys(self.table.staging):
            self._rework({key: row.as_start() for key, row in read_staged(self.recording, self.table, keys)})

    def derive_again(self) -> None:
        """Derive all versions again, and have the targets repair them."""
        for keys in self._all_keys(self.table.ledger_table):
            self._rework(dict.fromkeys(keys, Work(BEGINNING)))
            self.touch(keys)

    def erase(self, key: Key) -> None:
        """Take a row's content out, also from the time in which it had former keys. Its children keep their routes."""
        ledger = self._rework.ledger
        lives: list[tuple[TextKey, bytes | None]] = [(as_text(key), None)]
        for known, ending in lives:
            life = [entry for _, entry in ledger.read({known: BEGINNING})[known]]
            if ending:
                all_lives = split_after(life, lambda entry: entry.kind == "deleted")
                life = [entry for each in all_lives if each[-1].change == ending for entry in each]
            self._rework({known: Work(BEGINNING, partial(self._erasing, set(life)))})
            halves = ledger.halves([change for entry in life if entry.starts_key and (change := entry.change)])
            former = [(old_key, half.change) for old_key, half in halves if half.kind == "deleted"]
            lives += [each for each in former if each not in lives]

    def _erasing(self, life: Collection[Entry], entries: list[Entry]) -> list[Entry]:
        return [entry.without_content(self.table, "erased") if entry in life else entry for entry in entries]

    def withdraw(self, keys: Iterable[Key], batch_ids: Collection[int]) -> None:
        """Remove what messages of these batches gave these rows. A reread adds again those that were read rightly."""

        def others(entries: list[Entry]) -> list[Entry]:
            # Only a read of the source goes on after its own time, and that has no message.
            return [
                each for each in entries if each.until > each.time or split_arrival(each.arrival)[0] not in batch_ids
            ]

        self._rework({as_text(key): Work(BEGINNING, others) for key in keys})

    def _all_keys(self, holder: str) -> Iterable[list[TextKey]]:
        key = self.table.key
        with self.recording.connection.cursor("all_keys") as found:
            found.itersize = ROWS_AT_ONCE
            found.execute(
                f"select {names_as_text(key, 'k')} from (select distinct {names(key)} from {name('staging', holder)} "
                f"where source_database = %s and {name(key[0])} is not null) as k",
                (self.recording.source_database,),
            )
            yield from chunked(found, ROWS_AT_ONCE)


def _adding(new: list[Entry], corrects: bool) -> Work:
    return Work(_earliest_spelling(min(each.time for each in new)), partial(with_entries, more=new, corrects=corrects))


def _earliest_spelling(time: int) -> int:
    """Another delivery of an event may have only whole milliseconds."""
    return time // 1000 * 1000


def _latest_time(position: Position | None) -> int:
    """The `until` of a message's entry."""
    if not position:
        return now()
    return position.source_time if position.snapshot else BEGINNING


def _tokens(entries: Iterable[Entry]) -> set[tuple[bytes, int]]:
    return {(entry.position.token, entry.time) for entry in entries if entry.position}
