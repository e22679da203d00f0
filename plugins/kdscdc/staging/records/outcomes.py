"""What became of each message. A batch keeps a letter and a hash of the key for each.

They stand in for an update of every landed row, and for an index on keys.
"""

import enum
import functools
import itertools
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.events.event import Event, Key, Landed
from kdscdc.events.position import as_datetime
from kdscdc.events.refusals import RefusedError
from kdscdc.intake.batches import mark_staged
from kdscdc.intake.landing import arrival_of, batches_of, split_arrival

_HASH_BYTES = 4
_NO_HASH = bytes(_HASH_BYTES)


class Outcome(enum.IntEnum):
    applied, superseded, ignored, quarantined, erased = b"asiqe"
    stale = ord("o")
    """Its key cannot be read, but its table has been read whole since."""


_APPLIED, _IGNORED = Outcome.applied, Outcome.ignored


def key_hash(key: Key) -> bytes:
    """A key's hash. It disregards case and accents, so that a case-insensitive key finds its other spellings."""
    text = ",".join(map(str, key)).casefold()
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return zlib.crc32(text.encode()).to_bytes(_HASH_BYTES)


def key_hashes(keys: Sequence[Key]) -> list[bytes]:
    """Each key's `key_hash`. Most keys are one text in ASCII, and need few of its steps."""
    return [
        zlib.crc32(key[0].lower().encode()).to_bytes(_HASH_BYTES)
        if len(key) == 1 and type(key[0]) is str and key[0].isascii()
        else key_hash(key)
        for key in keys
    ]


def _hash_as_spelled(key: Key) -> bytes:
    return zlib.crc32(",".join(map(str, key)).encode()).to_bytes(_HASH_BYTES)


@dataclass
class Outcomes:
    """What has become of the messages that are being staged, by arrival.

    Unless `by_arrival` says otherwise, one with an event was applied, and any other ignored.
    """

    by_arrival: dict[int, Outcome] = field(default_factory=dict)
    events: dict[int, Event] = field(default_factory=dict)
    refusals: dict[int, RefusedError] = field(default_factory=dict)
    erased_deletes: list[Event] = field(default_factory=list)
    """The deletes of rows that are erased."""
    hashes: dict[int, bytes] = field(default_factory=dict)
    """Of the keys."""

    def expect(self, events: Sequence[Event]) -> None:
        """Note events that are about to be staged. Of a message's two, the later stands for it."""
        self.events |= {event.arrival: event for event in events}
        self.refusals |= {event.arrival: event.refusal for event in events if event.refusal}

    def hash_keys(self) -> None:
        """Note the events' keys once all are staged, so that a row's messages can be found in landing."""
        self.hashes = dict(zip(self.events, key_hashes([each.key for each in self.events.values()]), strict=True))

    def arrivals(self, outcome: Outcome) -> list[int]:
        return [arrival for arrival, each in self.by_arrival.items() if each is outcome]


@dataclass(frozen=True)
class BatchMatches:
    """Some messages of one batch."""

    id: int
    landed_at: datetime
    outcomes: dict[int, Outcome]
    """By ordinal."""


def store_outcomes(connection: Connection, landed: Sequence[Landed], outcomes: Outcomes) -> set[int]:
    """Store outcomes with their batches, which are then staged. Returns what an earlier pass quarantined."""
    found = connection.execute(
        "select b.id, b.message_count, o.outcomes, o.key_hashes from cdc.batches as b "
        "left join cdc.batch_outcomes as o on o.batch_id = b.id where b.id = any(%s)",
        (batches_of(landed),),
        binary=True,
    )
    quarantined_before, staged_now = set(), functools.cache(lambda: {arrival for arrival, _ in landed})
    # Quarantine outlives landing, so some of the messages may have no batch any more.
    for batch_id, count, old_letters, old_hashes in found.fetchall():
        batch = range(arrival_of(batch_id, 0), arrival_of(batch_id, count))
        events = list(map(outcomes.events.get, batch))
        letters = bytearray(map(outcomes.by_arrival.get, batch, [_APPLIED if each else _IGNORED for each in events]))
        hashes = bytearray().join(map(outcomes.hashes.get, batch, itertools.repeat(_NO_HASH)))
        times = [each.position.source_time for each in events if each and each.position] or [0]
        for ordinal, earlier in enumerate((old_letters or "").encode()):
            if earlier == Outcome.quarantined:
                quarantined_before.add(batch[ordinal])
            if batch[ordinal] not in staged_now() or _stands(earlier, letters[ordinal]):
                letters[ordinal] = earlier
            if batch[ordinal] not in outcomes.events:
                hashes[_place_of_hash(ordinal)] = old_hashes[_place_of_hash(ordinal)]
        connection.execute(
            "insert into cdc.batch_outcomes values (%s, %s, %s) on conflict (batch_id) "
            "do update set outcomes = excluded.outcomes, key_hashes = excluded.key_hashes",
            (batch_id, letters.decode(), hashes),
        )
        oldest, newest = map(as_datetime, (min(times), max(times))) if max(times) else (None, None)
        mark_staged(connection, batch_id, oldest, newest)
    return quarantined_before


def _stands(earlier: int, now: int) -> bool:
    """Whether a message keeps its first outcome after a replay."""
    return earlier == Outcome.erased or (earlier, now) == (Outcome.applied, Outcome.superseded)


def mark_erased(connection: Connection, arrivals: Iterable[int]) -> None:
    connection.cursor().executemany(
        "update cdc.batch_outcomes set outcomes = overlay(outcomes placing %s from %s + 1) where batch_id = %s",
        [(chr(Outcome.erased), ordinal, batch_id) for batch_id, ordinal in map(split_arrival, arrivals)],
    )


def batches_with_key(warehouse: Warehouse, key: Key, printed: Key) -> Iterator[BatchMatches]:
    """The staged messages whose key has this key's hash, oldest first.

    The first release hashed a key as it was spelled, a `char(n)` with its padding.
    """
    hashes = [key_hash(key), key_hash(printed), _hash_as_spelled(key), _hash_as_spelled(printed)]
    condition = "exists (select from unnest(%(hashes)s) as hash where position(hash in o.key_hashes) > 0)"
    return _matches(warehouse, condition, list(set(hashes)), None)


def batches_with_unread_messages(warehouse: Warehouse) -> Iterator[BatchMatches]:
    """The messages that were refused before their key was read."""
    for outcome in (Outcome.quarantined, Outcome.stale):
        yield from _matches(warehouse, "strpos(o.outcomes, %(letter)s) > 0", [_NO_HASH], outcome)


def _matches(
    warehouse: Warehouse, condition: str, wanted: list[bytes], outcome: Outcome | None
) -> Iterator[BatchMatches]:
    parameters: dict[str, Any] = {
        "pipeline": warehouse.pipeline.name,
        "hashes": wanted,
        "letter": outcome and chr(outcome),
    }
    found = warehouse.connection.execute(
        "select b.id, b.landed_at, o.outcomes, o.key_hashes from cdc.batch_outcomes as o "
        f"join cdc.batches as b on b.id = o.batch_id where {condition} and b.pipeline = %(pipeline)s order by b.id",
        parameters,
        binary=True,
    )
    for batch_id, landed_at, letters, hashes in found.fetchall():
        matched = {
            ordinal: Outcome(letter)
            for ordinal, letter in enumerate(letters.encode())
            if outcome in (None, letter) and hashes[_place_of_hash(ordinal)] in wanted
        }
        yield BatchMatches(batch_id, landed_at, matched)


def _place_of_hash(ordinal: int) -> slice:
    return slice(ordinal * _HASH_BYTES, (ordinal + 1) * _HASH_BYTES)
