"""Comparing staging with the source. A key differs only if it still does once its change has had time to arrive."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from kdscdc.db.warehouse import Warehouse
from kdscdc.events.event import TextKey
from kdscdc.inspection.source_pairs import Pair
from kdscdc.inspection.staged_side import HashedRow
from kdscdc.inspection.suspects import Suspect, Suspects
from kdscdc.intake.polls import polled_within
from kdscdc.source.scanning.fingerprints import TWICE, Fingerprint
from kdscdc.staging.evidence.proofs import Comparison

EXAMPLES = 20
_GRACE_SECONDS = 60
QUIET_SECONDS = 3.0
"""When no queue is being read and nothing has moved for this long, nothing is on its way."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


@dataclass
class _SuspectsLook:
    """What one look at a pair's suspects found."""

    differing: int = 0
    examples: list[str] = field(default_factory=list)
    changing: int = 0
    """Rows that moved on both sides. The stream is carrying those, and staging only trails."""
    stuck: list[tuple[TextKey, float]] = field(default_factory=list)
    """Those of the changing rows that have a column which is not carried, and since when."""
    state: int = 0
    """A hash of all that was seen, to tell whether anything moves."""

    def add_differing(self, key: TextKey, how: str) -> None:
        self.differing += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(f"{','.join(key)} ({how})")

    def add_stuck(self, before: float) -> None:
        """Count the rows whose stuck column was first seen before this time as differing."""
        for key in (key for key, first_seen in self.stuck if first_seen < before):
            self.add_differing(key, "other values")


@dataclass
class _BusyRow:
    since: float
    stuck: dict[int, int]
    """Staging's hash of each stuck column, by the column's place."""


class BusyRows:
    """One pair's rows that change on both sides while they are compared. Times are by the monotonic clock.

    Staging trails them, so they may never be seen equal. And an update omits a large value that it leaves alone. So
    their columns are watched. One is stuck while it differs at every look, and staging's value of it never moves.
    """

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._watches: dict[int, _BusyRow] = {}

    def with_stuck_columns(self, suspects: Sequence[Suspect], now: float) -> Iterator[tuple[Suspect, float]]:
        """Look at these again. Gives each that has a stuck column, and since when."""
        pair, watches = self._pair, self._watches
        watched = [each for each in suspects if each.number not in watches or watches[each.number].stuck]
        if not (watched and pair.scan):
            return
        keys = [each.key for each in watched]
        at_source, staged = pair.scan.fingerprints(keys, by_column=True), pair.staged.rows(keys, by_column=True)
        for suspect, theirs, ours in zip(watched, at_source, staged, strict=True):
            differing = {}
            if theirs and ours and ours.state != "erased":
                columns = enumerate(zip(theirs.columns, ours.fingerprint.columns, strict=False))
                differing = {place: our for place, (their, our) in columns if their != our}
            watch = watches.setdefault(suspect.number, _BusyRow(now, differing))
            watch.stuck = dict(watch.stuck.items() & differing.items())
            if watch.stuck:
                yield suspect, watch.since


def warehouse_time(warehouse: Warehouse) -> datetime:
    now: datetime = warehouse.execute("select clock_timestamp()").fetchall()[0][0]
    return now


def usual_grace(warehouse: Warehouse) -> float:
    """How many seconds a change may take to be staged."""
    return _GRACE_SECONDS + warehouse.pipeline.settings.schedule_gap_seconds


def compare(warehouse: Warehouse, pairs: Sequence[Pair], grace: float | None = None) -> list[Comparison]:
    started_at, suspects = warehouse_time(warehouse), Suspects(warehouse.connection, pairs)
    for pair in pairs:
        suspects.search(pair)
    return settle(warehouse, pairs, suspects, started_at, grace)


def settle(
    warehouse: Warehouse,
    pairs: Sequence[Pair],
    suspects: Suspects,
    started_at: datetime,
    grace: float | None,
    *,
    were_repaired: bool = False,
) -> list[Comparison]:
    """Look at the suspects again until none is left, nothing moves, or `grace` seconds are over.

    Rows that `were_repaired` just now have every value. If they have changed again, that is the stream's to bring.
    """
    grace = usual_grace(warehouse) if grace is None else grace
    moved_at, busy = time.monotonic(), {pair: BusyRows(pair) for pair in pairs if not were_repaired}
    grace_end, pause, before = moved_at + grace, _FIRST_PAUSE, None
    while True:
        looked_at = time.monotonic()
        looks = [_look(pair, suspects, busy.get(pair), looked_at) for pair in pairs]
        state = (_progress(warehouse), [look.state for look in looks])
        if (before and state != before) or polled_within(warehouse, usual_grace(warehouse)):
            moved_at = looked_at
        # A stuck column gets a whole grace period from when it was first seen.
        ends = (since + grace for look in looks for _, since in look.stuck if since < grace_end)
        deadline, is_quiet = max([grace_end, *ends]), looked_at >= moved_at + QUIET_SECONDS
        if is_quiet or looked_at >= deadline or not any(look.differing or look.changing for look in looks):
            for look in looks:
                look.add_stuck(before=looked_at if is_quiet else grace_end)
            return [
                _result(pair, look, suspects.keyless[pair], started_at) for pair, look in zip(pairs, looks, strict=True)
            ]
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause, before = min(2 * pause, _LONGEST_PAUSE), state


def both_sides(pair: Pair, keys: Sequence[TextKey]) -> list[tuple[Fingerprint | None, HashedRow | None]]:
    """Each key's row at the source, and in staging."""
    theirs = pair.scan.fingerprints(keys) if pair.scan else [None] * len(keys)
    return list(zip(theirs, pair.staged.rows(keys), strict=True))


def are_equal(theirs: Fingerprint | None, ours: HashedRow | None) -> bool:
    return ours.equals(theirs) if ours else theirs is None


def _progress(warehouse: Warehouse) -> object:
    query = (
        "select max(landed_at), max(staged_at) from cdc.batches "
        "where pipeline = %(pipeline)s and landed_at > now() - interval '1 day'"
    )
    return warehouse.execute(query).fetchone()


def _look(pair: Pair, suspects: Suspects, busy: BusyRows | None, now: float) -> _SuspectsLook:
    look, seen = _SuspectsLook(), set()
    has_spellings = any(pair.table.columns[column].is_loose for column in pair.table.key)
    for chunk in suspects.of(pair):
        if pair.table.is_bag and look.differing >= len(chunk):
            # Each look at a bag reads all of it, and enough is known to differ.
            look.differing += len(chunk)
            continue
        cleared, changing = [], []
        for suspect, (theirs, ours) in zip(chunk, both_sides(pair, [each.key for each in chunk]), strict=True):
            their_hash, our_hash = theirs and theirs.whole, ours and ours.fingerprint.whole
            has_caught_up = our_hash == suspect.source_hash and our_hash != suspect.staged_hash
            source_moved = their_hash != suspect.source_hash and theirs != TWICE
            if are_equal(theirs, ours) or (source_moved and (has_caught_up or not pair.table.is_streamed)):
                cleared.append(suspect.number)
                continue
            look.state = hash((look.state, their_hash, our_hash))
            if has_spellings and theirs and ours:
                # Where the two sides spell a key differently, each has made it a suspect.
                if our_hash in seen:
                    continue
                seen.add(our_hash)
            if source_moved and our_hash != suspect.staged_hash:
                changing.append(suspect)
            else:
                look.add_differing(suspect.key, _how(theirs, ours))
        look.changing += len(changing)
        if busy:
            look.stuck += [(suspect.key, since) for suspect, since in busy.with_stuck_columns(changing, now)]
        suspects.clear(pair, cleared)
    return look


def _how(theirs: Fingerprint | None, ours: HashedRow | None) -> str:
    if not ours:
        return "missing"
    if not theirs:
        return "not at the source"
    if theirs == TWICE:
        return "twice at the source"
    return "hidden" if ours.state == "hidden" else "other values"


def _result(pair: Pair, look: _SuspectsLook, keyless: int, started_at: datetime) -> Comparison:
    examples = [f"{keyless:,} whose key is null or does not fit its declaration"] if keyless else []
    examples += sorted(look.examples)
    return Comparison(pair.table.name, pair.source_database, started_at, look.differing + keyless, examples)


def describe(comparison: Comparison) -> str:
    name, examples = f"{comparison.table} of {comparison.source_database}", comparison.examples
    if not comparison.differing:
        return f"{name} equals the source."
    more = "; …" if len(examples) >= EXAMPLES and comparison.differing > len(examples) else ""
    return f"Rows of {name} that differ from the source: {comparison.differing:,}. {'; '.join(examples)}{more}"
