"""What became of each message, and the quarantine for those that cannot be applied."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from kdscdc.db.connection import Connection
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.reader import Event
from kdscdc.intake.landing import HASH_BYTES, ORDINAL_BITS, Message, blank, split_arrival
from kdscdc.staging.sources import as_datetime

log = logging.getLogger(__name__)

APPLIED, SUPERSEDED, IGNORED, QUARANTINED, ERASED = b"asiqe"
NAMES = {"a": "applied", "s": "superseded", "i": "ignored", "q": "quarantined", "e": "erased"}
_SEARCHABLE_KEY_LENGTH = 16
"""A key this long can be recognized in a message that cannot be read. A shorter one would match by chance."""
_NO_HASH = bytes(HASH_BYTES)


@dataclass
class Outcomes:
    """By arrival number. A message with no entry in `letters` was ignored."""

    letters: dict[int, int] = field(default_factory=dict)
    events: dict[int, Event] = field(default_factory=dict)
    hashes: dict[int, bytes] = field(default_factory=dict)
    refusals: dict[int, RefusedError] = field(default_factory=dict)


def record(
    connection: Connection, pipeline: str, messages: Sequence[Message], outcomes: Outcomes, replay: bool
) -> None:
    """Store the outcomes with their batches, quarantine what was refused, and blank what belongs to erased rows."""
    letters = outcomes.letters
    if outcomes.refusals:
        erased = _erased_keys(connection, pipeline)
        for arrival, body in messages:
            if arrival in outcomes.refusals and letters.get(arrival) != ERASED:
                refusal = None if arrival in outcomes.events else outcomes.refusals[arrival]
                gone = refusal and any(may_be_about(body, refusal, table, key) for table, key in erased)
                letters[arrival] = ERASED if gone else QUARANTINED
    already_quarantined = _record_batches(connection, messages, outcomes)
    if replay:
        mended = [arrival for arrival, _ in messages if letters.get(arrival) != QUARANTINED]
        connection.execute("delete from cdc.quarantine where arrival = any(%s)", (mended,))
    if outcomes.refusals:
        refused = [message for message in messages if letters.get(message[0]) == QUARANTINED]
        _quarantine(connection, pipeline, refused, outcomes, already_quarantined)
    if ERASED in letters.values():
        blank(connection, [arrival for arrival, letter in letters.items() if letter == ERASED])


def may_be_about(body: bytes, refusal: RefusedError, table: str, key: str) -> bool:
    """For a message whose key cannot be read. One of another table only refers to the row."""
    return (
        refusal.table in (None, table) and len(key) >= _SEARCHABLE_KEY_LENGTH and key.encode().lower() in body.lower()
    )


def _erased_keys(connection: Connection, pipeline: str) -> list[tuple[str, str]]:
    query = "select distinct table_name, key[1] from cdc.erasures where pipeline = %s and cardinality(key) = 1"
    return connection.execute(query, (pipeline,)).fetchall()


def _record_batches(connection: Connection, messages: Sequence[Message], outcomes: Outcomes) -> set[int]:
    """Returns the messages that an earlier pass had quarantined."""
    first, last = split_arrival(messages[0][0])[0], split_arrival(messages[-1][0])[0]
    found = connection.execute(
        "select b.id, b.message_count, o.outcomes, o.key_hashes from cdc.batches as b "
        "left join cdc.batch_outcomes as o on o.batch_id = b.id where b.id between %s and %s",
        (first, last),
        binary=True,
    )
    stored = {batch_id: rest for batch_id, *rest in found}
    already_quarantined = set()
    for batch_id, group in itertools.groupby((arrival for arrival, _ in messages), lambda each: each >> ORDINAL_BITS):
        if batch_id not in stored:
            continue  # Quarantine outlives landing.
        count, old_letters, old_hashes = stored[batch_id]
        arrivals, start = list(group), batch_id << ORDINAL_BITS
        letters = bytearray(map(outcomes.letters.get, range(start, start + count), itertools.repeat(IGNORED)))
        hashes = list(map(outcomes.hashes.get, range(start, start + count), itertools.repeat(_NO_HASH)))
        replayed = set(arrivals) if old_letters else set()
        for ordinal, earlier in enumerate((old_letters or "").encode()):
            arrival = start + ordinal
            if earlier == QUARANTINED:
                already_quarantined.add(arrival)
            if arrival not in replayed or earlier == ERASED or (earlier, letters[ordinal]) == (APPLIED, SUPERSEDED):
                letters[ordinal] = earlier
            if arrival not in outcomes.hashes:
                hashes[ordinal] = old_hashes[ordinal * HASH_BYTES : (ordinal + 1) * HASH_BYTES]
        newest = max((event.source_time for event in map(outcomes.events.get, arrivals) if event), default=0)
        connection.execute(
            "with staged as (update cdc.batches set staged_at = coalesce(staged_at, clock_timestamp()), "
            "newest_source_time = greatest(newest_source_time, %(newest)s) where id = %(id)s) "
            "insert into cdc.batch_outcomes values (%(id)s, %(letters)s, %(hashes)s) on conflict (batch_id) "
            "do update set outcomes = excluded.outcomes, key_hashes = excluded.key_hashes",
            {
                "id": batch_id,
                "letters": letters.decode(),
                "hashes": b"".join(hashes),
                "newest": as_datetime(newest) if newest else None,
            },
        )
    return already_quarantined


def _quarantine(
    connection: Connection, pipeline: str, refused: Sequence[Message], outcomes: Outcomes, already_quarantined: set[int]
) -> None:
    new, again = [], []
    for arrival, body in refused:
        refusal, event = outcomes.refusals[arrival], outcomes.events.get(arrival)
        row = (event.table, event.source_database, list(map(str, event.key))) if event else (refusal.table, None, None)
        if arrival in already_quarantined:
            # An update, so that a replay does not bring back what was discarded.
            again.append((refusal.reason, refusal.detail, *row, arrival))
        else:
            new.append((refusal.reason, refusal.detail, *row, arrival, pipeline, body))
    with connection.cursor() as cursor:
        columns = "reason, detail, table_name, source_database, key"
        cursor.executemany(f"update cdc.quarantine set ({columns}) = (%s, %s, %s, %s, %s) where arrival = %s", again)
        cursor.executemany(
            f"insert into cdc.quarantine ({columns}, arrival, pipeline, body) values (%s, %s, %s, %s, %s, %s, %s, %s) "
            "on conflict (arrival) do update set reason = excluded.reason, detail = excluded.detail",
            new,
        )
    if new:
        log.warning("Quarantined %d messages. The first: %s", len(new), new[0][1])
